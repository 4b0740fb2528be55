/**
 * A worker thread that interrupts the main thread when a cell is stuck in a busy loop. It
 * terminates the running code through the inspector, which is the only way to stop such a loop
 * after an `await`. main.js calls `start`, and the worker then runs this same file.
 *
 * The main thread itself decides whether it may be terminated, and waits at that point until the
 * termination has been requested. So a termination hits neither a reply, nor the next cell, nor
 * Node's own bookkeeping (see termination.js).
 */
"use strict";

const { openSync, readSync, writeSync } = require("node:fs");
const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");

const { prepare, repairFor } = require("./termination.js");

const { Atomics } = globalThis;
const REPLY_TIMEOUT_MS = 40;
const POLL_INTERVAL_MS = 5;
const SAFE_POINT_TIMEOUT_MS = 1000;
const CLOCK_TICK_MS = 10; // the unit of the CPU times in /proc

/** @typedef {import("node:inspector/promises").Session} Session */
/** @typedef {import("./termination.js").Options} Options */

/**
 * What the worker gets from the main thread. Each array is one integer in shared memory.
 * @typedef {object} Shared
 * @property {string} watchdogPipePath
 * @property {string} mainPipePath
 * @property {Int32Array} lastReplied the number of the last request that has had its reply
 * @property {Int32Array} isAwaitingTermination 1 while the main thread waits to be terminated
 */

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
  const isAwaitingTermination = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { watchdogPipePath, mainPipePath, lastReplied, isAwaitingTermination };
  const worker = new Worker(__filename, { workerData, execArgv: [], env: {} });
  worker.unref();

  /**
   * Has the worker terminate the running code, if that is safe and the request is still unanswered.
   * @param {Options} options
   */
  function offerTermination(options) {
    if (lastReplied[0] >= options.request) return "answered";
    const verdict = prepare(offerTermination, options);
    if (verdict !== "ready") return verdict;
    Atomics.store(isAwaitingTermination, 0, 1);
    worker.postMessage(null);
    // Spin, because the interrupted code may be in Atomics.wait, which cannot be nested.
    while (Atomics.load(isAwaitingTermination, 0) === 1);
    return verdict;
  }
  require("./globals.js").defineHidden("$cellrunOfferTermination", offerTermination);

  return (number) => Atomics.compareExchange(lastReplied, 0, number - 1, number) === number - 1;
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
 * busy machine, a termination could hit a callback that is not stuck, and leave its work half done.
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

/**
 * Pauses the main thread in the debugger, and runs the repairs of termination.js in its frames. The
 * debugger is slow to start in a large program, so it is on only during this function.
 * @param {Session} session
 * @param {Options} options
 */
async function repair(session, options) {
  session.on("Debugger.paused", ({ params }) => {
    const ignore = () => {}; // the session may end before a response arrives
    for (const { functionName, callFrameId } of params.callFrames) {
      const expression = repairFor(functionName, options);
      if (!expression) continue;
      session.post("Debugger.evaluateOnCallFrame", { callFrameId, expression }).catch(ignore);
    }
    session.post("Debugger.resume").catch(ignore);
  });
  await session.post("Debugger.enable");
  await askForOffer(session, { ...options, hasDebugger: true });
  await session.post("Debugger.disable");
}

/**
 * Asks the main thread to offer a termination, and returns its verdict once it is at a safe point.
 * Returns undefined if it was unable to answer, as happens when its stack is full.
 * @param {Session} session
 * @param {Options} options
 * @returns {Promise<import("./termination.js").Verdict | undefined>}
 */
async function askForOffer(session, options) {
  let deadline;
  for (;;) {
    const expression = `$cellrunOfferTermination(${JSON.stringify(options)})`;
    const verdict = (await session.post("Runtime.evaluate", { expression })).result.value;
    if (verdict === "needs-deoptimizing") {
      // Counting calls turns the optimizing compilers off, until the session ends.
      await session.post("Profiler.enable");
      await session.post("Profiler.startPreciseCoverage", { callCount: true });
      options.isDeoptimized = true;
    } else if ((verdict && verdict !== "unsafe") || options.isOverdue) {
      return verdict;
    }
    options.isRetry = true;
    deadline ??= performance.now() + SAFE_POINT_TIMEOUT_MS;
    options.isOverdue = performance.now() > deadline;
    // Let the main thread move on. It would answer an immediate request from the same point.
    await new Promise((done) => setTimeout(done, 1));
  }
}

/**
 * Terminates the JavaScript that the main thread is running, and returns true if it did.
 *
 * Code that needs repairs only gets those, and is left for the next call. Straight after a pause,
 * Node would handle the request inside `offerTermination`, and terminate that function alone.
 * @param {Options} options
 * @param {Int32Array} isAwaitingTermination
 */
async function terminate(options, isAwaitingTermination) {
  const session = new (require("node:inspector/promises").Session)();
  session.connectToMainThread();
  let terminated;
  const requestTermination = () => {
    terminated = session.post("Runtime.terminateExecution");
    Atomics.store(isAwaitingTermination, 0, 0);
  };
  parentPort?.once("message", requestTermination);
  const verdict = await askForOffer(session, options);
  parentPort?.off("message", requestTermination);
  if (verdict === undefined) requestTermination();
  if (verdict === "needs-debugger") await repair(session, options);
  await terminated;
  session.disconnect();
  return terminated !== undefined;
}

/**
 * The worker's main loop. For each interrupt, terminates code until the request has had its reply.
 * @param {Shared} shared
 */
async function watch({ watchdogPipePath, mainPipePath, lastReplied, isAwaitingTermination }) {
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
    const [request] = received;
    const previous = request - 1;
    // Repeat, because another callback may be stuck too. Also notify the main thread again each
    // time, because the terminated code may have been the handler of the interrupt itself.
    let terminations = 0;
    for (;;) {
      waitForReply(lastReplied, previous, statFd);
      if (Atomics.load(lastReplied, 0) !== previous) break;
      const options = { request, terminations };
      if (await terminate(options, isAwaitingTermination)) terminations++;
      writeSync(mainPipeFd, Int32Array.of(-request));
    }
  }
}

if (!isMainThread) watch(workerData);

module.exports = { start };
