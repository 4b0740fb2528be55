/**
 * Sets and restores the environment variables that come with a request, for cell.js.
 *
 * Each assignment to process.env searches the C library's whole environment, so setting many
 * variables takes quadratic time. Most of a large set therefore goes only into a copy, which stands
 * in for process.env. Cells and their child processes see those variables, but worker threads and
 * native addons do not.
 */
"use strict";

const { syncBuiltinESMExports } = require("node:module");
const process = require("node:process");

const { Object, Proxy, Reflect, Set } = globalThis;

/** How many variables of one set reach the C library, besides those that it needs. */
const MAX_NATIVE_COUNT = 1000;
/** The variables that Node's native code reads. */
const NATIVE_NAME = /^(TZ|HOME|PATH|TMPDIR|TMP|TEMP|LANG|(LC|NODE|UV|SSL|OPENSSL)_.*)$/;

/** @typedef {[name: string, value: string | undefined][]} Changes */

const nativeEnv = process.env;
/** @type {NodeJS.ProcessEnv | undefined} All the variables, while some are not in `nativeEnv`. */
let copy;
/** @type {Set<string>} The names that were put only into `copy`. */
const copiedNames = new Set();

/** Makes process.env a copy, which passes the cells' own changes on to the C library. */
function installCopy() {
  const variables = { ...process.env };
  process.env = new Proxy(variables, {
    set(target, name, value) {
      return Reflect.set(nativeEnv, name, value) && Reflect.set(target, name, `${value}`);
    },
    deleteProperty(target, name) {
      return Reflect.deleteProperty(nativeEnv, name) && Reflect.deleteProperty(target, name);
    },
  });
  syncBuiltinESMExports();
  return variables;
}

/**
 * Sets each variable, or unsets it if its value is undefined.
 * @param {Changes} changes
 */
function update(changes) {
  for (let index = 0; index < changes.length; index++) {
    const [name, value] = changes[index];
    if (value === undefined) {
      delete process.env[name];
      copiedNames.delete(name);
    } else if (index < MAX_NATIVE_COUNT || NATIVE_NAME.test(name) || name in nativeEnv) {
      process.env[name] = value;
    } else {
      copy ??= installCopy();
      copy[name] = value;
      copiedNames.add(name);
    }
  }
  if (copy !== undefined && copiedNames.size === 0) {
    copy = undefined;
    process.env = nativeEnv;
    syncBuiltinESMExports();
  }
}

/**
 * Returns the changes that give these variables their present values again.
 * @param {Record<string, string>} variables
 * @returns {Changes}
 */
function save(variables) {
  return Object.keys(variables).map((name) => [name, process.env[name]]);
}

module.exports = { save, update };
