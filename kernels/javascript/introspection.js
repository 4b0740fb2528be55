/** Completion and inspection of dotted names. They call none of the user's getters. */
"use strict";

const { inspect, types } = require("node:util");

const { withBuiltIns } = require("./globals.js");
const { parse } = require("./parse.js");

const NAME_PART = /[\p{ID_Continue}$.]/u;

/**
 * @param {unknown} value
 * @returns {object[]} It and its prototypes.
 */
function chainOf(value) {
  if (value == null || types.isProxy(value)) return [];
  return [Object(value), ...chainOf(Object.getPrototypeOf(value))];
}

/**
 * @param {string[]} names
 * @returns {unknown}
 */
function lookUp(names) {
  return names.reduce((/** @type {any} */ value, name) => {
    const holder = chainOf(value).find((object) => Object.hasOwn(object, name));
    if (holder === globalThis) return value[name]; // Node's own globals are getters
    return holder && Object.getOwnPropertyDescriptor(holder, name)?.value;
  }, globalThis);
}

/**
 * Jupyter counts in code points.
 * @param {string} code
 * @param {number} cursor
 */
function wordAround(code, cursor) {
  const characters = [...code];
  const start = characters.slice(0, cursor).findLastIndex((one) => !NAME_PART.test(one)) + 1;
  const end = characters.findIndex(
    (one, at) => at >= cursor && (one === "." || !NAME_PART.test(one)),
  );
  return {
    before: characters.slice(start, cursor).join(""),
    after: characters.slice(cursor, end < 0 ? undefined : end).join(""),
  };
}

/** @type {Record<string, (content: {code: string, cursor_pos: number}) => object>} */
const HANDLERS = {
  complete_request({ code, cursor_pos: cursor }) {
    const names = wordAround(code, cursor).before.split(".");
    const stem = names.pop() ?? "";
    const members = chainOf(lookUp(names)).flatMap((object) => Object.getOwnPropertyNames(object));
    const matches = [...new Set(members)]
      .filter((name) => name.startsWith(stem) && isNaN(+name))
      .sort();
    return { matches, cursor_start: cursor - [...stem].length, cursor_end: cursor, metadata: {} };
  },

  inspect_request({ code, cursor_pos: cursor }) {
    const { before, after } = wordAround(code, cursor);
    const value = lookUp((before + after).split("."));
    const text =
      typeof value === "function" ? Function.prototype.toString.call(value) : inspect(value);
    const found = value !== undefined;
    return { found, data: found ? { "text/plain": text } : {}, metadata: {} };
  },

  is_complete_request({ code }) {
    try {
      parse(code);
      return { status: "complete" };
    } catch (/** @type {any} */ error) {
      const isOpen = error.pos >= code.trimEnd().length || error.message.startsWith("Unterminated");
      return isOpen ? { status: "incomplete", indent: "" } : { status: "invalid" };
    }
  },
};

/**
 * @param {string} type
 * @param {any} content
 * @returns {object} The reply; an empty one leaves it to the C half.
 */
function answer(type, content) {
  return type in HANDLERS ? { status: "ok", ...withBuiltIns(() => HANDLERS[type](content)) } : {};
}

module.exports = { answer };
