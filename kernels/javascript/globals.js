/**
 * Manages the top-level names that cells declare, which are properties of the global object so that
 * later cells see them. cell.js declares and assigns the names through this module.
 */
"use strict";

const { Object, Reflect, TypeError } = globalThis;
const global = /** @type {Record<string, unknown>} */ (globalThis);

/** The names whose latest declaration was a `const` or an import. @type {Set<string>} */
const constants = new Set();

/**
 * A view of the global object that throws on an assignment to a constant. Rewritten code assigns
 * through it to names that were constants at the time of rewriting, since a later cell may declare
 * them again as variables.
 */
const guarded = new Proxy(global, {
  set(_, /** @type {string} */ name, value) {
    if (constants.has(name)) throw new TypeError("Assignment to constant variable.");
    return Reflect.set(global, name, value);
  },
});

/**
 * The original values of the built-in globals, such as Map, that cells have redeclared.
 * @type {Map<string, unknown>}
 */
const shadowedBuiltIns = new Map();
/** The built-in globals, meaning the capitalized ones, that no cell has redeclared yet. */
const intactBuiltIns = new Set(
  Object.getOwnPropertyNames(globalThis).filter((name) => name[0] < "a"),
);

/**
 * Makes a global name a plain writable property, keeping its value. Some of Node's globals, such as
 * `crypto`, would otherwise ignore an assignment.
 * @param {string} name
 */
function declare(name) {
  const value = global[name];
  if (intactBuiltIns.delete(name)) shadowedBuiltIns.set(name, value);
  Reflect.defineProperty(global, name, { value, writable: true, enumerable: true });
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function assign(name, value) {
  global[name] = value;
}

/** Exchanges each redeclared built-in with the value that is saved for it. */
function swapShadowedBuiltIns() {
  for (const [name, value] of shadowedBuiltIns) {
    shadowedBuiltIns.set(name, global[name]);
    global[name] = value;
  }
}

/**
 * Calls `work` with the original built-in globals in place, and returns its result. The parsers
 * need this to keep working after a cell has run, say, `class Map {}`.
 * @template T
 * @param {() => T} work
 */
function withBuiltIns(work) {
  swapShadowedBuiltIns();
  try {
    return work();
  } finally {
    swapShadowedBuiltIns();
  }
}

module.exports = { assign, constants, declare, guarded, withBuiltIns };
