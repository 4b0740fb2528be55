/**
 * Converts thrown values into Jupyter errors for main.js, and removes the kernel's own frames from
 * stack traces.
 */
"use strict";

const { inspect, types } = require("node:util");

const { restore } = require("./references.js");

const { Error, String } = globalThis;

/**
 * The content of Jupyter's `error` message.
 * @typedef {{ename: string, evalue: string, traceback: string[]}} JupyterError
 */

/**
 * Returns a Jupyter error whose traceback is the single line `name: value`.
 * @param {string} name
 * @param {string} value
 * @returns {JupyterError}
 */
function withoutStack(name, value) {
  return { ename: name, evalue: value, traceback: [`${name}: ${value}`] };
}

/**
 * Returns the Jupyter error for any thrown value. Never throws.
 * @param {any} thrown
 * @returns {JupyterError}
 */
function describe(thrown) {
  try {
    const shown = restore(inspect(thrown));
    if (types.isNativeError(thrown) || thrown instanceof Error) {
      const traceback = shown.split("\n");
      return {
        ename: String(thrown.name),
        evalue: restore(String(thrown.message)),
        traceback,
      };
    }
    return withoutStack(typeof thrown, typeof thrown === "string" ? thrown : shown);
  } catch {
    return withoutStack(typeof thrown, "what was thrown cannot be shown");
  }
}

/**
 * Gives an error a stack that names and quotes one line of a cell, and returns the error. This is
 * for errors that the kernel finds in a cell's text, which have no frame in the cell.
 * @template {Error} E
 * @param {E} error
 * @param {{file: string, source: string, line: number}} location
 * @returns {E}
 */
function withLocation(error, { file, source, line }) {
  const text = source.split("\n")[line - 1]?.trim().slice(0, 200) ?? "";
  error.stack = `${error.name}: ${error.message}\n    at ${file}:${line}\n        ${text}`;
  return error;
}

/**
 * Returns the frames without the kernel's own, and without the frames in Node that called the
 * user's code.
 * @param {NodeJS.CallSite[]} frames
 */
function userFrames(frames) {
  const others = frames.filter((frame) => !frame.getFileName()?.startsWith(__dirname));
  const last = others.findLastIndex((frame) => {
    const file = frame.getFileName();
    return file ? !file.startsWith("node:") : frame.isEval();
  });
  return others.slice(0, last + 1);
}

/** Makes all stack traces leave out the kernel's frames and its rewriting. */
function install() {
  /** @type {typeof Error.prepareStackTrace} */
  const format =
    Error.prepareStackTrace ?? ((error, frames) => [error, ...frames].join("\n    at "));
  Error.prepareStackTrace = (error, frames) => restore(format(error, userFrames(frames)));
  Error.stackTraceLimit = 30;
}

module.exports = { describe, install, withLocation, withoutStack };
