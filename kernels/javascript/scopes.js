/**
 * Finds out whether a name in a cell refers to a local variable or to a top-level name, for
 * references.js and rewrite.js. A path is the list of nodes from the program down to a node.
 */
"use strict";

/** @typedef {import("acorn").AnyNode} Node */

/** The types of the nodes that limit the scope of a `let`, `const` or `class` inside them. */
const BLOCK_TYPES = new Set([
  "Program",
  "BlockStatement",
  "StaticBlock",
  "SwitchStatement",
  "ForStatement",
  "ForInStatement",
  "ForOfStatement",
]);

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

/** @param {Node} node */
const isFunction = (node) => node.type.includes("Function") || node.type === "StaticBlock";

/**
 * Returns true if any node on the path is a function or a class's static block.
 * @param {Node[]} path
 */
const isInFunction = (path) => path.some(isFunction);

/**
 * Returns true if the path ends in a declaration whose names outlive the cell.
 * @param {Node[]} path
 */
function declaresTopLevelNames(path) {
  const [parent, node] = path.slice(-2);
  const kind = node.type === "VariableDeclaration" ? node.kind : "";
  if (kind === "var") return !isInFunction(path);
  return (parent.type === "Program" || parent.type.startsWith("Export")) && !kind.includes("using");
}

/**
 * Returns the node that is the scope of a `var` below these ancestors.
 * @param {Node[]} ancestors
 */
function varScopeOf(ancestors) {
  const index = ancestors.findLastIndex(isFunction);
  return ancestors[index]?.type === "StaticBlock" ? ancestors[index] : ancestors[index + 1];
}

/** The local variables of one cell. Call `visit` for every node before asking about a name. */
class Scopes {
  /**
   * The local names that are visible inside each node.
   * @type {Map<Node, Set<string>>}
   */
  #locals = new Map();

  /**
   * Records the local names that a node declares.
   * @param {Node} node
   * @param {Node[]} path
   */
  visit(node, path) {
    if ("params" in node) this.#add(node, node.params);
    switch (node.type) {
      case "CatchClause":
        this.#add(node, [node.param]);
        break;
      case "FunctionExpression":
      case "ClassExpression":
        this.#add(node, [node.id]);
        break;
      case "ClassDeclaration":
        this.#add(node, [node.id]);
        this.#addDeclaration(path, [node.id], false);
        break;
      case "FunctionDeclaration":
        // Outside strict mode, a plain function in a block is also visible after the block.
        this.#addDeclaration(path, [node.id], !node.async && !node.generator);
        break;
      case "VariableDeclaration": {
        const patterns = node.declarations.map(({ id }) => id);
        this.#addDeclaration(path, patterns, node.kind === "var");
        break;
      }
    }
  }

  /**
   * Returns true if, at the end of the path, `name` is a local variable.
   * @param {string} name
   * @param {Node[]} path
   */
  isLocal(name, path) {
    return path.some((node, index) => {
      const isOutside = node.type === "SwitchStatement" && node.discriminant === path[index + 1];
      return !isOutside && this.#locals.get(node)?.has(name);
    });
  }

  /**
   * Returns the names of the local variables at the end of the path.
   * @param {Node[]} path
   */
  localsAt(path) {
    return [...new Set(path.flatMap((node) => [...(this.#locals.get(node) ?? [])]))];
  }

  /**
   * @param {Node[]} path the path to a declaration
   * @param {(Node | null | undefined)[]} patterns
   * @param {boolean} isHoisted whether the names are visible in the whole function, as for `var`
   */
  #addDeclaration(path, patterns, isHoisted) {
    if (declaresTopLevelNames(path)) return;
    const ancestors = path.slice(0, -1);
    const block = ancestors.findLast(({ type }) => BLOCK_TYPES.has(type)) ?? path[0];
    this.#add(isHoisted ? varScopeOf(ancestors) : block, patterns);
  }

  /**
   * @param {Node} scope
   * @param {(Node | null | undefined)[]} patterns
   */
  #add(scope, patterns) {
    const names = this.#locals.get(scope) ?? new Set();
    for (const { name } of patterns.flatMap(targetsOf)) names.add(name);
    this.#locals.set(scope, names);
  }
}

module.exports = { Scopes, declaresTopLevelNames, isFunction, isInFunction, targetsOf };
