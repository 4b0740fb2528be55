/**
 * The main thread's part in terminating stuck code. The worker of watchdog.js calls `prepare`
 * through the inspector, which runs it on top of whatever the main thread is doing.
 *
 * A termination unwinds the whole stack and runs no `finally` block, not even Node's. So it must not
 * hit Node while that is changing its queues of callbacks, and the clean-up that Node would do
 * after the stuck callback must be done beforehand.
 */
"use strict";

const { AsyncResource, executionAsyncId } = require("node:async_hooks");
const process = require("node:process");

const { Error, Object, Reflect } = globalThis;

/** The files in which Node changes its timer lists, its other queues and its stack of async ids. */
const SCHEDULER_FILES = [
  "node:timers",
  "node:async_hooks",
  "node:internal/async_hooks",
  "node:internal/fixed_queue",
  "node:internal/timers",
];
/**
 * The functions of node:timers that change the queues only through further calls. V8 stops code
 * almost only at the start of a function, so a loop that sets timers has few other safe points.
 */
const SAFE_TIMER_FUNCTIONS = ["setTimeout", "setInterval", "setImmediate", "clearTimeout"];
const TASK_LOOP_FILE = "node:internal/process/task_queues";

/**
 * Moves Node's queue of immediates past the stuck one, as the `finally` block in processImmediate
 * would. Node would otherwise drop the immediates behind it, or throw on every turn of its loop.
 */
const ADVANCE_IMMEDIATES = "outstandingQueue.head = prevImmediate._idleNext";

/** Cancels the process.nextTick calls of the stuck callback, which may have queued itself again. */
const CANCEL_OWN_TICKS = `{
  const ticks = [];
  while (!queue.isEmpty()) ticks.push(queue.shift());
  for (const tick of ticks) {
    if (tick[trigger_async_id_symbol] !== getDefaultTriggerAsyncId()) queue.push(tick);
  }
}`;

/**
 * @typedef {object} Options
 * @property {number} request the number of the request to interrupt
 * @property {number} terminations how many terminations have already failed to end that request
 * @property {boolean} [isRetry] whether the worker has asked a moment ago
 * @property {boolean} [isDeoptimized] whether the worker has turned off V8's optimizing compilers
 * @property {boolean} [isOverdue] whether to give up waiting for a safe point
 * @property {boolean} [hasDebugger] whether the worker has turned on the debugger
 */

/**
 * What `prepare` found.
 * - "ready": the code can be terminated.
 * - "answered": the request has had its reply. Only watchdog.js gives this verdict.
 * - "unsafe": the code cannot be terminated at this point. A later try may succeed.
 * - "needs-deoptimizing": the code keeps calling Node's scheduler. A termination takes effect at the
 *   next call that V8 has not inlined, which in optimized code may be deep inside the scheduler.
 * - "needs-debugger": a frame needs a repair, and the debugger is off.
 * - "repaired": the repairs are done, and a later try will be ready.
 * @typedef {"ready" | "answered" | "unsafe" | "needs-deoptimizing" | "needs-debugger" | "repaired"} Verdict
 */

/** Identifies the stuck callback for which the repairs were last run. */
let repairedCallback = "";
/** The async id that `hasQueuedCallbacks` took last. */
let lastProbeId = 0;

/**
 * Returns the code to run in a frame of the named function before that frame is unwound, if any.
 * The code uses Node's private variables, so only the debugger can run it.
 * @param {string | null} functionName
 * @param {Options} options
 */
function repairFor(functionName, { terminations }) {
  if (functionName === "processImmediate") return ADVANCE_IMMEDIATES;
  if (functionName === "processTicksAndRejections" && terminations > 0) return CANCEL_OWN_TICKS;
  return undefined;
}

/**
 * Returns the frames of the code that the inspector has interrupted, innermost first.
 * @param {Function} entry the function that the inspector's script has called
 * @returns {NodeJS.CallSite[]}
 */
function interruptedFrames(entry) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.prepareStackTrace = (_, frames) => frames;
    Error.stackTraceLimit = Infinity;
    const holder = { stack: [] };
    Error.captureStackTrace(holder, entry);
    return holder.stack.slice(1); // the first frame is the inspector's script
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

/**
 * Returns true if Node's scheduler is running, as opposed to a callback that it has called.
 * @param {NodeJS.CallSite[]} frames
 */
function isInScheduler(frames) {
  const isAtSafeStart =
    frames[0].getFileName() === "node:timers" &&
    SAFE_TIMER_FUNCTIONS.includes(frames[0].getFunctionName() ?? "");
  for (const frame of frames.slice(isAtSafeStart ? 1 : 0)) {
    const file = frame.getFileName();
    if (file && SCHEDULER_FILES.includes(file)) return true;
    const isOutsideNode = file ? !file.startsWith("node:") : frame.getLineNumber() !== null;
    // An endless chain of microtasks may have no frame of its own above Node's loop over them.
    if (isOutsideNode || file === TASK_LOOP_FILE) return false;
  }
  return false;
}

/** Returns true if any timer or other callback has been created since the previous call. */
function hasQueuedCallbacks() {
  const previous = lastProbeId;
  lastProbeId = new AsyncResource("Probe").asyncId();
  return lastProbeId !== previous + 1;
}

/**
 * Empties Node's stack of async ids. While async hooks are on, as they are for AsyncLocalStorage,
 * Node aborts if a callback leaves its id there. Only Node's handler of uncaught exceptions can
 * empty the stack, so this calls that handler while hiding its events from all listeners.
 */
function clearAsyncIds() {
  const { emit } = process;
  try {
    process.emit = /** @type {any} */ (() => true);
    Reflect.get(process, "_fatalException")(new Error("the cell was interrupted"));
  } finally {
    process.emit = emit;
  }
}

/**
 * Checks whether the interrupted code can be terminated, and if so cleans up after it. The caller
 * must terminate that code before it continues, if the verdict is "ready".
 * @param {Function} entry the function that the inspector's script has called
 * @param {Options} options
 * @returns {Verdict}
 */
function prepare(entry, options) {
  const frames = interruptedFrames(entry);
  if (!options.isOverdue) {
    // Between two microtasks there are no frames, just as when no code is running.
    if (frames.length === 0) return "unsafe";
    if (isInScheduler(frames)) return options.isDeoptimized ? "unsafe" : "needs-deoptimizing";
    if (!options.isDeoptimized && hasQueuedCallbacks()) {
      return options.isRetry ? "needs-deoptimizing" : "unsafe";
    }
  }

  // An endless chain of ticks or microtasks counts as one callback, although its id keeps changing.
  const isInTasks = frames.some((frame) => frame.getFileName() === TASK_LOOP_FILE);
  const callback = `${options.request} ${options.terminations} ${isInTasks || executionAsyncId()}`;
  if (options.hasDebugger) {
    // eslint-disable-next-line no-debugger -- the worker runs the repairs during this pause
    debugger;
    repairedCallback = callback;
    return "repaired";
  }
  const needsRepair = frames.some((frame) => repairFor(frame.getFunctionName(), options));
  if (needsRepair && callback !== repairedCallback) return "needs-debugger";
  clearAsyncIds();
  return "ready";
}

module.exports = { prepare, repairFor };
