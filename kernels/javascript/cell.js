/** One cell: its variables, its declarations, and its value. */
"use strict";

const process = require("node:process");
const vm = require("node:vm");

const { show } = require("./display.js");
const { placed } = require("./errors.js");
const globals = require("./globals.js");
const modules = require("./modules.js");
const { parse } = require("./parse.js");
const { rewrite } = require("./rewrite.js");

const { Object, SyntaxError } = globalThis;
const NEVER = { then() {} };

/** @typedef {{code: string, count: number, silent: boolean, hasInput: boolean, keepVariables: boolean, variables: Record<string, string>}} Request */

Object.defineProperty(globalThis, Symbol.for("cellrun"), {
  value: {
    meta: modules.meta,
    guarded: globals.guarded,
  },
});

/**
 * What rewritten code calls around each top-level `await`, so that a cell that was interrupted
 * while it waited does not go on later.
 */
class Gate {
  isShut = false;
  never = NEVER;
  /** @type {unknown} */
  #value;

  /** @param {unknown} value */
  keep(value) {
    this.#value = value;
    return this.isShut;
  }

  take() {
    return this.#value;
  }
}

class Cell {
  #gate = new Gate();
  /** @type {[string, string | undefined][]} */
  #earlierVariables = [];

  /**
   * @param {Request} request
   * @param {boolean} isTypeScript
   */
  constructor(request, isTypeScript) {
    this.request = request;
    this.isTypeScript = isTypeScript;
    this.file = `cell-${request.count}`;
  }

  /** @returns {Promise<object | undefined>} the content of its execute_result */
  async run() {
    const { variables, keepVariables, silent, count } = this.request;
    this.#earlierVariables = Object.keys(keepVariables ? {} : variables).map((name) => [
      name,
      process.env[name],
    ]);
    Object.assign(process.env, variables);

    const { parsed, plan } = globals.withBuiltIns(() => this.#translate());
    const first = parsed.tree.body[0];
    const mode =
      first && "directive" in first && first.directive === "use strict" ? '"use strict";' : "";
    const body = this.#compile(`(async ($cell) => {${plan.body}\n})`, 1);
    const lineOf = lineCounter(parsed.code);
    const functions = plan.functions.map(({ text, start }) =>
      this.#compile(mode + text, lineOf(start)),
    );

    const imported = plan.imports.length > 0 ? await this.#import(plan.imports, parsed) : [];
    if (this.#gate.isShut) return undefined;
    for (const [name, isConstant] of plan.names) {
      globals.declare(name);
      globals.constants[isConstant ? "add" : "delete"](name);
      if (parsed.enums.includes(name)) globals.assign(name, undefined); // or it keeps old members
    }
    for (const [name, value] of imported) globals.assign(name, value);
    for (const script of functions) script.runInThisContext();

    const value = await body.runInThisContext()(this.#gate);
    return value === undefined || silent ? undefined : { ...show(value), execution_count: count };
  }

  /** Its top level goes no further than the next `await` or `catch`. */
  stop() {
    this.#gate.isShut = true;
  }

  /** However it ended. */
  end() {
    this.stop();
    for (const [name, value] of this.#earlierVariables) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  }

  #translate() {
    try {
      const parsed = parse(this.request.code);
      return { parsed, plan: rewrite(parsed, globals.constants) };
    } catch (/** @type {any} */ error) {
      if (!error.loc) throw error;
      const message = error.message.replace(/ \(\d+:\d+\)$/, "");
      throw this.#placed(new SyntaxError(message), error.loc.line);
    }
  }

  /**
   * @param {Error} error
   * @param {number} line
   */
  #placed(error, line) {
    return placed(error, { file: this.file, source: this.request.code, line });
  }

  /**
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
      // Syntax that is too new for this Node. Its stack starts with FILE:LINE.
      throw this.#placed(error, parseInt(error.stack.slice(this.file.length + 1)) || line);
    }
  }

  /**
   * @param {import("./rewrite.js").Import[]} imports
   * @param {import("./parse.js").Parsed} parsed
   */
  async #import(imports, { code, hadTypes }) {
    /** @type {[string, unknown][]} */
    const values = [];
    const lineOf = lineCounter(code);
    for (const { specifier, attributes, bindings, start } of imports) {
      const namespace = await modules.load(specifier, attributes).catch((error) => {
        throw error?.code?.startsWith?.("ERR_") ? this.#placed(error, lineOf(start)) : error;
      });
      for (const { imported, local, isUsed } of bindings) {
        const found = modules.findExport(namespace, imported);
        const mayBeType = !isUsed && (hadTypes || this.isTypeScript);
        if (found) values.push([local, found.value]);
        if (found || mayBeType) continue;
        const message = `The requested module '${specifier}' does not provide an export named '${imported}'`;
        throw this.#placed(new SyntaxError(message), lineOf(start));
      }
    }
    return values;
  }
}

/**
 * @param {string} code
 * @returns {(offset: number) => number} Takes offsets in rising order.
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
