/**
 * Rewrites a parsed cell, for cell.js, so that its top-level declarations become assignments to
 * globals. The names then outlive the cell, can be declared again, and are shared by the functions
 * of all cells. The rewritten code also stops after an interrupt (see InterruptGuard in cell.js).
 * Every line keeps its number.
 */
"use strict";

const walk = require("acorn-walk");

const { Edits } = require("./edits.js");

/** The expression by which rewritten code reaches the helpers that cell.js defines. */
const HELPERS = 'globalThis[Symbol.for("cellrun")]';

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

/**
 * Returns the identifiers that a pattern binds or assigns to.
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

/**
 * Returns true if any node on the path is a function or a class's static block.
 * @param {Node[]} path
 */
function isInFunction(path) {
  return path.some((node) => node.type.includes("Function") || node.type === "StaticBlock");
}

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
  /**
   * The names that are declared in any scope other than the top level.
   * @type {Set<string>}
   */
  innerNames = new Set();
  /**
   * The names that any expression refers to.
   * @type {Set<string>}
   */
  usedNames = new Set();
  /**
   * The identifiers that an assignment, `++` or `--` changes.
   * @type {import("acorn").Identifier[]}
   */
  assignmentTargets = [];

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
    const parent = path[path.length - 2];
    const isTopLevel = parent?.type === "Program" || parent?.type.startsWith("Export");
    switch (node.type) {
      case "Identifier":
        this.usedNames.add(node.name);
        break;
      case "AssignmentExpression":
      case "UpdateExpression": {
        const target = "left" in node ? node.left : node.argument;
        if (target.type === "Identifier") this.assignmentTargets.push(target);
        break;
      }
      case "MetaProperty":
        if (node.meta.name === "import")
          this.edits.replace(node.start, node.end, `${HELPERS}.meta`);
        break;
      case "VariableDeclaration": {
        const isGlobal =
          node.kind === "var" ? !isInFunction(path) : isTopLevel && !node.kind.includes("using");
        if (isGlobal) this.convertToAssignment(node, parent);
        else this.recordInnerNames(node.declarations.map(({ id }) => id));
        break;
      }
      case "CatchClause":
        // A rejected `await` skips the check that follows it, so the handler needs its own.
        if (!isInFunction(path)) this.addInterruptCheck(node.body);
        this.recordInnerNames([node.param]);
        break;
      case "ClassDeclaration":
      case "FunctionDeclaration":
        if (isTopLevel && node.id) this.plan.names.set(node.id.name, false);
        else this.recordInnerNames([node.id]);
        if ("params" in node) this.recordInnerNames(node.params);
        break;
      case "FunctionExpression":
      case "ArrowFunctionExpression":
        this.recordInnerNames(node.params);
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

  /** @param {(Node | null | undefined)[]} patterns */
  recordInnerNames(patterns) {
    for (const { name } of patterns.flatMap(targetsOf)) this.innerNames.add(name);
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
    }
    const isLoopTarget = "left" in parent && parent.left === node;
    this.edits.replace(start, start + kind.length, isLoopTarget ? "" : "void (");
    if (isLoopTarget) return;
    const isLoopStart = parent.type === "ForStatement" && parent.init === node;
    this.edits.replace(declarations[declarations.length - 1].end, end, isLoopStart ? ")" : ");");
  }

  /**
   * Rewrites one top-level statement. Moves a function declaration or an import into the plan,
   * turns a class declaration into an assignment, and removes `export`.
   * @param {Node} node
   */
  hoist(node) {
    if ((node.type === "FunctionDeclaration" || node.type === "ClassDeclaration") && node.id) {
      if (node.type === "ClassDeclaration") this.edits.wrap(node, `void (${node.id.name} = `, ");");
      else this.plan.functions.push({ text: this.edits.cut(node), start: node.start });
    } else if ("declaration" in node && node.declaration) {
      const { declaration } = node;
      const isNamed =
        declaration.type.endsWith("Declaration") && "id" in declaration && declaration.id;
      const isValue = node.type === "ExportDefaultDeclaration" && !isNamed;
      this.edits.replace(node.start, declaration.start, ";");
      if (isValue) this.edits.wrap(declaration, "void (", ");");
      else this.hoist(declaration);
    } else if (node.type === "ImportDeclaration" || node.type.startsWith("Export")) {
      this.edits.cut(node);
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

  /**
   * Rewrites assignments to constants so that they throw. `constants` has those of earlier cells. A
   * name that some inner scope also declares is skipped, since the assignment may be to that
   * variable.
   *
   * The global object cannot do this check: a read-only property would ignore the assignment
   * silently, and an accessor would make loops much slower.
   * @param {Set<string>} constants
   */
  guardConstants(constants) {
    for (const { name, start, end } of this.assignmentTargets) {
      if ((this.plan.names.get(name) ?? constants.has(name)) && !this.innerNames.has(name)) {
        this.edits.replace(start, end, `${HELPERS}.guarded.${name}`);
      }
    }
  }
}

/**
 * Returns the plan for running a parsed cell. `constants` has the constants of earlier cells.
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
