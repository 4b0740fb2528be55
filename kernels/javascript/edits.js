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
    this.#list.push({ start, end, text: text + this.#newlinesIn(start, end) });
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
   * Applies all edits, and moves some statements out of the code. Returns the text of each of those
   * statements, and the rest of the code, which has empty statements in their places.
   * @param {{start: number, end: number}[]} statements in the order of the code
   * @returns {{moved: string[], rest: string}}
   */
  apply(statements) {
    const sorted = this.#list.toSorted((a, b) => a.start - b.start || a.end - b.end);
    let next = 0;
    const takeEditsBefore = (/** @type {number} */ offset) => {
      const first = next;
      while (next < sorted.length && sorted[next].start < offset) next++;
      return sorted.slice(first, next);
    };
    const moved = [];
    let rest = "";
    let from = 0;
    for (const { start, end } of statements) {
      // An insertion at the statement's very start belongs to the statement before it.
      rest += this.#render(takeEditsBefore(start + 1), from, start);
      rest += ";" + this.#newlinesIn(start, end);
      moved.push(this.#render(takeEditsBefore(end), start, end));
      from = end;
    }
    return { moved, rest: rest + this.#render(sorted.slice(next), from, this.code.length) };
  }

  /**
   * @param {number} start
   * @param {number} end
   */
  #newlinesIn(start, end) {
    return "\n".repeat(this.code.slice(start, end).split("\n").length - 1);
  }

  /**
   * Returns the code between two offsets, with the given sorted edits applied.
   * @param {{start: number, end: number, text: string}[]} edits
   * @param {number} from
   * @param {number} to
   */
  #render(edits, from, to) {
    let text = "";
    for (const edit of edits) {
      text += this.code.slice(from, edit.start) + edit.text;
      from = edit.end;
    }
    return text + this.code.slice(from, to);
  }
}

module.exports = { Edits };
