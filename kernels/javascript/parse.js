/** From a cell's text to JavaScript and its syntax tree. Types are stripped in either language. */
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
 * `code` has each line where the source had it.
 * @typedef {{code: string, tree: acorn.Program, hadTypes: boolean, enums: string[]}} Parsed
 * @typedef {SyntaxError & {pos: number, loc: {line: number}}} ParseError
 */

/**
 * @param {string} code
 * @returns {Parsed}
 */
function parsePlain(code) {
  try {
    return { code, tree: acorn.parse(code, OPTIONS), hadTypes: false, enums: [] };
  } catch (error) {
    // An import's attributes once began with `assert`, which acorn does not know.
    const { pos } = /** @type {ParseError} */ (error);
    const [before, after] = [code.slice(0, pos), code.slice(pos + "assert".length)];
    const isAttributes = code.startsWith("assert", pos) && after.trimStart().startsWith("{");
    if (!isAttributes) throw error;
    return parsePlain(`${before}with  ${after}`);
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
 * The words and marks of TypeScript source, as sucrase sees them.
 * @param {string} source
 * @returns {{text: string, start: number, end: number, isType: boolean}[]}
 */
function tokensOf(source) {
  // @ts-expect-error: its declarations are in another folder
  const { tokens } = require("sucrase/dist/parser").parse(source, false, true, false);
  return tokens.map((/** @type {any} */ token) => ({
    ...token,
    text: source.slice(token.start, token.end),
  }));
}

/**
 * sucrase takes every namespace for one of types alone, and drops it.
 * @param {string} source
 * @param {ReturnType<typeof tokensOf>} tokens
 */
function refuseValueNamespaces(source, tokens) {
  for (let at = 0; at < tokens.length; at++) {
    const { text, isType, start } = tokens[at];
    if (!isType || (text !== "namespace" && text !== "module")) continue;
    let open = at + 2;
    while (tokens[open]?.text === ".") open += 2;
    if (tokens[open]?.text !== "{") continue;

    let close = open;
    for (let depth = 1; depth > 0;) {
      const mark = tokens[++close].text;
      depth += Number(mark === "{" || mark === "${") - Number(mark === "}");
    }
    const isAmbient = tokens[at - 1]?.text === "declare";
    at = close;
    if (isAmbient || !holdsValues(source.slice(tokens[open].end, tokens[close].start))) continue;
    const error = new SyntaxError("A namespace that holds values is not supported; use an object");
    throw Object.assign(error, { pos: Infinity, loc: acorn.getLineInfo(source, start) });
  }
}

/** @param {string} body */
function holdsValues(body) {
  try {
    return parseTyped(body).tree.body.some((statement) => statement.type !== "EmptyStatement");
  } catch {
    return true; // an inner namespace does
  }
}

/**
 * @param {string} source
 * @returns {Parsed}
 */
function parseTyped(source) {
  const code = stripTypes(source);
  const needsTokens = ["namespace", "module", "enum"].some((word) => source.includes(word));
  const tokens = needsTokens ? tokensOf(source) : [];
  refuseValueNamespaces(source, tokens);
  const enums = tokens.filter((_, at) => tokens[at - 1]?.text === "enum").map(({ text }) => text);
  return { ...parsePlain(code), hadTypes: code !== source, enums };
}

/**
 * Loading sucrase takes longer than starting Node, so plain JavaScript goes without it. Only type
 * arguments can make it mean something else: `f<string>(x)` is also two comparisons.
 * @param {string} source
 * @returns {Parsed}
 */
function parseEither(source) {
  /** @type {Parsed | undefined} */
  let plain;
  let plainError;
  try {
    plain = parsePlain(source);
    if (!mayHaveTypeArguments(plain)) return plain;
  } catch (error) {
    plainError = /** @type {ParseError} */ (error);
  }
  try {
    return parseTyped(source);
  } catch (error) {
    if (plain) return plain;
    // The parser that got further knows better what was meant.
    throw plainError && plainError.pos >= /** @type {ParseError} */ (error).pos
      ? plainError
      : error;
  }
}

/**
 * Whether it compares in both directions.
 * @param {Parsed} parsed
 */
function mayHaveTypeArguments({ code, tree }) {
  if (!code.includes("<")) return false;
  const marks = new Set();
  require("acorn-walk").simple(tree, {
    BinaryExpression: ({ operator }) => marks.add(operator[0]),
  });
  return marks.has("<") && marks.has(">");
}

/**
 * As at Node's prompt, a cell in braces is an object if it can be one.
 * @param {string} source
 * @returns {Parsed}
 */
function parse(source) {
  const text = source.startsWith("#!") ? `//${source.slice(2)}` : source;
  if (text.trimStart().startsWith("{") && text.trimEnd().endsWith("}")) {
    try {
      return parseEither(`(${text})`);
    } catch {
      // a block, then
    }
  }
  return parseEither(text);
}

module.exports = { parse };
