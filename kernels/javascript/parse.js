/**
 * Parses a cell into plain JavaScript and its syntax tree, for cell.js and introspection.js.
 * sucrase strips TypeScript types, whichever language the kernel was started for, and acorn parses
 * the result.
 */
"use strict";

const acorn = require("acorn");

/** @type {acorn.Options} */
const OPTIONS = {
  ecmaVersion: "latest",
  allowAwaitOutsideFunction: true,
  allowImportExportEverywhere: true,
  allowReturnOutsideFunction: true,
  preserveParens: true,
};

/**
 * @typedef {object} Parsed
 * @property {string} code JavaScript without types; each line has the same number as in the source
 * @property {acorn.Program} tree the syntax tree of `code`
 * @property {boolean} hadTypes whether any TypeScript syntax was removed or translated
 * @property {boolean} isModule whether the source has an `import` or `export` declaration
 * @property {string[]} enums the names of the TypeScript enums that the source declares
 */

/** @typedef {SyntaxError & {pos: number, loc: {line: number}}} ParseError */

/**
 * Parses code that has no types. Throws a ParseError.
 * @param {string} code
 * @returns {Parsed}
 */
function parseJavaScript(code) {
  try {
    const tree = acorn.parse(code, OPTIONS);
    const isModule = tree.body.some(({ type }) => /^(Import|Export)/.test(type));
    return { code, tree, hadTypes: false, isModule, enums: [] };
  } catch (error) {
    // acorn rejects the older `assert {...}` syntax for import attributes. Retry with `with`,
    // padded to the same length.
    const { pos } = /** @type {ParseError} */ (error);
    const [before, after] = [code.slice(0, pos), code.slice(pos + "assert".length)];
    const isAttributes = code.startsWith("assert", pos) && after.trimStart().startsWith("{");
    if (!isAttributes) throw error;
    return parseJavaScript(`${before}with  ${after}`);
  }
}

/** @param {string} source */
function stripTypes(source) {
  return require("sucrase").transform(source, {
    transforms: ["typescript"],
    disableESTransforms: true,
    keepUnusedImports: true,
  }).code;
}

/**
 * Returns the tokens of TypeScript source, from sucrase's parser.
 * @param {string} source
 * @returns {{type: number, text: string, start: number, end: number, isType: boolean}[]}
 */
function tokensOf(source) {
  // @ts-expect-error: sucrase keeps this module's type declarations in another folder
  const { tokens } = require("sucrase/dist/parser").parse(source, false, true, false);
  return tokens.map((/** @type {any} */ token) => ({
    ...token,
    text: source.slice(token.start, token.end),
  }));
}

/**
 * Throws a ParseError if the source has a namespace that contains values. sucrase assumes that a
 * namespace contains only types, and would silently drop it.
 * @param {string} source
 * @param {ReturnType<typeof tokensOf>} tokens
 */
function rejectValueNamespaces(source, tokens) {
  for (let index = 0; index < tokens.length; index++) {
    const { text, isType, start } = tokens[index];
    if (!isType || (text !== "namespace" && text !== "module")) continue;
    let open = index + 2;
    while (tokens[open]?.text === ".") open += 2;
    if (tokens[open]?.text !== "{") continue;

    const close = findClosingBrace(tokens, open);
    const isAmbient = tokens[index - 1]?.text === "declare";
    index = close;
    if (isAmbient || !holdsValues(source.slice(tokens[open].end, tokens[close].start))) continue;
    const error = new SyntaxError("A namespace that holds values is not supported; use an object");
    throw Object.assign(error, { pos: Infinity, loc: acorn.getLineInfo(source, start) });
  }
}

/**
 * Returns the index of the `}` that matches the `{` at index `open`.
 * @param {ReturnType<typeof tokensOf>} tokens
 * @param {number} open
 */
function findClosingBrace(tokens, open) {
  let depth = 1;
  let index = open;
  while (depth > 0) {
    index++;
    const { text } = tokens[index];
    if (text === "{" || text === "${") depth++;
    else if (text === "}") depth--;
  }
  return index;
}

