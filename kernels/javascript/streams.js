/** process.stdout and process.stderr, made to write at once, so that they keep their order. */
"use strict";

const { Buffer } = require("node:buffer");
const process = require("node:process");
const { Writable } = require("node:stream");
const { isUint8Array } = require("node:util").types;

const link = require("./ipc.js");

let latestFd = 1;
let isMuted = false;

/**
 * @param {number} fd
 * @param {Uint8Array} bytes
 */
function write(fd, bytes) {
  if (isMuted) return;
  if (fd !== latestFd) link.sendAndWait({}); // two pipes have no order between them
  latestFd = fd;
  link.writeAll(fd, bytes);
}

/** It passes Writable's queue by, which would stall for good if a write were interrupted. */
class Output extends Writable {
  /** @param {number} fd */
  constructor(fd) {
    super();
    this.fd = fd;
  }

  /**
   * @param {string | Uint8Array} chunk
   * @param {any} [encoding]
   * @param {any} [done]
   */
  write(chunk, encoding, done) {
    if (typeof encoding === "function") [encoding, done] = [undefined, encoding];
    if (typeof chunk !== "string" && !isUint8Array(chunk)) {
      return super.write(chunk, encoding, done); // for Node's own complaint
    }
    write(this.fd, typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk);
    if (done) process.nextTick(done, null);
    return true;
  }

  /**
   * It stays open, but tells those who wait for its end, such as `pipeline`.
   * @param {any[]} rest
   */
  end(...rest) {
    if (rest[0] != null && typeof rest[0] !== "function") this.write(rest[0]);
    rest.find((argument) => typeof argument === "function")?.();
    process.nextTick(() => ["finish", "close"].forEach((event) => this.emit(event)));
    return this;
  }
}

/** @param {boolean} muted */
function mute(muted) {
  isMuted = muted;
}

function install() {
  for (const [name, fd] of Object.entries({ stdout: 1, stderr: 2 })) {
    Object.defineProperty(process, name, { value: new Output(fd), configurable: true });
  }
  // Or else it queues a callback for each line, and a busy loop piles them up.
  Object.defineProperty(console, "_ignoreErrors", { value: false });
}

module.exports = { install, mute };
