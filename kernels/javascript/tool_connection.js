/** Sends one cell's tool calls to the server, and gets their answers. See protocol/tool_protocol.h. */
"use strict";

const { Buffer } = require("node:buffer");
const { connect } = require("node:net");
const { createInterface } = require("node:readline");
const { isArrayBuffer, isMap, isSet, isUint8Array } = require("node:util/types");

const { Error, JSON, Map, Object, Promise, Uint8Array } = globalThis;
const BYTES_KEY = "$bytes";

/** A tool has failed. `code` is the application's or the server's word for why, if there is one. */
class ToolError extends Error {
  /**
   * @param {string} message
   * @param {string | null} [code]
   */
  constructor(message, code) {
    super(code ? `${code}: ${message}` : message);
    this.code = code ?? undefined;
  }
}
ToolError.prototype.name = "ToolError";

const cellHasEnded = () =>
  new ToolError("A tool can be called only while its cell is running", "ToolUnavailable");

/**
 * A replacer for JSON.stringify. It looks at `this[key]`, because `value` has been through toJSON.
 * @this {Record<string, unknown>}
 * @param {string} key
 * @param {unknown} value
 */
function encodeValue(key, value) {
  const original = this[key];
  if (isSet(original)) return [...original];
  if (isMap(original)) return Object.fromEntries(original);
  const bytes = isArrayBuffer(original) ? new Uint8Array(original) : original;
  return isUint8Array(bytes) ? { [BYTES_KEY]: Buffer.from(bytes).toString("base64") } : value;
}

/**
 * A reviver for JSON.parse.
 * @param {string} _
 * @param {any} value
 */
function decodeBytes(_, value) {
  const text = value?.[BYTES_KEY];
  if (typeof text !== "string" || Object.keys(value).length > 1) return value;
  const bytes = Buffer.from(text, "base64");
  return bytes.toString("base64") === text ? bytes : value;
}

/** @param {string} text */
const decode = (text) =>
  JSON.parse(text, text.includes(`"${BYTES_KEY}"`) ? decodeBytes : undefined);

class Connection {
  #socket;
  #nextNumber = 0;
  /** @type {Map<number, {resolve: (value: unknown) => void, reject: (error: unknown) => void}>} */
  #calls = new Map();

  /** @param {string} path */
  constructor(path) {
    this.#socket = connect(path).on("close", () => this.close());
    createInterface({ input: this.#socket })
      .on("line", (line) => this.#onAnswer(line))
      .on("error", () => this.close());
  }

  /**
   * @param {{name: string, args: unknown[], kwargs: object}} request
   * @returns {Promise<unknown>}
   */
  call(request) {
    return new Promise((resolve, reject) => {
      if (this.#socket.destroyed) throw cellHasEnded();
      const number = this.#nextNumber++;
      this.#socket.write(`${number} ${JSON.stringify(request, encodeValue)}\n`);
      this.#calls.set(number, { resolve, reject });
    });
  }

  /** Fails the open calls. */
  close() {
    this.#socket.destroy();
    for (const { reject } of this.#calls.values()) reject(cellHasEnded());
    this.#calls.clear();
  }

  /** @param {string} line */
  #onAnswer(line) {
    const space = line.indexOf(" ");
    const number = +line.slice(0, space);
    const call = this.#calls.get(number);
    if (call === undefined) return;
    const { value, error } = decode(line.slice(space));
    this.#calls.delete(number);
    if (error) call.reject(new ToolError(error.message, error.name));
    else call.resolve(value);
  }
}

module.exports = { Connection, ToolError, cellHasEnded, decode };
