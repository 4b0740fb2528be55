/**
 * A worker thread that interrupts the main thread when a cell is stuck in a busy loop. It
 * terminates the running code through the inspector, which is the only way to stop such a loop
 * after an `await`. main.js calls `start`, and the worker then runs this same file.
 *
 * The two threads share one integer, `lastReplied`: the number of the last request that has had its
 * reply. While a termination is in progress, that integer is TERMINATING instead. The main thread
 * cannot reply during that time, so a termination hits neither a reply nor the next cell.
 */
"use strict";

const { openSync, readSync, writeSync } = require("node:fs");
const { Worker, isMainThread, workerData } = require("node:worker_threads");

const { Atomics } = globalThis;
const TERMINATING = -1;
const REPLY_TIMEOUT_MS = 40;
const POLL_INTERVAL_MS = 5;
const CLOCK_TICK_MS = 10; // the unit of the CPU times in /proc

/**
 * Starts the worker. Returns a function that the main thread calls before it replies to a request,
 * which returns true only the first time for each request.
 * @param {string} watchdogPipePath the pipe on which the C half sends the number of a request to
 *   interrupt
 * @param {string} mainPipePath the main thread's notification pipe; see ipc.js
 * @returns {(number: number) => boolean}
 */
function start(watchdogPipePath, mainPipePath) {
  const lastReplied = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { watchdogPipePath, mainPipePath, lastReplied };
  new Worker(__filename, { workerData, execArgv: [], env: {} }).unref();
  return (number) => {
    for (;;) {
      const previous = Atomics.compareExchange(lastReplied, 0, number - 1, number);
      if (previous !== TERMINATING) return previous === number - 1;
      Atomics.wait(lastReplied, 0, TERMINATING, 1);
    }
  };
}

/**
 * Returns whether the main thread is sleeping, and how much CPU time it has used. Its stat file has
 * the form "PID (NAME) STATE ..."; see proc(5).
 * @param {number} statFd
 */
function readMainThreadStat(statFd) {
  const buffer = Buffer.alloc(1024);
  const stat = buffer.toString("latin1", 0, readSync(statFd, buffer, { position: 0 }));
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const [userTicks, systemTicks] = fields.slice(11, 13).map(Number);
  return { isAsleep: fields[0] === "S", cpuMs: (userTicks + systemTicks) * CLOCK_TICK_MS };
}

/**
 * Blocks until `lastReplied` changes from `previous`, or the main thread has run or slept for
 * REPLY_TIMEOUT_MS. Time that the thread spends waiting for a CPU does not count. Otherwise, on a
 * busy machine, a termination could hit code that is not stuck, such as Node's own timer lists, and
 * leave its work half done.
 * @param {Int32Array} lastReplied
 * @param {number} previous
 * @param {number} statFd
 */
function waitForReply(lastReplied, previous, statFd) {
  let remainingMs = REPLY_TIMEOUT_MS;
  let before = readMainThreadStat(statFd);
  while (
    remainingMs > 0 &&
    Atomics.wait(lastReplied, 0, previous, POLL_INTERVAL_MS) === "timed-out"
  ) {
    const now = readMainThreadStat(statFd);
    remainingMs -= now.cpuMs - before.cpuMs + (now.isAsleep ? POLL_INTERVAL_MS : 0);
    before = now;
  }
}

/** Terminates the JavaScript that the main thread is running. */
async function terminate() {
  const session = new (require("node:inspector").Session)();
  session.connectToMainThread();
  await new Promise((done) => session.post("Runtime.terminateExecution", done));
  session.disconnect();
}

/**
 * The worker's main loop. For each interrupt, terminates code until the request has had its reply.
 * @param {{watchdogPipePath: string, mainPipePath: string, lastReplied: Int32Array}} shared
 */
async function watch({ watchdogPipePath, mainPipePath, lastReplied }) {
  // Open every file at the start, because a cell may use up all descriptors.
  const [watchdogPipeFd, mainPipeFd] = [
    openSync(watchdogPipePath, "r"),
    openSync(mainPipePath, "w"),
  ];
  const statFd = openSync(`/proc/self/task/${process.pid}/stat`, "r");
  // Keep this thread's event loop alive, which a pending inspector response alone would not do.
  setInterval(() => {}, 2 ** 30);

  const received = new Int32Array(1);
  while (readSync(watchdogPipeFd, received) > 0) {
    const previous = received[0] - 1;
    // Repeat, because another callback may be stuck too. Also notify the main thread again each
    // time, because the terminated code may have been the handler of the interrupt itself.
    for (;;) {
      waitForReply(lastReplied, previous, statFd);
      if (Atomics.compareExchange(lastReplied, 0, previous, TERMINATING) !== previous) break;
      await terminate();
      Atomics.store(lastReplied, 0, previous);
      writeSync(mainPipeFd, Int32Array.of(-received[0]));
    }
  }
}

if (!isMainThread) watch(workerData);

module.exports = { start };
