/**
 * Turns a parsed cell into scripts whose top-level names are globals, so that they last, can be
 * declared again, and are the same for the functions of every cell. No line moves.
 */
"use strict";

const walk = require("acorn-walk");

const { Edits } = require("./edits.js");

/** What cell.js keeps on the global object for rewritten code. */
const HELPERS = 'globalThis[Symbol.for("cellrun")]';

/**
 * @typedef {import("acorn").AnyNode} Node
 * @typedef {{imported: string, local: string, isUsed: boolean}} Binding
 * @typedef {{specifier: string, attributes: object, bindings: Binding[], start: number}} Import
 *
 * @typedef {object} Plan
 * @property {Map<string, boolean>} names what the cell declares, and whether each is constant
 * @property {Import[]} imports
 * @property {{text: string, start: number}[]} functions declarations, which are hoisted
 * @property {string} body for an async function of `$cell`, which returns the last value
 */

/**
 * The identifiers that a pattern binds or assigns.
 * @param {Node | null | undefined} pattern
 * @returns {import("acorn").Identifier[]}
 */
function targetsOf(pattern) {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern];
    case "ObjectPattern":
      return pattern.properties.flatMap((part) => targetsOf("value" in part ? part.value : part));
    case "ArrayPattern":
      return pattern.elements.flatMap(targetsOf);
    case "RestElement":
      return targetsOf(pattern.argument);
    case "AssignmentPattern":
      return targetsOf(pattern.left);
    default:
      return [];
  }
}

/** @param {Node} node */
const opensScope = (node) => node.type.includes("Function") || node.type === "StaticBlock";

/** @param {any} node an identifier or a string */
const nameOf = (node) => node.name ?? node.value;

class Rewriter {
  /** @type {Plan} */
  plan = { names: new Map(), imports: [], functions: [], body: "" };
  /** Names that are declared in some inner scope. @type {Set<string>} */
  inner = new Set();
  /** @type {Set<string>} */
  used = new Set();
  /** @type {import("acorn").Identifier[]} */
  assigned = [];

  /** @param {string} code */
  constructor(code) {
    this.edits = new Edits(code);
  }

  /**
   * Called for each node after those inside it.
   * @param {Node} node
   * @param {Node[]} path from the program down to the node
   */
  visit(node, path) {
    const parent = path[path.length - 2];
    const isTop = parent?.type === "Program" || parent?.type.startsWith("Export");
    switch (node.type) {
      case "Identifier":
        return this.used.add(node.name);
      case "AssignmentExpression":
      case "UpdateExpression": {
        const target = "left" in node ? node.left : node.argument;
        return target.type === "Identifier" && this.assigned.push(target);
      }
      case "MetaProperty":
        return (
          node.meta.name === "import" && this.edits.replace(node.start, node.end, `${HELPERS}.meta`)
        );
      case "VariableDeclaration":
        return (
          node.kind === "var" ? !path.some(opensScope) : isTop && !node.kind.includes("using")
        )
          ? this.assignInstead(node, parent)
          : this.noteInner(node.declarations.map(({ id }) => id));
      case "CatchClause":
        // A rejection passes the check after its `await` by.
        if (!path.some(opensScope)) this.stopIfShut(node.body);
        return this.noteInner([node.param]);
      case "ClassDeclaration":
      case "FunctionDeclaration":
        if (isTop && node.id) this.plan.names.set(node.id.name, false);
        else this.noteInner([node.id]);
        return this.noteInner("params" in node ? node.params : []);
      case "FunctionExpression":
      case "ArrowFunctionExpression":
        return this.noteInner(node.params);
      case "AwaitExpression":
        return (
          path.some(opensScope) ||
          this.edits.wrap(node, "$cell.take($cell.keep(", ") && await $cell.never)")
        );
      case "ForOfStatement":
        return !node.await || path.some(opensScope) || this.stopIfShut(node.body);
      default:
        return undefined;
    }
  }

