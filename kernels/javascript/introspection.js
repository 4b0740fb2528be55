/**
 * Answers Jupyter's complete, inspect and is_complete requests for main.js. Completion and
 * inspection work on dotted names such as `a.b.c`, and never call the user's getters.
 */
"use strict";

const { inspect, types } = require("node:util");

const globals = require("./globals.js");
const { parse } = require("./parse.js");

const NAME_PART = /[\p{ID_Continue}$.]/u;

/**
 * Returns the value, as an object, followed by its prototypes. Stops at a proxy.
 * @param {unknown} value
 * @returns {object[]}
 */
function prototypeChain(value) {
  if (value == null || types.isProxy(value)) return [];
  return [Object(value), ...prototypeChain(Object.getPrototypeOf(value))];
}

/**
 * Returns the value of a dotted name, given as its parts, or undefined if there is none.
 * @param {string[]} names
 * @returns {unknown}
 */
function lookUp(names) {
  const root = globals.isShadowed(names[0]) ? globals.builtIns : globalThis;
  return names.reduce((/** @type {any} */ value, name) => {
    const owner = prototypeChain(value).find((object) => Object.hasOwn(object, name));
    if (owner === globalThis) return value[name]; // Node's own globals are getters
    return owner && Object.getOwnPropertyDescriptor(owner, name)?.value;
  }, root);
}

/**
 * Returns the dotted name before the cursor, and the rest of its last part after the cursor.
 * Jupyter counts `cursor` in code points, not in UTF-16 units.
 * @param {string} code
 * @param {number} cursor
 */
function wordAround(code, cursor) {
  const characters = [...code];
  const start =
    characters.slice(0, cursor).findLastIndex((character) => !NAME_PART.test(character)) + 1;
  const end = characters.findIndex(
    (character, index) => index >= cursor && (character === "." || !NAME_PART.test(character)),
  );
  return {
    before: characters.slice(start, cursor).join(""),
    after: characters.slice(cursor, end < 0 ? undefined : end).join(""),
  };
}

/**
 * Returns a function's source, or the `help` that tools.js gives to a tool's function.
 * @param {Function} value
 */
function describeFunction(value) {
  const help = Object.getOwnPropertyDescriptor(value, "help")?.value;
  return typeof help === "string" ? help : Function.prototype.toString.call(value);
}

/**
 * The handler for each request type. Each returns members of its reply's content.
 * @type {Record<string, (content: {code: string, cursor_pos: number}) => object>}
 */
const HANDLERS = {
  complete_request({ code, cursor_pos: cursor }) {
    const names = wordAround(code, cursor).before.split(".");
    const prefix = names.pop() ?? "";
    const members = prototypeChain(lookUp(names)).flatMap((object) =>
      Object.getOwnPropertyNames(object),
    );
    const matches = [...new Set(members)]
      .filter((name) => name.startsWith(prefix) && isNaN(+name))
      .sort();
    return { matches, cursor_start: cursor - [...prefix].length, cursor_end: cursor, metadata: {} };
  },

  inspect_request({ code, cursor_pos: cursor }) {
    const { before, after } = wordAround(code, cursor);
    const value = lookUp((before + after).split("."));
    const text = typeof value === "function" ? describeFunction(value) : inspect(value);
    const found = value !== undefined;
    return { found, data: found ? { "text/plain": text } : {}, metadata: {} };
  },

  is_complete_request({ code }) {
    try {
      parse(code);
      return { status: "complete" };
    } catch (/** @type {any} */ error) {
      const isIncomplete =
        error.pos >= code.trimEnd().length || error.message.startsWith("Unterminated");
      return isIncomplete ? { status: "incomplete", indent: "" } : { status: "invalid" };
    }
  },
};

/**
 * Returns the content of the reply to a request. For a type that has no handler, returns an empty
 * object, which makes the C runtime send its default reply.
 * @param {string} type
 * @param {any} content
 * @returns {object}
 */
function handleRequest(type, content) {
  if (!(type in HANDLERS)) return {};
  return { status: "ok", ...HANDLERS[type](content) };
}

module.exports = { handleRequest };
