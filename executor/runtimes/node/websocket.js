// The server's side of RFC 6455, with the interface of the "ws" package that Fission's functions are given.
"use strict";

const { isUtf8 } = require("node:buffer");
const { createHash } = require("node:crypto");
const { EventEmitter } = require("node:events");

const [CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG] = [0, 1, 2, 8, 9, 10];
const MAX_MESSAGE = 100 << 20;

/** @typedef {import("node:stream").Duplex} Socket */

class WebSocket extends EventEmitter {
  CONNECTING = 0;
  OPEN = 1;
  CLOSING = 2;
  CLOSED = 3;
  readyState = this.OPEN;
  /** @type {Socket} */
  #socket;
  /** @type {{opcode: number, parts: Buffer[], size: number} | undefined} */
  #message;
  /** @type {Buffer[]} */
  #unread = [];
  #unreadSize = 0;
  #needed = 2;
  /** @type {[number, Buffer]} */
  #farewell = [1006, Buffer.alloc(0)];

  /**
   * @param {Socket} socket
   * @param {string} protocol
   */
  constructor(socket, protocol) {
    super({ captureRejections: true });
    this.#socket = socket;
    this.protocol = protocol;
    const pinger = setInterval(() => this.ping(), Number(process.env.TIMEOUT) || 60_000);
    this.on("error", (error) => {
      console.error(error);
      this.close(1011);
    });
    socket.on("error", () => socket.destroy()).on("end", () => socket.end());
    socket.on("close", () => {
      clearInterval(pinger);
      this.readyState = this.CLOSED;
      this.#tell("close", { code: this.#farewell[0], reason: String(this.#farewell[1]) }, ...this.#farewell);
    });
  }

  get bufferedAmount() {
    return this.#socket.writableLength;
  }

  /** Messages wait until this is called, so that a function misses none while it sets up. */
  listen() {
    if (this.#socket.listenerCount("data") === 0) {
      this.#socket.on("data", (data) => this.#read(data));
    }
  }

  /**
   * @param {string} type
   * @param {(event: object) => void} listener
   */
  addEventListener(type, listener) {
    this.on(`event:${type}`, listener);
  }

  /**
   * @param {any} data
   * @param {{binary?: boolean} | ((error?: Error | null) => void)} [options]
   * @param {(error?: Error | null) => void} [done]
   */
  send(data, options, done) {
    const settings = typeof options === "object" ? options : {};
    const payload = typeof data === "number" ? String(data) : data;
    this.#write((settings.binary ?? typeof payload !== "string") ? BINARY : TEXT, payload, typeof options === "function" ? options : done);
  }

  /** @param {any} [data] */
  ping(data) {
    this.#write(PING, data);
  }

  /** @param {any} [data] */
  pong(data) {
    this.#write(PONG, data);
  }

  /**
   * @param {number} [code]
   * @param {string | Buffer} [reason]
   */
  close(code = 1000, reason = "") {
    if (this.readyState === this.OPEN) {
      this.#write(CLOSE, Buffer.concat([Buffer.of(code >> 8, code & 255), Buffer.from(reason).subarray(0, 123)]));
      this.readyState = this.CLOSING;
      this.listen();
      setTimeout(() => this.terminate(), 5000).unref();
    }
  }

  terminate() {
    this.#socket.destroy();
  }

