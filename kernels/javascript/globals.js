/**
 * Stores the top-level names that cells declare, so that later cells see them. cell.js declares and
 * assigns the names through this module.
 *
 * Most names are properties of the global object. A name that a built-in global has, such as `URL`
 * or `process`, is stored in `builtIns` instead, because Node and libraries still need the built-in.
 * Such a name is called a shadow. references.js makes cells read these names from `builtIns`.
 */
"use strict";

const vm = require("node:vm");

const { Object, Reflect, TypeError } = globalThis;
const global = /** @type {Record<string, unknown>} */ (globalThis);

/** The names whose latest declaration was a `const` or an import. @type {Set<string>} */
const constants = new Set();

/**
 * The built-in globals as cells see them. The shadows are this object's own properties. Its
 * prototype has an accessor for each built-in, which reads and writes the global object.
 * @type {Record<string, unknown>}
 */
const builtIns = {};

/** The names of the built-in globals. @type {Set<string>} */
const builtInNames = new Set();

/** @param {string} name */
const isBuiltIn = (name) => builtInNames.has(name);

/** @param {string} name */
const isShadowed = (name) => Object.hasOwn(builtIns, name);

/**
 * Returns the object through which cells reach a top-level name.
 * @param {string} name
 */
const ownerOf = (name) => (isBuiltIn(name) ? builtIns : global);

/**
 * A view of the top-level names that throws on an assignment to a constant. Rewritten code assigns
 * through it to names that were constants at the time of rewriting, since a later cell may declare
 * them again as variables.
 */
const guarded = new Proxy(Object.create(null), {
  get: (_, /** @type {string} */ name) => ownerOf(name)[name],
  set(_, /** @type {string} */ name, value) {
    if (constants.has(name)) throw new TypeError("Assignment to constant variable.");
    return Reflect.set(ownerOf(name), name, value);
  },
});

/**
 * Makes a top-level name a plain writable property, keeping its value.
 * @param {string} name
 * @param {{configurable?: boolean}} [options] `remove` needs a configurable property
 */
function declare(name, options) {
  const owner = ownerOf(name);
  Reflect.defineProperty(owner, name, {
    value: owner[name],
    writable: true,
    enumerable: true,
    ...options,
  });
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function assign(name, value) {
  ownerOf(name)[name] = value;
}

/** @param {string} name */
const isDeclared = (name) => Object.hasOwn(ownerOf(name), name);

/**
 * Undoes `declare`.
 * @param {string} name
 */
function remove(name) {
  Reflect.deleteProperty(ownerOf(name), name);
}

/**
 * Defines a constant that all code can refer to, but that is not a property of the global object.
 * @param {string} name
 * @param {unknown} value
 */
function defineHidden(name, value) {
  global.$value = value;
  vm.runInThisContext(`const ${name} = $value`);
  delete global.$value;
}

/** Records the present globals as the built-in ones. Call this after defining the kernel's own. */
function install() {
  for (const name of Object.getOwnPropertyNames(global)) builtInNames.add(name);
  // Each accessor has source code of its own, so that V8 inlines it. A loop over `$builtIns.Math`
  // then runs as fast as a loop over `Math`.
  const accessors = [...builtInNames].map((name) => {
    const key = JSON.stringify(name);
    return `get ${key}() { return global[${key}] }, set ${key}(value) { global[${key}] = value }`;
  });
  const makePrototype = vm.compileFunction(`return {${accessors.join()}}`, ["global"], {
    filename: __filename,
  });
  Object.setPrototypeOf(builtIns, makePrototype(global));
}

module.exports = {
  assign,
  builtIns,
  constants,
  declare,
  defineHidden,
  guarded,
  install,
  isBuiltIn,
  isDeclared,
  isShadowed,
  remove,
};
