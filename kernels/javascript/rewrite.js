/**
 * Rewrites a parsed cell, for cell.js, so that its top-level declarations become assignments to
 * globals. The names then outlive the cell, can be declared again, and are shared by the functions
 * of all cells. The rewritten code also stops after an interrupt (see InterruptGuard in cell.js).
 * Every line keeps its number.
 */
"use strict";

const walk = require("acorn-walk");

const { Edits } = require("./edits.js");
const { References, referenceTo } = require("./references.js");
const { declaresTopLevelNames, isInFunction, targetsOf } = require("./scopes.js");

/**
 * @typedef {import("acorn").AnyNode} Node
 * @typedef {{imported: string, local: string, isUsed: boolean}} Binding
 * @typedef {{specifier: string, attributes: object, bindings: Binding[], start: number}} Import
 *
 * @typedef {object} Plan The parts of a rewritten cell.
 * @property {Map<string, boolean>} names the names that the cell declares; true for a constant
 * @property {Import[]} imports the static imports, which are loaded before the body runs
 * @property {{text: string, start: number}[]} functions function declarations, to be run first
 * @property {string} body the remaining code, as the body of an async function that takes `$cell`
 *   and returns the value of the cell's last expression
 */

/** @param {any} node an identifier or a string literal */
const nameOf = (node) => node.name ?? node.value;

/**
 * Returns the name that an import specifier takes from its module, or `*` for the whole namespace.
 * @param {any} specifier
 */
function importedName({ type, imported }) {
  if (imported) return nameOf(imported);
  return type === "ImportDefaultSpecifier" ? "default" : "*";
}

/** Collects the edits and the Plan for one cell. */
class Rewriter {
  /** @type {Plan} */
  plan = { names: new Map(), imports: [], functions: [], body: "" };
  references = new References();
  /**
   * The top-level function declarations.
   * @type {import("acorn").FunctionDeclaration[]}
   */
  functions = [];
  /**
   * The names that any expression refers to.
   * @type {Set<string>}
   */
  usedNames = new Set();

  /** @param {string} code */
  constructor(code) {
    this.edits = new Edits(code);
  }

  /**
   * Records a node's names and rewrites the node. Is called for each node after its children.
   * @param {Node} node
   * @param {Node[]} path the nodes from the program down to `node`
   */
  visit(node, path) {
    this.references.visit(node, path);
    switch (node.type) {
      case "Identifier":
        this.usedNames.add(node.name);
        break;
      case "MetaProperty":
        if (node.meta.name === "import") this.edits.replace(node.start, node.end, "$cellrun.meta");
        break;
      case "VariableDeclaration":
        if (declaresTopLevelNames(path)) this.convertToAssignment(node, path[path.length - 2]);
        break;
      case "CatchClause":
        if (node.param?.type === "Identifier") {
          const { start } = node.body;
          this.edits.replace(start, start + 1, `{$cellrun.restoreMessage(${node.param.name});`);
        }
        // A rejected `await` skips the check that follows it, so the handler needs its own.
        if (!isInFunction(path)) this.addInterruptCheck(node.body);
        break;
      case "ClassDeclaration":
      case "FunctionDeclaration":
        if (node.id && declaresTopLevelNames(path)) this.plan.names.set(node.id.name, false);
        break;
      case "AwaitExpression":
        if (!isInFunction(path)) {
          this.edits.wrap(node, "$cell.take($cell.keep(", ") && await $cell.never)");
        }
        break;
      case "ForOfStatement":
        if (node.await && !isInFunction(path)) this.addInterruptCheck(node.body);
        break;
    }
  }

  /**
   * Keeps a statement from running once the cell has been interrupted.
   * @param {Node} body
   */
  addInterruptCheck(body) {
    this.edits.wrap(body, "{ if ($cell.isShut) await $cell.never; ", " }");
  }

