/**
 * A thread that stops the main one in a busy loop, which nothing else can do after an `await`.
 *
 * The two share the number of the last order that has been answered. While a termination is on its
 * way that is TERMINATING instead, so that it can hit neither a reply nor the next cell.
 */
"use strict";

const { openSync, readSync, writeSync } = require("node:fs");
const { Worker, isMainThread, workerData } = require("node:worker_threads");

const { Atomics } = globalThis;
const TERMINATING = -1;
const PATIENCE_MS = 40;
const LOOK_AGAIN_MS = 5;
const TICK_MS = 10;

/**
 * @param {string} bell the path of a pipe that brings the number of the order to stop
 * @param {string} mainBell that of the main thread's bell; see ipc.js
 * @returns {(number: number) => boolean} Says whether the caller is the one to answer that order.
 */
function start(bell, mainBell) {
  const answered = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { bell, mainBell, answered };
  new Worker(__filename, { workerData, execArgv: [], env: {} }).unref();
  return (number) => {
    let last;
    while ((last = Atomics.compareExchange(answered, 0, number - 1, number)) === TERMINATING) {
      Atomics.wait(answered, 0, TERMINATING, 1);
    }
    return last === number - 1;
  };
}

/**
 * From "PID (NAME) STATE ..."; see proc(5).
 * @param {number} statFd
 */
function lookAtMainThread(statFd) {
  const room = Buffer.alloc(1024);
  const stat = room.toString("latin1", 0, readSync(statFd, room, { position: 0 }));
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const [userTicks, systemTicks] = fields.slice(11, 13).map(Number);
  return { isAsleep: fields[0] === "S", ranMs: (userTicks + systemTicks) * TICK_MS };
}

/**
 * Returns when the main thread has answered, or has had the time to. Time in which it waited for a
 * processor does not count: a termination would then hit innocent code, such as Node's own lists of
 * timers, and leave it half done.
 * @param {Int32Array} answered
 * @param {number} last
 * @param {number} statFd
 */
function bePatient(answered, last, statFd) {
  let leftMs = PATIENCE_MS;
  let before = lookAtMainThread(statFd);
  while (leftMs > 0 && Atomics.wait(answered, 0, last, LOOK_AGAIN_MS) === "timed-out") {
    const now = lookAtMainThread(statFd);
    leftMs -= now.ranMs - before.ranMs + (now.isAsleep ? LOOK_AGAIN_MS : 0);
    before = now;
  }
}

async function terminate() {
  const session = new (require("node:inspector").Session)();
  session.connectToMainThread();
  await new Promise((done) => session.post("Runtime.terminateExecution", done));
  session.disconnect();
}

/** @param {{bell: string, mainBell: string, answered: Int32Array}} shared */
async function watch({ bell, mainBell, answered }) {
  // All are opened now, since cells may use up the descriptors.
  const [bellFd, mainBellFd] = [openSync(bell, "r"), openSync(mainBell, "w")];
  const statFd = openSync(`/proc/self/task/${process.pid}/stat`, "r");
  setInterval(() => {}, 2 ** 30); // a pending answer alone would not keep this thread alive

  for (const rung = new Int32Array(1); readSync(bellFd, rung) > 0;) {
    const last = rung[0] - 1;
    // Stopping one callback may not be enough, and the one that we stop may hold the interrupt.
    for (;;) {
      bePatient(answered, last, statFd);
      if (Atomics.compareExchange(answered, 0, last, TERMINATING) !== last) break;
      await terminate();
      Atomics.store(answered, 0, last);
      writeSync(mainBellFd, Int32Array.of(-rung[0]));
    }
  }
}

if (!isMainThread) watch(workerData);

module.exports = { start };
