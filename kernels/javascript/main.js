/** The kernel's half in Node: takes each order from the C half, and sees that it gets one reply. */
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

const { setImmediate } = require("node:timers");

const [language, orderPath, bellPath, watchdogBellPath, inputPath] = process.argv.slice(2);
const claimReply = require("./watchdog.js").start(watchdogBellPath, bellPath);
const { Cell } = require("./cell.js");
const errors = require("./errors.js");
const link = require("./ipc.js");
const stdin = require("./stdin.js");
const streams = require("./streams.js");

const readOrder = link.openOrders(orderPath);

/** @type {{number: number, cell: InstanceType<typeof Cell>} | undefined} */
let running;

/**
 * @param {number} number
 * @param {import("./ipc.js").Message} message
 */
function reply(number, message) {
  const bytes = link.encode(message);
  if (!claimReply(number)) return;
  running?.cell.end();
  running = undefined;
  streams.mute(false);
  link.sendReply(bytes);
}

/**
 * @param {number} number
 * @param {import("./errors.js").Failure} failure
 */
function fail(number, failure) {
  reply(number, { publish: "error", content: failure, reply: { status: "error", ...failure } });
}

/**
 * @param {number} number
 * @param {import("./cell.js").Request} request
 */
async function execute(number, request) {
  const cell = new Cell(request, language === "typescript");
  running = { number, cell };
  try {
    stdin.beginCell(inputPath, request.hasInput);
    const content = await cell.run();
    const ok = { status: "ok", payload: [], user_expressions: {} };
    // One turn of the loop later, this cell's unhandled rejections have been reported.
    setImmediate(reply, number, { publish: content && "execute_result", content, reply: ok });
  } catch (thrown) {
    setImmediate(fail, number, errors.describe(thrown));
  }
}

/**
 * @param {string} type
 * @param {any} content
 */
function inquire(type, content) {
  try {
    return require("./introspection.js").answer(type, content);
  } catch (error) {
    return { status: "error", ...errors.describe(error) };
  }
}

/** @param {number} number */
function onBell(number) {
  if (number < 0) {
    // Not yet: a chain of ticks may resume after this, and the watchdog quits at the reply.
    setImmediate(fail, -number, errors.plain("Interrupted", "the cell was interrupted"));
    return;
  }
  const { type, content } = readOrder();
  if (type === "execute_request") {
    execute(number, content);
  } else {
    reply(number, { reply: inquire(type, content) });
  }
}

/** What process.exit throws, to end the code that called it. */
const exiting = new Error("process.exit was called");

/**
 * @param {unknown} [code]
 * @returns {never}
 */
function exit(code) {
  const status = String(code ?? process.exitCode ?? 0);
  if (running) {
    // Handlers may catch what we throw, where a real exit would not have let them run.
    running.cell.stop();
    streams.mute(true);
    setImmediate(fail, running.number, errors.plain("ProcessExit", status));
  } else {
    process.stderr.write(`cellrun: process.exit(${status}) was called between cells\n`);
  }
  throw exiting;
}

/**
 * @param {string} kind
 * @returns {(thrown: unknown) => void}
 */
const reportAs = (kind) => (thrown) => {
  if (thrown === exiting) return;
  process.stderr.write(`${kind}: ${errors.describe(thrown).traceback.join("\n")}\n`);
};

stdin.install();
streams.install();
errors.install();
require("./display.js").install();
require("./modules.js").install();
process.argv.length = 2;
process.execArgv.length = 0;
process.exit = exit;
process.on("uncaughtException", reportAs("Uncaught exception"));
process.on("unhandledRejection", reportAs("Unhandled rejection"));
link.listen(bellPath, onBell);

link.sendReply(
  link.encode({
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
