/**
 * The Node side of the protocol between the kernel's C half (engine.c) and its Node half (main.js).
 *
 * From C to Node: requests are numbered from 1. The C half writes each request to a file, as a JSON
 * object with a Jupyter request's `type` and `content`. It then writes the request's number to the
 * notification pipe, as an int32. The negated number asks to interrupt that request.
 *
 * From Node to C: messages are NUL-terminated JSON objects on descriptor 3. A message may have
 * `publish` and `content`, which are the type and content of a message for iopub. It may have
 * `reply`, which ends the request. It may also have both, or neither. The C half acknowledges each
 * message without `reply` by one byte, once it has read all earlier output on descriptors 1 and 2.
 *
 * An interrupt can terminate code on the main thread at any point, so this module keeps no state
 * between calls.
 */
"use strict";

const { Buffer } = require("node:buffer");
const { constants, fstatSync, openSync, readSync, writeSync } = require("node:fs");
const { Socket } = require("node:net");

const { Atomics, Int32Array, JSON, Math } = globalThis;
const SOCKET_FD = 3;
const LONGEST_SLEEP_MS = 50;
const acknowledgements = Buffer.alloc(64);
/** Atomics.wait on this array is a synchronous sleep, because nothing ever notifies it. */
const neverNotified = new Int32Array(new SharedArrayBuffer(4));

/**
 * Writes all the bytes synchronously. Node makes descriptors 1 and 2 non-blocking, so a full pipe
 * gives EAGAIN. We then sleep and retry, which unlike a blocking write can be interrupted. The
 * sleeps grow, so that a cell whose client has stopped reading uses almost no CPU time.
 * @param {number} fd
 * @param {Uint8Array} bytes
 */
function writeAll(fd, bytes) {
  let retries = 0;
  for (let done = 0; done < bytes.length;) {
    try {
      done += writeSync(fd, bytes, done);
      retries = 0;
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EAGAIN") throw error;
      Atomics.wait(neverNotified, 0, 0, Math.min(++retries, LONGEST_SLEEP_MS));
    }
  }
}

/** @typedef {{publish?: string, content?: object, reply?: object}} Message */

/**
 * Returns a message's bytes for the socket. Throws if JSON cannot represent the message.
 * @param {Message} message
 * @returns {Uint8Array}
 */
function encode(message) {
  return Buffer.from(`${JSON.stringify(message)}\0`);
}

/**
 * Sends an encoded message that has a `reply` member. Such a message is not acknowledged.
 * @param {Uint8Array} reply
 */
function sendReply(reply) {
  writeAll(SOCKET_FD, reply);
}

/**
 * Sends a message that has no `reply` member, and blocks until the C half acknowledges it.
 * @param {Message} message
 */
function sendAndWait(message) {
  writeAll(SOCKET_FD, encode(message));
  readSync(SOCKET_FD, acknowledgements);
}

/**
 * Opens the request file, and returns a function that reads the current request. The file stays
 * open, because a cell may use up all descriptors.
 * @param {string} path
 * @returns {() => {type: string, content: any}}
 */
function openRequestFile(path) {
  const fd = openSync(path, "r");
  return () => {
    const request = Buffer.alloc(fstatSync(fd).size);
    readSync(fd, request, { position: 0 });
    return JSON.parse(request.toString());
  };
}

/**
 * Calls `onNumber` with each number that arrives on the notification pipe at `path`.
 * @param {string} path
 * @param {(number: number) => void} onNumber
 */
function listen(path, onNumber) {
  const number = new Int32Array(1);
  const callback = () => {
    onNumber(number[0]);
    return true; // false would pause the socket
  };
  const options = {
    fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
    writable: false,
    onread: { buffer: new Uint8Array(number.buffer), callback },
  };
  new Socket(options).resume();
}

module.exports = { encode, listen, openRequestFile, sendAndWait, sendReply, writeAll };
