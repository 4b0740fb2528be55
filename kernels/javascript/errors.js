/** From what was thrown to a Jupyter error, with stacks that hold only the user's side. */
"use strict";

const { inspect, types } = require("node:util");

const { Error, String } = globalThis;

/** @typedef {{ename: string, evalue: string, traceback: string[]}} Failure */

/**
 * @param {string} name
 * @param {string} value
 * @returns {Failure}
 */
function plain(name, value) {
  return { ename: name, evalue: value, traceback: [`${name}: ${value}`] };
}

/**
 * V8 quotes the rewritten code in its messages. This is what it says of the user's own.
 * @param {string} text
 */
function asWritten(text) {
  return text
    .replaceAll("$cell.take(...)", "(intermediate value)")
    .replaceAll("globalThis[Symbol.for(...)].meta", "import.meta");
}

/**
 * @param {any} thrown
 * @returns {Failure}
 */
function describe(thrown) {
  try {
    const shown = asWritten(inspect(thrown));
    if (types.isNativeError(thrown) || thrown instanceof Error) {
      const traceback = shown.split("\n");
      return { ename: String(thrown.name), evalue: asWritten(String(thrown.message)), traceback };
    }
    return plain(typeof thrown, typeof thrown === "string" ? thrown : shown);
  } catch {
    return plain(typeof thrown, "what was thrown cannot be shown");
  }
}

/**
 * For an error that we find in a cell's text, and that has no frames of its own.
 * @template {Error} E
 * @param {E} error
 * @param {{file: string, source: string, line: number}} place
 * @returns {E}
 */
function placed(error, { file, source, line }) {
  const text = source.split("\n")[line - 1]?.trim().slice(0, 200) ?? "";
  error.stack = `${error.name}: ${error.message}\n    at ${file}:${line}\n        ${text}`;
  return error;
}

/**
 * Without our own frames, and those of Node's that lead to the cell.
 * @param {NodeJS.CallSite[]} frames
 */
function usersFrames(frames) {
  const others = frames.filter((frame) => !frame.getFileName()?.startsWith(__dirname));
  const last = others.findLastIndex((frame) => {
    const file = frame.getFileName();
    return file ? !file.startsWith("node:") : frame.isEval();
  });
  return others.slice(0, last + 1);
}

function install() {
  /** @type {typeof Error.prepareStackTrace} */
  const format =
    Error.prepareStackTrace ?? ((error, frames) => [error, ...frames].join("\n    at "));
  Error.prepareStackTrace = (error, frames) => format(error, usersFrames(frames));
  Error.stackTraceLimit = 30;
}

module.exports = { describe, install, placed, plain };
