/**
 * Runs one cell for main.js. It sets the cell's environment variables, parses and rewrites the code
 * (parse.js, rewrite.js), loads the imports, declares the top-level names (globals.js), and
 * evaluates the rest.
 */
"use strict";

const vm = require("node:vm");

const { formatValue } = require("./display.js");
const environment = require("./environment.js");
const { withLocation } = require("./errors.js");
const globals = require("./globals.js");
const modules = require("./modules.js");
const { parse } = require("./parse.js");
const { rewrite } = require("./rewrite.js");

const { Object, SyntaxError } = globalThis;
/** A thenable that never settles, so code that awaits it never continues. */
const NEVER_SETTLES = { then() {} };

/**
 * Is loaded for the first cell that has tools or globals.
 * @type {typeof import("./tools.js") | undefined}
 */
let tools;

/**
 * The content of an execute request, as engine.c writes it.
 * @typedef {object} Request
 * @property {string} code
 * @property {number} count the execution count
 * @property {boolean} silent whether to leave out the cell's result
 * @property {boolean} hasInput whether the kernel's descriptor 0 holds stdin text for this cell
 * @property {Record<string, string>} variables environment variables to set during the cell
 * @property {boolean} keepVariables whether those variables stay set after the cell
 * @property {string} [globals] the JSON text of values to assign before the cell runs
 * @property {import("./tools.js").Metadata} [tools]
 */

/**
 * Keeps a cell that was interrupted during a top-level `await` from continuing later. Rewritten
 * code knows this object as `$cell`, and has each such `await x` in this form:
 *
 *     $cell.take($cell.keep(await x) && await $cell.never)
 */
class InterruptGuard {
  /** Whether the cell has been stopped. */
  isShut = false;
  never = NEVER_SETTLES;
  /** @type {unknown} */
  #value;

  /**
   * Stores the result of an `await`. Returns true if the cell must not continue.
   * @param {unknown} value
   */
  keep(value) {
    this.#value = value;
    return this.isShut;
  }

  /** Returns the result that `keep` stored. */
  take() {
    return this.#value;
  }
}

/** One execution of a cell. main.js calls `run`, and then `end` when it sends the reply. */
class Cell {
  #guard = new InterruptGuard();
  /**
   * The previous values of the environment variables that were set for this cell.
   * @type {[string, string | undefined][]}
   */
  #savedVariables = [];

  /**
   * @param {Request} request
   * @param {boolean} isTypeScript
   */
  constructor(request, isTypeScript) {
    this.request = request;
    this.isTypeScript = isTypeScript;
    this.file = `cell-${request.count}`;
  }

