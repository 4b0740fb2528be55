/** Each cell's own descriptor 0 and process.stdin. */
"use strict";

const { closeSync, createReadStream, openSync, read } = require("node:fs");
const process = require("node:process");

const { Object } = globalThis;
let hadInput = false;

/** @type {import("node:fs").ReadStream | undefined} */
let stream;

/**
 * @param {string} path of the kernel's descriptor 0
 * @param {boolean} hasInput
 */
function beginCell(path, hasInput) {
  stream = undefined;
  if (hasInput || hadInput) {
    closeSync(0);
    openSync(path, "r"); // Node has no dup2, but this takes the lowest free number
  }
  hadInput = hasInput;
}

/** A stream over descriptor 0 that leaves it open. */
function open() {
  /** @type {(fd: number, done: () => void) => void} */
  const close = (_, done) => done();
  return createReadStream("", { fd: 0, fs: { read, close } });
}

function install() {
  Object.defineProperty(process, "stdin", { get: () => (stream ??= open()), configurable: true });
}

module.exports = { beginCell, install };
