/**
 * The link to the C half of the kernel.
 *
 * Orders are numbered from 1. Each is a JSON object in a file: a Jupyter request's `type` and
 * `content`. A pipe, the bell, brings its number as an int32; the negative asks to interrupt it.
 * We send NUL-ended JSON objects on descriptor 3, with `publish` and `content` for iopub, or
 * `reply`, or both, or neither. One without `reply` is acknowledged by a byte, once all that we
 * wrote to descriptors 1 and 2 before it has been read.
 *
 * An interrupt can terminate any code on this thread at any point, so nothing here keeps state.
 */
"use strict";

const { Buffer } = require("node:buffer");
const { constants, fstatSync, openSync, readSync, writeSync } = require("node:fs");
const { Socket } = require("node:net");

const { Atomics, Int32Array, JSON } = globalThis;
const LINK_FD = 3;
const acknowledgements = Buffer.alloc(64);
const never = new Int32Array(new SharedArrayBuffer(4));

/**
 * A child that shares the pipe may have made it non-blocking.
 * @param {number} fd
 * @param {Uint8Array} bytes
 */
function writeAll(fd, bytes) {
  for (let done = 0; done < bytes.length;) {
    try {
      done += writeSync(fd, bytes, done);
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EAGAIN") throw error;
      Atomics.wait(never, 0, 0, 1);
    }
  }
}

/** @typedef {{publish?: string, content?: object, reply?: object}} Message */

/**
 * @param {Message} message
 * @returns {Uint8Array}
 */
function encode(message) {
  return Buffer.from(`${JSON.stringify(message)}\0`);
}

/** @param {Uint8Array} reply an encoded message that has one */
function sendReply(reply) {
  writeAll(LINK_FD, reply);
}

/** @param {Message} message */
function sendAndWait(message) {
  writeAll(LINK_FD, encode(message));
  readSync(LINK_FD, acknowledgements);
}

/**
 * The file is opened once, since cells may use up the descriptors.
 * @param {string} path
 * @returns {() => {type: string, content: any}} Reads the current order.
 */
function openOrders(path) {
  const fd = openSync(path, "r");
  return () => {
    const order = Buffer.alloc(fstatSync(fd).size);
    readSync(fd, order, { position: 0 });
    return JSON.parse(order.toString());
  };
}

/**
 * @param {string} path
 * @param {(number: number) => void} rung
 */
function listen(path, rung) {
  const number = new Int32Array(1);
  const options = {
    fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
    writable: false,
    onread: { buffer: new Uint8Array(number.buffer), callback: () => (rung(number[0]), true) },
  };
  new Socket(options).resume();
}

module.exports = { encode, listen, openOrders, sendAndWait, sendReply, writeAll };