  /**
   * @param {number} opcode
   * @param {any} data
   * @param {(error?: Error | null) => void} [done]
   */
  #write(opcode, data, done) {
    if (this.readyState !== this.OPEN) {
      done?.(new Error("the WebSocket is not open"));
      return;
    }
    const payload = ArrayBuffer.isView(data) ? Buffer.from(data.buffer, data.byteOffset, data.byteLength) : Buffer.from(data ?? "");
    const extra = payload.length < 126 ? 0 : payload.length < 1 << 16 ? 2 : 8;
    const length = Buffer.alloc(8);
    length.writeBigUInt64BE(BigInt(payload.length));
    const head = Buffer.of(0x80 | opcode, extra === 0 ? payload.length : extra === 2 ? 126 : 127);
    this.#socket.write(Buffer.concat([head, length.subarray(8 - extra), payload]), done);
  }

  /**
   * Tells both kinds of listener. One that throws costs this socket, not the instance.
   * @param {string} type
   * @param {object} event
   * @param {unknown[]} args
   */
  #tell(type, event, ...args) {
    try {
      this.emit(type, ...args);
      this.emit(`event:${type}`, { type, target: this, ...event });
      Reflect.get(/** @type {object} */ (this), `on${type}`)?.call(this, { type, target: this, ...event });
    } catch (error) {
      this.emit("error", error);
    }
  }

  /** @param {number} code */
  #fail(code) {
    this.close(code);
    this.#needed = Infinity;
    this.#socket.end();
  }

  /** @param {Buffer} data */
  #read(data) {
    if (this.#needed === Infinity) {
      return;
    }
    this.#unread.push(data);
    this.#unreadSize += data.length;
    while (this.#unreadSize >= this.#needed) {
      const bytes = this.#unread.length === 1 ? this.#unread[0] : Buffer.concat(this.#unread);
      this.#unread = [bytes];
      const short = bytes[1] & 127;
      const start = 6 + (short === 126 ? 2 : short === 127 ? 8 : 0);
      if (bytes[0] & 0x70 || !(bytes[1] & 0x80)) {
        return this.#fail(1002);
      }
      const length = bytes.length < start ? 0 : short === 126 ? bytes.readUInt16BE(2) : short === 127 ? Number(bytes.readBigUInt64BE(2)) : short;
      if (length + (this.#message?.size ?? 0) > MAX_MESSAGE) {
        return this.#fail(1009);
      } else if (bytes.length < (this.#needed = start + length)) {
        return;
      }
      const payload = bytes.subarray(start, start + length);
      for (let i = 0; i < length; i++) {
        payload[i] ^= bytes[start - 4 + (i & 3)];
      }
      this.#unread = [bytes.subarray(start + length)];
      [this.#unreadSize, this.#needed] = [this.#unread[0].length, 2];
      this.#frame(bytes[0] & 15, bytes[0] > 127, payload);
    }
  }

  /**
   * @param {number} opcode
   * @param {boolean} last
   * @param {Buffer} payload
   */
  #frame(opcode, last, payload) {
    if (opcode >= CLOSE && (!last || payload.length > 125 || opcode > PONG)) {
      this.#fail(1002);
    } else if (opcode === CLOSE) {
      this.#farewell = [payload.length >= 2 ? payload.readUInt16BE() : 1005, payload.subarray(2)];
      this.#fail(payload.length >= 2 ? payload.readUInt16BE() : 1000);
    } else if (opcode > CLOSE) {
      if (opcode === PING) {
        this.pong(payload);
      }
      this.#tell(opcode === PING ? "ping" : "pong", {}, payload);
    } else if (opcode > BINARY || (opcode === CONTINUATION) !== Boolean(this.#message)) {
      this.#fail(1002);
    } else {
      const message = (this.#message ??= { opcode, parts: [], size: 0 });
      message.parts.push(payload);
      message.size += payload.length;
      if (last) {
        this.#message = undefined;
        const [data, binary] = [Buffer.concat(message.parts), message.opcode === BINARY];
        return binary || isUtf8(data) ? this.#tell("message", { data: binary ? data : String(data) }, data, binary) : this.#fail(1007);
      }
    }
  }
}

/** @type {Set<WebSocket>} */
const clients = new Set();

/**
 * Completes the handshake, and calls the function with the socket and all of this instance's.
 * @param {Function} handler
 * @param {import("node:http").IncomingMessage} request
 * @param {Socket} socket
 */
async function upgrade(handler, request, socket) {
  const key = request.headers["sec-websocket-key"];
  if (!key || request.headers["sec-websocket-version"] !== "13") {
    socket.on("error", () => {}).end("HTTP/1.1 400 Bad Request\r\nSec-WebSocket-Version: 13\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    return;
  }
  const accept = createHash("sha1").update(`${key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`).digest("base64");
  const protocol = (request.headers["sec-websocket-protocol"] ?? "").split(",")[0].trim();
  const ws = Object.assign(new WebSocket(socket, protocol), { request });
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n`);
  socket.write(protocol ? `Sec-WebSocket-Protocol: ${protocol}\r\n\r\n` : "\r\n");
  clients.add(ws);
  ws.prependListener("close", () => clients.delete(ws));
  ws.on("newListener", (type) => /message$/.test(String(type)) && ws.listen());
  const impatient = setTimeout(() => ws.listen(), 1000);
  try {
    await handler(ws, clients);
  } catch (error) {
    ws.emit("error", error);
  }
  clearTimeout(impatient);
  ws.listen();
}

module.exports = { upgrade };
