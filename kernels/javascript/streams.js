/**
 * Replaces process.stdout and process.stderr by streams that write synchronously, so that a cell's
 * output keeps its order. main.js installs them.
 */
"use strict";

const { Buffer } = require("node:buffer");
const process = require("node:process");
const { Writable } = require("node:stream");
const { isUint8Array } = require("node:util").types;

const ipc = require("./ipc.js");

let lastFd = 1;
let isMuted = false;

/**
 * Writes to descriptor 1 or 2, unless output is muted.
 * @param {number} fd
 * @param {Uint8Array} bytes
 */
function write(fd, bytes) {
  if (isMuted) return;
  // The descriptors are separate pipes. To keep the order, let the C half drain the other first.
  if (fd !== lastFd) ipc.sendAndWait({});
  lastFd = fd;
  ipc.writeAll(fd, bytes);
}

/**
 * A Writable that bypasses the base class's queue, which would stall forever if an interrupt
 * terminated a write.
 */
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
      return super.write(chunk, encoding, done); // throws Node's usual error for a bad chunk
    }
    write(this.fd, typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk);
    if (done) process.nextTick(done, null);
    return true;
  }

  /**
   * Emits the events that callers such as `pipeline` wait for, but leaves the stream open.
   * @param {any[]} rest
   */
  end(...rest) {
    if (rest[0] != null && typeof rest[0] !== "function") this.write(rest[0]);
    rest.find((argument) => typeof argument === "function")?.();
    process.nextTick(() => ["finish", "close"].forEach((event) => this.emit(event)));
    return this;
  }
}

/**
 * Starts or stops discarding all output. main.js mutes a cell that has called process.exit.
 * @param {boolean} muted
 */
function mute(muted) {
  isMuted = muted;
}

/** Replaces process.stdout and process.stderr. */
function install() {
  for (const [name, fd] of Object.entries({ stdout: 1, stderr: 2 })) {
    Object.defineProperty(process, name, { value: new Output(fd), configurable: true });
  }
  // With _ignoreErrors on, the console queues a callback for each line that it prints, and a busy
  // loop would pile those up.
  Object.defineProperty(console, "_ignoreErrors", { value: false });
}

module.exports = { install, mute };
