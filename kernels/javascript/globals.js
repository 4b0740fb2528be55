/** Cells' top-level names, which live on the global object. */
"use strict";

const { Object, Reflect, TypeError } = globalThis;
const global = /** @type {Record<string, unknown>} */ (globalThis);

/** The names whose latest declaration was a `const` or an import. @type {Set<string>} */
const constants = new Set();

/** The globals, for assignments to names that were constants when the code was rewritten. */
const guarded = new Proxy(global, {
  set(_, /** @type {string} */ name, value) {
    if (constants.has(name)) throw new TypeError("Assignment to constant variable.");
    return Reflect.set(global, name, value);
  },
});

/** The language's own globals that cells have declared anew. @type {Map<string, unknown>} */
const replaced = new Map();
const builtIn = new Set(Object.getOwnPropertyNames(globalThis).filter((name) => name[0] < "a"));

/**
 * Makes it a plain property. Some of Node's own, such as `crypto`, would ignore an assignment.
 * @param {string} name
 */
function declare(name) {
  const value = global[name];
  if (builtIn.delete(name)) replaced.set(name, value);
  Reflect.defineProperty(global, name, { value, writable: true, enumerable: true });
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function assign(name, value) {
  global[name] = value;
}

function swapReplaced() {
  for (const [name, value] of replaced) {
    replaced.set(name, global[name]);
    global[name] = value;
  }
}

/**
 * For our parsers, which must go on working after a cell's `class Map {}`.
 * @template T
 * @param {() => T} work
 */
function withBuiltIns(work) {
  swapReplaced();
  try {
    return work();
  } finally {
    swapReplaced();
  }
}

module.exports = { assign, constants, declare, guarded, withBuiltIns };
