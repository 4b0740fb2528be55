/**
 * A thread that stops the main one in a busy loop, which nothing else can do after an `await`.
 *
 * The two share the number of the last order that has been answered. While a termination is on its
 * way that is TERMINATING instead, so that it can hit neither a reply nor the next cell.
 */
"use strict";

const { Worker, isMainThread, workerData } = require("node:worker_threads");

const { Atomics } = globalThis;
const TERMINATING = -1;

/**
 * @param {string} bell the path of a pipe that brings the number of the order to stop
 * @returns {(number: number) => boolean} Says whether the caller is the one to answer that order.
 */
function start(bell) {
  const answered = new Int32Array(new SharedArrayBuffer(4));
  new Worker(__filename, { workerData: { bell, answered }, execArgv: [], env: {} }).unref();
  return (number) => {
    let last;
    while ((last = Atomics.compareExchange(answered, 0, number - 1, number)) === TERMINATING) {
      Atomics.wait(answered, 0, TERMINATING, 1);
    }
    return last === number - 1;
  };
}

/** @param {{bell: string, answered: Int32Array}} shared */
async function watch({ bell, answered }) {
  const { openSync, readSync } = require("node:fs");
  const fd = openSync(bell, "r");
  const numbers = new Int32Array(1024);
  setInterval(() => {}, 2 ** 30); // a pending answer alone would not keep this thread alive

  for (let size; (size = readSync(fd, numbers)) > 0;) {
    const last = numbers[size / numbers.BYTES_PER_ELEMENT - 1] - 1;
    const session = new (require("node:inspector").Session)();
    if (Atomics.compareExchange(answered, 0, last, TERMINATING) !== last) continue;
    session.connectToMainThread();
    await new Promise((done) => session.post("Runtime.terminateExecution", done));
    session.disconnect();
    Atomics.store(answered, 0, last);
    await new Promise((done) => setTimeout(done, 20));
  }
}

if (!isMainThread) watch(workerData);

module.exports = { start };