/**
 * Returns true if a namespace's body has any statement left once its types are stripped.
 * @param {string} body
 */
function holdsValues(body) {
  try {
    return parseTypeScript(body).tree.body.some((statement) => statement.type !== "EmptyStatement");
  } catch {
    return true; // a nested namespace holds values
  }
}

/**
 * Returns true if the tokens have a top-level `import` or `export` declaration. This also finds
 * those that are removed with the types, such as `import type` and `export interface`.
 * @param {ReturnType<typeof tokensOf>} tokens
 */
function hasModuleDeclaration(tokens) {
  // @ts-expect-error: sucrase keeps this module's type declarations in another folder
  const { TokenType } = require("sucrase/dist/parser/tokenizer/types");
  let depth = 0;
  return tokens.some(({ type }, index) => {
    if (type === TokenType.braceL || type === TokenType.dollarBraceL) depth++;
    if (type === TokenType.braceR) depth--;
    const isImport = type === TokenType._import && !["(", "."].includes(tokens[index + 1].text);
    return depth === 0 && (isImport || type === TokenType._export);
  });
}

/**
 * Strips the types from the source, and parses the rest. Throws a ParseError.
 * @param {string} source
 * @returns {Parsed}
 */
function parseTypeScript(source) {
  const code = stripTypes(source);
  const parsed = parseJavaScript(code);
  const needsTokens =
    /namespace|module|enum/.test(source) || (!parsed.isModule && /import|export/.test(source));
  const tokens = needsTokens ? tokensOf(source) : [];
  rejectValueNamespaces(source, tokens);
  const enums = tokens
    .filter((_, index) => tokens[index - 1]?.text === "enum")
    .map(({ text }) => text);
  const isModule = parsed.isModule || hasModuleDeclaration(tokens);
  return { ...parsed, hadTypes: code !== source, isModule, enums };
}

/**
 * Parses the source as JavaScript if possible, and otherwise as TypeScript. JavaScript is tried
 * first because loading sucrase takes longer than starting Node. Only type arguments can give valid
 * JavaScript another meaning in TypeScript: `f<string>(x)` is also two comparisons.
 * @param {string} source
 * @returns {Parsed}
 */
function parseEither(source) {
  /** @type {Parsed | undefined} */
  let asJavaScript;
  let javaScriptError;
  try {
    asJavaScript = parseJavaScript(source);
    if (!mayHaveTypeArguments(asJavaScript)) return asJavaScript;
  } catch (error) {
    javaScriptError = /** @type {ParseError} */ (error);
  }
  try {
    return parseTypeScript(source);
  } catch (error) {
    if (asJavaScript) return asJavaScript;
    // Report the error of the parser that got further, which is more likely the language meant.
    const { pos } = /** @type {ParseError} */ (error);
    if (javaScriptError && javaScriptError.pos >= pos) throw javaScriptError;
    throw error;
  }
}

/**
 * Returns true if the code has both a `<` and a `>` operator, which could be type arguments.
 * @param {Parsed} parsed
 */
function mayHaveTypeArguments({ code, tree }) {
  if (!code.includes("<")) return false;
  const operators = new Set();
  require("acorn-walk").simple(tree, {
    BinaryExpression: ({ operator }) => operators.add(operator[0]),
  });
  return operators.has("<") && operators.has(">");
}

/**
 * Parses a cell, or throws a ParseError. As in Node's REPL, a cell that is enclosed in braces is
 * read as an object literal if it can be one.
 * @param {string} source
 * @returns {Parsed}
 */
function parse(source) {
  const text = source.startsWith("#!") ? `//${source.slice(2)}` : source;
  if (text.trimStart().startsWith("{") && text.trimEnd().endsWith("}")) {
    try {
      return parseEither(`(${text})`);
    } catch {
      // The braces are not an object literal, so parse them as a block below.
    }
  }
  return parseEither(text);
}

module.exports = { parse };
