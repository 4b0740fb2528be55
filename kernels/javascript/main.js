/**
 * The entry point of the kernel's Node half, which engine.c starts. It sets up the globals that
 * cells see, receives requests from the C half (see ipc.js), and makes sure that each request gets
 * exactly one reply.
 */
"use strict";

const process = require("node:process");

const OLDEST_NODE = 20;
if (parseInt(process.versions.node) < OLDEST_NODE) {
  console.error(
    `${process.execPath} is Node ${process.versions.node}, and cells need ${OLDEST_NODE} or later.` +
      " Put a newer one on PATH, or give it as --node.",
  );
  process.exit(1);
}

const { AsyncResource } = require("node:async_hooks");
const { setImmediate } = require("node:timers");

const [language, requestPath, mainPipePath, watchdogPipePath, stdinPath] = process.argv.slice(2);
const claimReply = require("./watchdog.js").start(watchdogPipePath, mainPipePath);
const { Cell } = require("./cell.js");
const errors = require("./errors.js");
const ipc = require("./ipc.js");
const modules = require("./modules.js");
const stdin = require("./stdin.js");
const streams = require("./streams.js");

const readRequest = ipc.openRequestFile(requestPath);

/**
 * The cell that is running, and the number of its request.
 * @type {{number: number, cell: InstanceType<typeof Cell>} | undefined}
 */
let running;

/**
 * The async context in which cells start. An interrupt replaces it, because a terminated
 * `AsyncLocalStorage.run` leaves its store there.
 */
let cellScope = new AsyncResource("Cell");

/**
 * Ends request `number` by sending `message`, unless that request has already had its reply.
 * @param {number} number
 * @param {import("./ipc.js").Message} message
 */
function reply(number, message) {
  const bytes = ipc.encode(message);
  if (!claimReply(number)) return;
  running?.cell.end();
  running = undefined;
  streams.mute(false);
  ipc.sendReply(bytes);
}

/**
 * Ends request `number` with an error, which is also published on iopub.
 * @param {number} number
 * @param {import("./errors.js").JupyterError} error
 */
function replyWithError(number, error) {
  reply(number, { publish: "error", content: error, reply: { status: "error", ...error } });
}

/**
 * Runs a cell, and replies with its result or its error.
 * @param {number} number
 * @param {import("./cell.js").Request} request
 */
async function execute(number, request) {
  const cell = new Cell(request, language === "typescript");
  running = { number, cell };
  try {
    stdin.beginCell(stdinPath, request.hasInput);
    const content = await cell.run();
    const ok = { status: "ok", payload: [], user_expressions: {} };
    // Reply one turn of the event loop later, after Node has reported the cell's unhandled
    // rejections.
    setImmediate(reply, number, { publish: content && "execute_result", content, reply: ok });
  } catch (thrown) {
    setImmediate(replyWithError, number, errors.describe(thrown));
  }
}

/**
 * Returns the content of the reply to any request other than execute_request.
 * @param {string} type
 * @param {any} content
 */
function introspect(type, content) {
  try {
    return require("./introspection.js").handleRequest(type, content);
  } catch (error) {
    return { status: "error", ...errors.describe(error) };
  }
}

/**
 * Starts the request with this number or, if the number is negative, interrupts that request.
 * @param {number} number
 */
function onNotification(number) {
  if (number < 0) {
    cellScope = new AsyncResource("Cell");
    // Defer the reply. A chain of process.nextTick callbacks may resume after this function, and
    // the watchdog stops terminating code as soon as the reply has been sent.
    setImmediate(
      replyWithError,
      -number,
      errors.withoutStack("Interrupted", "the cell was interrupted"),
    );
    return;
  }
  const { type, content } = readRequest();
  if (type === "execute_request") {
    cellScope.runInAsyncScope(execute, undefined, number, content);
  } else {
    reply(number, { reply: introspect(type, content) });
  }
}

/** The error that `exit` throws in order to unwind the code that called it. */
const exitError = new Error("process.exit was called");

/**
 * Replaces process.exit. Ends the running cell with a ProcessExit error, and keeps Node alive.
 * @param {unknown} [code]
 * @returns {never}
 */
function exit(code) {
  const status = String(code ?? process.exitCode ?? 0);
  if (running) {
    // The user's `catch` and `finally` blocks will still run, which they would not after a real
    // exit. So stop the cell's top level, and discard their output.
    running.cell.stop();
    streams.mute(true);
    setImmediate(replyWithError, running.number, errors.withoutStack("ProcessExit", status));
  } else {
    process.stderr.write(`cellrun: process.exit(${status}) was called between cells\n`);
  }
  throw exitError;
}

/**
 * Returns a listener that prints an unhandled error on stderr, with `kind` as its label.
 * @param {string} kind
 * @returns {(thrown: unknown) => void}
 */
const makeReporter = (kind) => (thrown) => {
  if (thrown === exitError) return;
  process.stderr.write(`${kind}: ${errors.describe(thrown).traceback.join("\n")}\n`);
};

stdin.install();
streams.install();
errors.install();
require("./display.js").install();
modules.install();
require("./globals.js").install();
require("./references.js").install(modules.meta);
process.argv.length = 2;
process.execArgv.length = 0;
process.exit = exit;
process.on("uncaughtException", makeReporter("Uncaught exception"));
process.on("unhandledRejection", makeReporter("Unhandled rejection"));
ipc.listen(mainPipePath, onNotification);

// The first message tells the C half that Node is ready, and supplies kernel_info_reply's members.
ipc.sendReply(
  ipc.encode({
    reply: {
      banner: `Node ${process.versions.node}, on cellrun\n`,
      help_links: [],
      language_info: {
        name: language,
        version: process.versions.node,
        mimetype: `text/${language}`,
        file_extension: language === "typescript" ? ".ts" : ".js",
      },
    },
  }),
);
