/**
 * Turns JavaScript values into Jupyter MIME bundles. cell.js uses this for a cell's result, and
 * cells use it through the global function `display`.
 */
"use strict";

const { Buffer } = require("node:buffer");
const { inspect, types } = require("node:util");

const ipc = require("./ipc.js");

const { Object } = globalThis;

/** The key of the method by which a value supplies its own MIME bundle, as in Deno's kernel. */
const DISPLAY_METHOD = Symbol.for("Jupyter.display");

/** The MIME type of each shorthand, such as `display.html`. */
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
 * Returns the content of a display_data message for a MIME bundle. Binary values become UTF-8 text
 * for text types, and base64 for the others. Throws if JSON cannot represent the bundle.
 * @param {Record<string, unknown>} bundle
 * @returns {{data: object, metadata: object}}
 */
function formatBundle(bundle) {
  const entries = Object.entries(bundle).map(([type, value]) => {
    if (!types.isUint8Array(value) && !types.isArrayBuffer(value)) return [type, value];
    const isText = type.startsWith("text/") || type === MIME_TYPES.svg;
    return [type, Buffer.from(/** @type {any} */ (value)).toString(isText ? "utf8" : "base64")];
  });
  const content = { data: Object.fromEntries(entries), metadata: {} };
  // Encode once as a check, so that any error is thrown here, inside the user's cell.
  ipc.encode({ content });
  return content;
}

/**
 * Returns the content of a display_data message for any value: its `util.inspect` text, plus the
 * bundle from its display method if it has one.
 * @param {any} value
 */
function formatValue(value) {
  const text = inspect(value, { maxArrayLength: null, maxStringLength: null });
  if (types.isProxy(value) || typeof value?.[DISPLAY_METHOD] !== "function") {
    return { data: { "text/plain": text }, metadata: {} };
  }
  return formatBundle({ "text/plain": text, ...value[DISPLAY_METHOD]() });
}

/** @param {object} content */
function publish(content) {
  ipc.sendAndWait({ publish: "display_data", content });
}

/** Defines the global function `display`. */
function install() {
  /** @param {unknown[]} values */
  const display = (...values) => values.forEach((value) => publish(formatValue(value)));

  /** @param {Record<string, unknown>} bundle */
  display.bundle = (bundle) => publish(formatBundle(bundle));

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

module.exports = { install, formatValue };
