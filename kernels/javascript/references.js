/**
 * Rewrites those uses of top-level names that the global object cannot serve, for rewrite.js:
 *
 * - `URL` becomes `$builtIns.URL`, so that it finds a shadow of the built-in (see globals.js).
 * - `limit = 1` becomes `$cellrun.guarded.limit = 1` if `limit` is a constant, so that it throws. A
 *   read-only global would ignore the assignment silently, and an accessor would slow loops down.
 *
 * `restore` undoes these changes in text that the user sees. V8 quotes code in its error messages,
 * so every `catch (error)` block starts with a call that restores the message.
 */
"use strict";

const { isNativeError } = require("node:util/types");

const acorn = require("acorn");
const walk = require("acorn-walk");

const { Edits } = require("./edits.js");
const globals = require("./globals.js");
const { Scopes, isFunction } = require("./scopes.js");

const { Reflect } = globalThis;

/** @typedef {import("acorn").AnyNode} Node */

/** The built-ins that are rewritten only once shadowed, because V8 treats their names specially. */
const SPECIAL_NAMES = new Set(["undefined", "NaN", "Infinity", "eval"]);

/**
 * Each form of rewritten code, as it is in the source or in V8's messages, and its original.
 * @type {[RegExp, string][]}
 */
const ORIGINALS = [
  [/(?:\$builtIns,)?\(\$builtIns ?, ?\$builtIns\.([\w$]+)\)/g, "$1"],
  [/\/\*\$builtIns\*\/:\$builtIns\.[\w$]+/g, ""],
  [/\$cellrun\.forEval\("[^"]*",|\/\*\$cellrun\*\/\)/g, ""],
  [/\$cellrun\.restoreMessage\([^)]*\);/g, ""],
  [/\$builtIns\.|\$cellrun\.guarded\./g, ""],
  [/\$cellrun\.meta/g, "import.meta"],
  [/\$cell\.take\(\.\.\.\)/g, "(intermediate value)"],
];

/**
 * Returns a function's source or an error's message as it would be without the kernel's rewriting.
 * @param {string} text
 */
function restore(text) {
  if (!text.includes("$builtIns") && !text.includes("$cell")) return text;
  return ORIGINALS.reduce((result, [form, original]) => result.replace(form, original), text);
}

/**
 * Removes the kernel's rewriting from the message of an error that a cell has caught.
 * @param {unknown} error
 */
function restoreMessage(error) {
  if (!isNativeError(error)) return;
  const message = Reflect.getOwnPropertyDescriptor(error, "message")?.value;
  if (typeof message !== "string") return;
  const value = restore(message);
  if (value !== message) Reflect.defineProperty(error, "message", { value });
}

/**
 * Returns the code by which a cell refers to a top-level name.
 * @param {string} name
 */
function referenceTo(name) {
  return globals.isBuiltIn(name) ? `$builtIns.${name}` : name;
}

/**
 * Returns true if this use of a built-in must be rewritten in case a later cell shadows the name.
 * That is so in functions and class fields, which can outlive the cell. The operand of `delete`, and
 * a name that a `with` statement may supply, would change their meaning if they were rewritten.
 * @param {string} name
 * @param {Node[]} path
 */
function mayBeShadowedLater(name, path) {
  const parent = path[path.length - 2];
  const isDeleted = parent.type === "UnaryExpression" && parent.operator === "delete";
  if (SPECIAL_NAMES.has(name) || isDeleted) return false;
  if (path.some(({ type }) => type === "WithStatement")) return false;
  return path.some((node) => isFunction(node) || node.type === "PropertyDefinition");
}

/**
 * Returns the code that replaces the built-in's name at the end of the path.
 * @param {string} name
 * @param {any[]} path
 */
function replacementFor(name, path) {
  const reference = referenceTo(name);
  const { start } = path[path.length - 1];
  // The name may be inside parentheses, or be the left side of a default value.
  const index = path.findLastIndex(
    (node, at) =>
      at < path.length - 1 &&
      node.type !== "ParenthesizedExpression" &&
      (node.type !== "AssignmentPattern" || node.start !== start),
  );
  const [user, used] = [path[index], path[index + 1]];
  // A path leaves out the properties of an object pattern.
  const property = user.properties?.find((/** @type {any} */ { value }) => value === used) ?? user;
  if (property.shorthand) return `${name}/*$builtIns*/:${reference}`;

  const isCalled = (user.type === "CallExpression" && user.callee === used) || user.tag === used;
  if (!isCalled) return reference;
  // The comma keeps $builtIns from becoming the call's `this`. A statement must not start with the
  // parenthesis, which would continue a previous line that has no semicolon.
  const isFirst = path.some((node) => node.type === "ExpressionStatement" && node.start === start);
  return `${isFirst ? "$builtIns," : ""}($builtIns,${reference})`;
}