  /**
   * Turns a declaration into assignments: `let a, {b} = c` becomes `void (a = void 0, {b} = c);`.
   * @param {import("acorn").VariableDeclaration} node
   * @param {Node} parent
   */
  convertToAssignment(node, parent) {
    const { declarations, kind, start, end } = node;
    for (const { id, init } of declarations) {
      for (const { name } of targetsOf(id)) this.plan.names.set(name, kind === "const");
      if (!init && kind === "let") this.edits.wrap(id, "", " = void 0");
      if (init && id.type === "Identifier") this.keepFunctionName(id.name, init);
    }
    const isLoopTarget = "left" in parent && parent.left === node;
    this.edits.replace(start, start + kind.length, isLoopTarget ? "" : "void (");
    if (isLoopTarget) return;
    const isLoopStart = parent.type === "ForStatement" && parent.init === node;
    this.edits.replace(declarations[declarations.length - 1].end, end, isLoopStart ? ")" : ");");
  }

  /**
   * Lets an anonymous function or class take the name of the variable that it initializes. An
   * assignment to a property, such as `$builtIns.process`, would leave it without a name.
   * @param {string} name
   * @param {Node} value
   */
  keepFunctionName(name, value) {
    const isNameable = value.type.includes("Function") || value.type === "ClassExpression";
    if (isNameable && referenceTo(name) !== name) this.edits.wrap(value, `{${name}:`, `}.${name}`);
  }

  /**
   * Rewrites one top-level statement. Moves a function declaration or an import into the plan,
   * turns a class declaration into an assignment, and removes `export`.
   * @param {Node} node
   */
  hoist(node) {
    if (node.type === "FunctionDeclaration" && node.id) {
      this.functions.push(node);
    } else if (node.type === "ClassDeclaration" && node.id) {
      this.edits.wrap(node, `void (${referenceTo(node.id.name)} = `, ");");
    } else if ("declaration" in node && node.declaration) {
      const { declaration } = node;
      const isNamed =
        declaration.type.endsWith("Declaration") && "id" in declaration && declaration.id;
      const isValue = node.type === "ExportDefaultDeclaration" && !isNamed;
      this.edits.replace(node.start, declaration.start, ";");
      if (isValue) this.edits.wrap(declaration, "void (", ");");
      else this.hoist(declaration);
    } else if (node.type === "ImportDeclaration" || node.type.startsWith("Export")) {
      this.edits.replace(node.start, node.end, ";");
      if ("source" in node && node.source) this.addImport(node);
    }
  }

  /**
   * Adds an `import` or `export ... from` declaration to the plan.
   * @param {any} node
   */
  addImport(node) {
    /** @type {any[]} */
    const specifiers = node.type === "ImportDeclaration" ? node.specifiers : [];
    const bindings = specifiers.map((specifier) => ({
      imported: importedName(specifier),
      local: specifier.local.name,
      isUsed: this.usedNames.has(specifier.local.name),
    }));
    for (const { local } of bindings) this.plan.names.set(local, true);
    const pairs = node.attributes.map((/** @type {any} */ { key, value }) => [
      nameOf(key),
      value.value,
    ]);
    this.plan.imports.push({
      specifier: node.source.value,
      attributes: Object.fromEntries(pairs),
      bindings,
      start: node.start,
    });
  }

  /** Applies the edits, and returns the finished plan. */
  finish() {
    const { moved, rest } = this.edits.apply(this.functions);
    const functions = this.functions.map(({ id: { name }, start }, index) => {
      // A declaration would replace the global, so a built-in's name gets an assignment instead.
      const target = referenceTo(name);
      return { text: target === name ? moved[index] : `${target} = ${moved[index]}`, start };
    });
    return { ...this.plan, functions, body: rest };
  }
}

/**
 * Returns the plan for running a parsed cell.
 * @param {import("./parse.js").Parsed} parsed
 * @returns {Plan}
 */
function rewrite({ code, tree }) {
  const rewriter = new Rewriter(code);
  walk.fullAncestor(tree, (node, _, path) => rewriter.visit(node, path));
  for (const node of tree.body) rewriter.hoist(node);
  rewriter.references.rewrite(rewriter.edits, rewriter.plan.names);

  const last = tree.body.findLast((node) => node.type !== "EmptyStatement");
  if (last?.type === "ExpressionStatement") rewriter.edits.wrap(last.expression, "return ", "");
  return rewriter.finish();
}

module.exports = { rewrite };