  /**
   * Runs the cell. Resolves to the content of its execute_result, or to undefined if there is no
   * result to show. Rejects with whatever the cell throws.
   * @returns {Promise<object | undefined>}
   */
  async run() {
    const { silent, count } = this.request;
    this.#setVariables();
    if (this.request.globals || this.request.tools) tools ??= require("./tools.js");
    tools?.beginCell(this.request.globals, this.request.tools);

    const { parsed, plan } = this.#translate();
    const strictPrefix = isStrict(parsed) ? '"use strict";' : "";
    const body = this.#compile(`(async ($cell) => {${strictPrefix}${plan.body}\n})`, 1);
    const lineOf = lineCounter(parsed.code);
    const functions = plan.functions.map(({ text, start }) =>
      this.#compile(strictPrefix + text, lineOf(start)),
    );

    const imported = plan.imports.length > 0 ? await this.#import(plan.imports, parsed) : [];
    if (this.#guard.isShut) return undefined;
    for (const [name, isConstant] of plan.names) {
      globals.declare(name);
      if (isConstant) globals.constants.add(name);
      else globals.constants.delete(name);
      // A TypeScript enum would otherwise merge with the members of an earlier cell's enum.
      if (parsed.enums.includes(name)) globals.assign(name, undefined);
    }
    for (const [name, value] of imported) globals.assign(name, value);
    for (const script of functions) script.runInThisContext();

    const value = await body.runInThisContext()(this.#guard);
    if (value === undefined || silent) return undefined;
    return { ...formatValue(value), execution_count: count };
  }

  /** Stops the cell's top-level code at its next `await` or `catch`. */
  stop() {
    this.#guard.isShut = true;
  }

  /** Stops the cell and restores the environment variables. Call this however the cell ended. */
  end() {
    this.stop();
    tools?.endCell();
    environment.update(this.#savedVariables);
  }

  #setVariables() {
    const { variables, keepVariables } = this.request;
    if (!keepVariables) this.#savedVariables = environment.save(variables);
    environment.update(Object.entries(variables));
    if (keepVariables && variables.NODE_EXTRA_CA_CERTS) {
      require("./trust.js").addExtraCertificates(variables.NODE_EXTRA_CA_CERTS);
    }
  }

  /** Parses and rewrites the code. Throws a SyntaxError that points at the cell's own line. */
  #translate() {
    try {
      const parsed = parse(this.request.code);
      return { parsed, plan: rewrite(parsed) };
    } catch (/** @type {any} */ error) {
      if (!error.loc) throw error;
      const message = error.message.replace(/ \(\d+:\d+\)$/, "");
      throw this.#withLocation(new SyntaxError(message), error.loc.line);
    }
  }

  /**
   * Returns the error, with a stack that points at a line of this cell.
   * @param {Error} error
   * @param {number} line
   */
  #withLocation(error, line) {
    return withLocation(error, { file: this.file, source: this.request.code, line });
  }

  /**
   * Compiles a part of the cell, whose first line is line `line` of the cell.
   * @param {string} text
   * @param {number} line
   */
  #compile(text, line) {
    try {
      return new vm.Script(text, {
        filename: this.file,
        lineOffset: line - 1,
        importModuleDynamically: (specifier, _, attributes) => modules.load(specifier, attributes),
      });
    } catch (/** @type {any} */ error) {
      // acorn accepted syntax that is too new for this Node. The error's stack starts with
      // FILE:LINE.
      throw this.#withLocation(error, parseInt(error.stack.slice(this.file.length + 1)) || line);
    }
  }

  /**
   * Loads the cell's static imports, and returns their [local name, value] pairs. A missing export
   * is an error, unless the name is unused and so may be a TypeScript type.
   * @param {import("./rewrite.js").Import[]} imports
   * @param {import("./parse.js").Parsed} parsed
   */
  async #import(imports, { code, hadTypes }) {
    /** @type {[string, unknown][]} */
    const values = [];
    const lineOf = lineCounter(code);
    for (const { specifier, attributes, bindings, start } of imports) {
      const namespace = await modules.load(specifier, attributes).catch((error) => {
        throw error?.code?.startsWith?.("ERR_") ? this.#withLocation(error, lineOf(start)) : error;
      });
      for (const { imported, local, isUsed } of bindings) {
        const found = modules.findExport(namespace, imported);
        const mayBeType = !isUsed && (hadTypes || this.isTypeScript);
        if (found) values.push([local, found.value]);
        if (found || mayBeType) continue;
        const message = `The requested module '${specifier}' does not provide an export named '${imported}'`;
        throw this.#withLocation(new SyntaxError(message), lineOf(start));
      }
    }
    return values;
  }
}

/**
 * Returns true if a cell runs in strict mode, because it is a module or asks for that mode.
 * @param {import("./parse.js").Parsed} parsed
 */
function isStrict({ isModule, tree }) {
  return (
    isModule || tree.body.some((node) => "directive" in node && node.directive === "use strict")
  );
}

/**
 * Returns a function that gives the line number of an offset in `code`. That function must be
 * called with offsets in increasing order.
 * @param {string} code
 * @returns {(offset: number) => number}
 */
function lineCounter(code) {
  let line = 1;
  let counted = 0;
  return (offset) => {
    line += code.slice(counted, offset).split("\n").length - 1;
    counted = offset;
    return line;
  };
}

module.exports = { Cell };
