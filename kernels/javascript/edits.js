/** Changes to a text, by its original offsets, that leave each line where it was. */
"use strict";

class Edits {
  /** @type {{start: number, end: number, text: string}[]} */
  #list = [];

  /** @param {string} code */
  constructor(code) {
    this.code = code;
  }

  /**
   * @param {number} start
   * @param {number} end
   * @param {string} text
   */
  replace(start, end, text) {
    const breaks = this.code.slice(start, end).split("\n").length - 1;
    this.#list.push({ start, end, text: text + "\n".repeat(breaks) });
  }

  /**
   * Wrap inner nodes before outer ones.
   * @param {{start: number, end: number}} node
   * @param {string} before
   * @param {string} after
   */
  wrap({ start, end }, before, after) {
    this.#list.unshift({ start, end: start, text: before });
    this.#list.push({ start: end, end, text: after });
  }

  /**
   * Removes a node from the text, and returns it with the changes inside it.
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

  toString() {
    return this.#render(this.#list, 0, this.code.length);
  }

  /**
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
