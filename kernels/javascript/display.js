/** How values are shown, and the global `display`. */
"use strict";

const { Buffer } = require("node:buffer");
const { inspect, types } = require("node:util");

const link = require("./ipc.js");

const { Object } = globalThis;

/** A method that gives an object of MIME types. Deno's kernel knows it too. */
const HOOK = Symbol.for("Jupyter.display");

const MIME_TYPES = {
  html: "text/html",
  markdown: "text/markdown",
  latex: "text/latex",
  svg: "image/svg+xml",
  png: "image/png",
  jpeg: "image/jpeg",
  pdf: "application/pdf",
  json: "application/json",
};

/**
 * @param {Record<string, unknown>} bundle
 * @returns {{data: object, metadata: object}}
 */
function contentOf(bundle) {
  const entries = Object.entries(bundle).map(([type, value]) => {
    if (!types.isUint8Array(value) && !types.isArrayBuffer(value)) return [type, value];
    const isText = type.startsWith("text/") || type === MIME_TYPES.svg;
    return [type, Buffer.from(/** @type {any} */ (value)).toString(isText ? "utf8" : "base64")];
  });
  const content = { data: Object.fromEntries(entries), metadata: {} };
  link.encode({ content }); // what JSON cannot hold must fail here, in the user's cell
  return content;
}

/** @param {any} value */
function show(value) {
  const text = inspect(value, { maxArrayLength: null, maxStringLength: null });
  if (types.isProxy(value) || typeof value?.[HOOK] !== "function") {
    return { data: { "text/plain": text }, metadata: {} };
  }
  return contentOf({ "text/plain": text, ...value[HOOK]() });
}

/** @param {object} content */
function publish(content) {
  link.sendAndWait({ publish: "display_data", content });
}

function install() {
  /** @param {unknown[]} values */
  const display = (...values) => values.forEach((value) => publish(show(value)));

  /** @param {Record<string, unknown>} bundle */
  display.bundle = (bundle) => publish(contentOf(bundle));

  for (const [name, type] of Object.entries(MIME_TYPES)) {
    Object.assign(display, {
      [name]: (/** @type {unknown} */ value) => display.bundle({ [type]: value }),
    });
  }
  Object.defineProperty(globalThis, "display", {
    value: display,
    writable: true,
    configurable: true,
  });
}

module.exports = { install, show };
