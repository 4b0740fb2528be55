/**
 * Gives each cell its own stdin, both as descriptor 0 and as process.stdin. The C half points its
 * own descriptor 0 at the request's stdin text, and this module reopens that through /proc.
 */
"use strict";

const { closeSync, createReadStream, openSync, read } = require("node:fs");
const process = require("node:process");

const { Object } = globalThis;
let hadInput = false;

/**
 * The current cell's process.stdin, which is created on first use.
 * @type {import("node:fs").ReadStream | undefined}
 */
let stream;

/**
 * Prepares stdin for a new cell. `path` is the path in /proc of the C half's descriptor 0.
 * @param {string} path
 * @param {boolean} hasInput
 */
function beginCell(path, hasInput) {
  stream = undefined;
  if (hasInput || hadInput) {
    closeSync(0);
    openSync(path, "r"); // Node has no dup2, but open() takes the lowest free descriptor
  }
  hadInput = hasInput;
}

/** Returns a stream that reads descriptor 0 and never closes it. */
function open() {
  /** @type {(fd: number, done: () => void) => void} */
  const close = (_, done) => done();
  return createReadStream("", { fd: 0, fs: { read, close } });
}

/** Replaces process.stdin. */
function install() {
  const get = () => {
    stream ??= open();
    return stream;
  };
  Object.defineProperty(process, "stdin", { get, configurable: true });
}

module.exports = { beginCell, install };
