/** Gives a cell its request's globals, and an async function for each of the application's tools. */
"use strict";

const globals = require("./globals.js");
const { Connection, ToolError, cellHasEnded, decode } = require("./tool_connection.js");

const { Array, Map, Object, Promise } = globalThis;

/**
 * The server does not check a schema, so any part of one may have the wrong type.
 * @typedef {{name: string, description?: string, parameters?: any}} Tool
 * @typedef {{socket: string, tools: Tool[]}} Metadata
 */

/**
 * The running cell's socket, if it has tools. It connects at the first call.
 * @type {{path: string, connection?: InstanceType<typeof Connection>} | undefined}
 */
let socket;

/**
 * The latest cell's definitions, each with the value that it has hidden.
 * @type {Map<string, {value: unknown, replaced: unknown, wasDeclared: boolean}>}
 */
const definitions = new Map();

/** @param {unknown} value */
const isPlainObject = (value) =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/**
 * @param {Tool} tool
 * @returns {[string, any][] | undefined}
 */
const propertiesOf = ({ parameters }) =>
  isPlainObject(parameters?.properties) ? Object.entries(parameters.properties) : undefined;

/** @param {Tool} tool */
function makeHelp(tool) {
  const required = tool.parameters?.required;
  const properties = propertiesOf(tool);
  const parameters = properties?.map(([name, schema]) => {
    const isRequired = Array.isArray(required) && required.includes(name);
    const type = typeof schema?.type === "string" ? `: ${schema.type}` : "";
    return `${name}${isRequired ? "" : "?"}${type}`;
  });
  const described = (properties ?? [])
    .filter(([, schema]) => typeof schema?.description === "string")
    .map(([name, schema]) => `@param ${name} ${schema.description}`);
  const signature = `async function ${tool.name}(${parameters?.join(", ") ?? "...args"})`;
  return [signature, tool.description, ...described].filter((line) => line).join("\n");
}

/**
 * Splits a call's values. A last object whose keys all name further parameters becomes `kwargs`.
 * @param {any[]} values
 * @param {string[]} names
 */
function splitArguments(values, names) {
  const last = values.at(-1);
  const keys = isPlainObject(last) ? Object.keys(last) : [];
  const hasKeywords =
    keys.length > 0 && keys.every((key) => names.includes(key, values.length - 1));
  return hasKeywords ? { args: values.slice(0, -1), kwargs: last } : { args: values, kwargs: {} };
}

/** @param {Tool} tool */
function makeFunction(tool) {
  const { name, description, parameters } = tool;
  const names = (propertiesOf(tool) ?? []).map(([each]) => each);
  /** @param {unknown[]} values */
  const call = (...values) => {
    if (socket === undefined) return Promise.reject(cellHasEnded());
    socket.connection ??= new Connection(socket.path);
    return socket.connection.call({ name, ...splitArguments(values, names) });
  };
  return Object.defineProperties(call, {
    name: { value: name },
    length: { value: names.length },
    description: { value: description },
    parameters: { value: parameters },
    help: { value: makeHelp(tool) },
  });
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function define(name, value) {
  globals.declare(name, globals.isDeclared(name) ? {} : { configurable: true });
  globals.constants.delete(name);
  globals.assign(name, value);
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function addDefinition(name, value) {
  definitions.set(name, {
    value,
    replaced: globals.guarded[name],
    wasDeclared: globals.isDeclared(name),
  });
  define(name, value);
}

function removeDefinitions() {
  for (const [name, { value, replaced, wasDeclared }] of definitions) {
    if (globals.guarded[name] !== value) continue;
    if (wasDeclared) globals.assign(name, replaced);
    else globals.remove(name);
  }
  definitions.clear();
}

/**
 * Defines a cell's tools. They stay defined until the next cell, for completion and help.
 * @param {string | undefined} globalsText
 * @param {Metadata | undefined} metadata
 */
function beginCell(globalsText, metadata) {
  removeDefinitions();
  if (metadata) {
    socket = { path: metadata.socket };
    addDefinition("ToolError", ToolError);
    for (const tool of metadata.tools) addDefinition(tool.name, makeFunction(tool));
  }
  for (const [name, value] of Object.entries(decode(globalsText ?? "{}"))) define(name, value);
}

/** Fails the cell's open calls. */
function endCell() {
  socket?.connection?.close();
  socket = undefined;
}

module.exports = { beginCell, endCell };
