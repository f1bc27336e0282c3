// Reads a request's body, and parses it by its content type.
"use strict";

const querystring = require("node:querystring");
const zlib = require("node:zlib");

/** @typedef {import("./request.js").Request} Request */
/** @typedef {{status: number, message: string}} Refusal */

/** @type {Record<string, number>} */
const UNITS = { b: 1, kb: 2 ** 10, mb: 2 ** 20, gb: 2 ** 30 };
/** @type {Record<string, (packed: Buffer, options: zlib.ZlibOptions) => Buffer>} */
const DECODERS = { gzip: zlib.gunzipSync, deflate: zlib.inflateSync, br: zlib.brotliDecompressSync };
const EMPTY = Buffer.alloc(0);

let limitText = "";
let limitBytes = 0;

/** @returns {number} the most bytes of a body that is parsed */
function limit() {
  const text = process.env.BODY_PARSER_LIMIT || "1mb";
  if (text !== limitText) {
    const [, amount = "1", unit = "mb"] = /^([\d.]+) *([kmg]?b|)$/.exec(text.trim().toLowerCase()) ?? [];
    [limitText, limitBytes] = [text, Math.floor(Number(amount) * UNITS[unit || "b"])];
  }
  return limitBytes;
}

/** @returns {Refusal} */
function tooLarge() {
  return { status: 413, message: `the body is over the limit of ${limitText}; set BODY_PARSER_LIMIT on the function or its environment` };
}

/**
 * @param {Buffer} data
 * @param {string} contentType
 * @returns {string}
 */
function decode(data, contentType) {
  const charset = /charset="?([\w-]+)/i.exec(contentType)?.[1].toLowerCase() ?? "utf-8";
  return charset === "utf-8" ? data.toString().replace(/^\uFEFF/, "") : new TextDecoder(charset).decode(data);
}

/**
 * @param {string} contentType
 * @returns {((data: Buffer) => unknown) | undefined}
 */
function parserFor(contentType) {
  const type = contentType.split(";", 1)[0].trim().toLowerCase();
  switch (type) {
    case "application/json":
      return (data) => (data.length ? JSON.parse(decode(data, contentType)) : {});
    case "application/x-www-form-urlencoded":
      return (data) => ({ ...querystring.parse(decode(data, contentType), "&", "=", { maxKeys: 0 }) });
    case "application/octet-stream":
      return (data) => data;
    default:
      return type.startsWith("text/") ? (data) => decode(data, contentType) : undefined;
  }
}

/**
 * @param {Request} request
 * @param {Buffer} data
 * @param {(data: Buffer) => unknown} parse
 * @returns {Refusal | undefined}
 */
function parseBody(request, data, parse) {
  const encoding = request.headers["content-encoding"]?.toLowerCase() ?? "identity";
  if (encoding !== "identity" && !Object.hasOwn(DECODERS, encoding)) {
    return { status: 415, message: "the content encoding must be gzip, deflate or br" };
  }
  try {
    request.body = parse(encoding === "identity" ? data : DECODERS[encoding](data, { maxOutputLength: limit() }));
    return undefined;
  } catch (error) {
    const { code, message } = /** @type {NodeJS.ErrnoException} */ (error);
    return code === "ERR_BUFFER_TOO_LARGE" ? tooLarge() : { status: 400, message: `the body does not match its content type: ${message}` };
  }
}

/**
 * Sets request.rawBody and request.body, and leaves the request readable as a
 * stream. A body of a type that is not parsed is left unread if it is chunked
 * or the function streams. If the body breaks off, done is never called.
 * @param {Request} request
 * @param {boolean} streaming
 * @param {(refusal?: Refusal) => void} done
 */
function readBody(request, streaming, done) {
  const { "content-length": length, "content-type": contentType = "", "transfer-encoding": chunked } = request.headers;
  const parse = parserFor(contentType);
  if (!chunked && !Number(length)) {
    request.rawBody = EMPTY;
    done(parse && length ? parseBody(request, EMPTY, parse) : undefined);
    return;
  }
  if (!parse && (chunked || streaming)) {
    done();
    return;
  }
  const most = parse ? limit() : Infinity;
  if (Number(length) > most) {
    done(tooLarge());
    return;
  }

  /** @type {Buffer[]} */
  const parts = [];
  let size = 0;
  request.on("readable", function collect() {
    for (let part; (part = request.read()) !== null; size += part.length) {
      parts.push(part);
    }
    if (size > most) {
      request.off("readable", collect).resume();
      done(tooLarge());
    } else if (request.complete) {
      const data = parts.length === 1 ? parts[0] : Buffer.concat(parts, size);
      request.off("readable", collect).unshift(data);
      request.rawBody = data;
      // The stream leaves paused mode on the next tick, and only then can the function listen to it.
      process.nextTick(done, parse && parseBody(request, data, parse));
    }
  });
}

module.exports = { readBody };