/** Collects the uses of names in one cell, and then rewrites those that need it. */
class References {
  #scopes = new Scopes();
  /**
   * The identifiers that are assigned to or have a built-in's name.
   * @type {{node: import("acorn").Identifier, path: Node[], isAssigned: boolean}[]}
   */
  #uses = [];

  /**
   * Records a node. Call this for every node of the cell.
   * @param {Node} node
   * @param {Node[]} path the nodes from the program down to `node`
   */
  visit(node, path) {
    this.#scopes.visit(node, path);
    if (node.type !== "Identifier") return;
    const parent = path[path.length - 2];
    const isOwnName = "id" in parent && parent.id === node && parent.type !== "VariableDeclarator";
    if (isOwnName || parent.type === "ExportAllDeclaration") return;
    const isAssigned =
      parent.type === "UpdateExpression" ||
      (parent.type === "AssignmentExpression" && parent.left === node);
    if (isAssigned || globals.isBuiltIn(node.name)) {
      this.#uses.push({ node, path: [...path], isAssigned });
    }
  }

  /**
   * @param {InstanceType<typeof Edits>} edits
   * @param {Map<string, boolean>} declared the cell's own top-level names; true for a constant
   */
  rewrite(edits, declared) {
    for (const { node, path, isAssigned } of this.#uses) {
      const { name, start, end } = node;
      if (this.#scopes.isLocal(name, path)) continue;
      if (isAssigned && (declared.get(name) ?? globals.constants.has(name))) {
        edits.replace(start, end, `$cellrun.guarded.${name}`);
      } else if (globals.isBuiltIn(name)) {
        if (declared.has(name) || globals.isShadowed(name) || mayBeShadowedLater(name, path)) {
          edits.replace(start, end, replacementFor(name, path));
        } else if (name === "eval") {
          this.#rewriteEval(edits, path);
        }
      }
    }
  }

  /**
   * Makes a call of `eval` pass its code through `forEval`.
   * @param {InstanceType<typeof Edits>} edits
   * @param {Node[]} path the path to the name `eval`
   */
  #rewriteEval(edits, path) {
    const [call, callee] = path.slice(-2);
    if (call.type !== "CallExpression" || call.callee !== callee) return;
    const [code] = call.arguments;
    if (!code || code.type === "SpreadElement") return;
    const locals = this.#scopes.localsAt(path).filter(globals.isBuiltIn);
    edits.wrap(code, `$cellrun.forEval("${locals.join()}",`, "/*$cellrun*/)");
  }
}

/**
 * Returns the argument of a cell's `eval` call, rewritten so that it finds the shadows.
 * @param {string} locals the built-in names that are local variables at the call, joined by commas
 * @param {unknown} code
 */
function forEval(locals, code) {
  if (typeof code !== "string") return code;
  if (!Object.keys(globals.builtIns).some((name) => code.includes(name))) return code;
  // Inside a function, the code's own declarations count as local, as they do for `eval`.
  const [head, tail] = [`(${locals}) => function () {`, "\n}"];
  const edits = new Edits(head + code + tail);
  const references = new References();
  try {
    const tree = acorn.parse(edits.code, { ecmaVersion: "latest", preserveParens: true });
    walk.fullAncestor(tree, (node, _, path) => references.visit(node, path));
  } catch {
    return code; // `eval` will report the syntax error
  }
  references.rewrite(edits, new Map());
  return edits.apply([]).rest.slice(head.length, -tail.length);
}

/**
 * Defines the names that rewritten code uses, and makes functions show their original source.
 * Libraries send that source to workers and browsers, where these names do not exist.
 * @param {object} meta the value of `import.meta`
 */
function install(meta) {
  globals.defineHidden("$builtIns", globals.builtIns);
  globals.defineHidden("$cellrun", { forEval, guarded: globals.guarded, meta, restoreMessage });
  const { apply } = Reflect;
  Function.prototype.toString = new Proxy(Function.prototype.toString, {
    apply: (toString, self) => restore(apply(toString, self, [])),
  });
}

module.exports = { References, install, referenceTo, restore };