  /** @param {Node} body which must not run once the cell has been interrupted */
  stopIfShut(body) {
    this.edits.wrap(body, "{ if ($cell.isShut) await $cell.never; ", " }");
  }

  /** @param {(Node | null | undefined)[]} patterns */
  noteInner(patterns) {
    for (const { name } of patterns.flatMap(targetsOf)) this.inner.add(name);
  }

  /**
   * `let a, {b} = c` becomes `void (a = void 0, {b} = c);`
   * @param {import("acorn").VariableDeclaration} node
   * @param {Node} parent
   */
  assignInstead(node, parent) {
    const { declarations, kind, start, end } = node;
    for (const { id, init } of declarations) {
      for (const { name } of targetsOf(id)) this.plan.names.set(name, kind === "const");
      if (!init && kind === "let") this.edits.wrap(id, "", " = void 0");
    }
    const isLoopTarget = "left" in parent && parent.left === node;
    this.edits.replace(start, start + kind.length, isLoopTarget ? "" : "void (");
    if (isLoopTarget) return;
    const isLoopStart = parent.type === "ForStatement" && parent.init === node;
    this.edits.replace(declarations[declarations.length - 1].end, end, isLoopStart ? ")" : ");");
  }

  /** @param {Node} node a statement of the program */
  hoist(node) {
    if ((node.type === "FunctionDeclaration" || node.type === "ClassDeclaration") && node.id) {
      if (node.type === "ClassDeclaration") this.edits.wrap(node, `void (${node.id.name} = `, ");");
      else this.plan.functions.push({ text: this.edits.cut(node), start: node.start });
    } else if ("declaration" in node && node.declaration) {
      const isValue =
        node.type === "ExportDefaultDeclaration" &&
        !(
          node.declaration.type.endsWith("Declaration") &&
          "id" in node.declaration &&
          node.declaration.id
        );
      this.edits.replace(node.start, node.declaration.start, ";");
      if (isValue) this.edits.wrap(node.declaration, "void (", ");");
      else this.hoist(node.declaration);
    } else if (node.type === "ImportDeclaration" || node.type.startsWith("Export")) {
      this.edits.cut(node);
      if ("source" in node && node.source) this.addImport(node);
    }
  }

  /** @param {any} node a declaration with a `from` */
  addImport(node) {
    /** @type {any[]} */
    const specifiers = node.type === "ImportDeclaration" ? node.specifiers : [];
    const bindings = specifiers.map(({ type, imported, local }) => ({
      imported: imported ? nameOf(imported) : type === "ImportDefaultSpecifier" ? "default" : "*",
      local: local.name,
      isUsed: this.used.has(local.name),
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

  /**
   * A read-only global would ignore an assignment, and a getter would slow loops by far. So the
   * assignment is found here, unless some inner scope has a variable of that name.
   * @param {Set<string>} constants those of earlier cells
   */
  guardConstants(constants) {
    for (const { name, start, end } of this.assigned) {
      if ((this.plan.names.get(name) ?? constants.has(name)) && !this.inner.has(name)) {
        this.edits.replace(start, end, `${HELPERS}.guarded.${name}`);
      }
    }
  }
}

/**
 * @param {import("./parse.js").Parsed} parsed
 * @param {Set<string>} constants
 * @returns {Plan}
 */
function rewrite({ code, tree }, constants) {
  const rewriter = new Rewriter(code);
  walk.fullAncestor(tree, (node, _, path) => rewriter.visit(node, path));
  rewriter.guardConstants(constants);
  for (const node of tree.body) rewriter.hoist(node);

  const last = tree.body.findLast((node) => node.type !== "EmptyStatement");
  if (last?.type === "ExpressionStatement") rewriter.edits.wrap(last.expression, "return ", "");
  return { ...rewriter.plan, body: String(rewriter.edits) };
}

module.exports = { rewrite };
