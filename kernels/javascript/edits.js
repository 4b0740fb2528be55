/**
 * Collects changes to source code and applies them together, for rewrite.js. Every offset refers to
 * the original text. Each line keeps its number, so stack traces still match the user's cell.
 */
"use strict";

class Edits {
  /** @type {{start: number, end: number, text: string}[]} */
  #list = [];

  /** @param {string} code */
  constructor(code) {
    this.code = code;
  }

  /**
   * Replaces a range by `text`, followed by as many newlines as the range contained.
   * @param {number} start
   * @param {number} end
   * @param {string} text
   */
  replace(start, end, text) {
    const newlines = this.code.slice(start, end).split("\n").length - 1;
    this.#list.push({ start, end, text: text + "\n".repeat(newlines) });
  }

  /**
   * Inserts text before and after a node. Inner nodes must be wrapped before outer ones.
   * @param {{start: number, end: number}} node
   * @param {string} before
   * @param {string} after
   */
  wrap({ start, end }, before, after) {
    this.#list.unshift({ start, end: start, text: before });
    this.#list.push({ start: end, end, text: after });
  }

  /**
   * Replaces a node by an empty statement. Returns the node's text, with the edits inside it
   * applied.
   * @param {{start: number, end: number}} node
   */
  cut({ start, end }) {
    const isInside = (/** @type {{start: number}} */ edit) =>
      edit.start > start && edit.start < end;
    const text = this.#render(this.#list.filter(isInside), start, end);
    this.#list = this.#list.filter((edit) => !isInside(edit));
    this.replace(start, end, ";");
    return text;
  }

  /** Returns the code with all edits applied. */
  toString() {
    return this.#render(this.#list, 0, this.code.length);
  }

  /**
   * Returns the code between two offsets, with the given edits applied.
   * @param {{start: number, end: number, text: string}[]} edits
   * @param {number} from
   * @param {number} to
   */
  #render(edits, from, to) {
    let text = "";
    for (const edit of edits.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
      text += this.code.slice(from, edit.start) + edit.text;
      from = edit.end;
    }
    return text + this.code.slice(from, to);
  }
}

module.exports = { Edits };
