// Media types by their short names.
"use strict";

/** @type {Record<string, string>} */
const TYPES = {
  css: "text/css",
  csv: "text/csv",
  gif: "image/gif",
  htm: "text/html",
  html: "text/html",
  ico: "image/vnd.microsoft.icon",
  jpeg: "image/jpeg",
  jpg: "image/jpeg",
  js: "text/javascript",
  json: "application/json",
  md: "text/markdown",
  mjs: "text/javascript",
  multipart: "multipart/*",
  pdf: "application/pdf",
  png: "image/png",
  svg: "image/svg+xml",
  text: "text/plain",
  txt: "text/plain",
  urlencoded: "application/x-www-form-urlencoded",
  wasm: "application/wasm",
  webp: "image/webp",
  xml: "application/xml",
  yaml: "text/yaml",
  zip: "application/zip",
};

/**
 * @param {string} name a media type, which is returned as it is, or a file's name or extension
 * @returns {string}
 */
function mediaType(name) {
  if (name.includes("/")) {
    return name;
  }
  const extension = name.slice(name.lastIndexOf(".") + 1).toLowerCase();
  return Object.hasOwn(TYPES, extension) ? TYPES[extension] : "application/octet-stream";
}

module.exports = { mediaType };
