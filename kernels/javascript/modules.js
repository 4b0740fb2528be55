/** `require` and `import` for cells, as if each were a file in the working directory. */
"use strict";

const { existsSync } = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const process = require("node:process");
const { pathToFileURL } = require("node:url");

const { Error, Object } = globalThis;
const home = process.cwd();

/**
 * A module in one directory. Its `import` is that of its own code, which nothing else can give.
 * @typedef {{module: Module, require: NodeJS.Require, import: (...rest: any[]) => Promise<any>}} Base
 * @type {Map<string, Base>}
 */
const bases = new Map();

/** @param {string} directory */
function baseIn(directory) {
  let base = bases.get(directory);
  if (!base) {
    const filename = path.join(directory, "cell");
    const module = Object.assign(/** @type {any} */ (new Module(filename)), { filename });
    const importer = module._compile(
      `return (...[name, options]) => import(name, options)`,
      filename,
    );
    base = { module, require: Module.createRequire(filename), import: importer };
    bases.set(directory, base);
  }
  return base;
}

/**
 * The name of the package that a specifier needs from node_modules, if any.
 * @param {unknown} specifier
 */
function packageOf(specifier) {
  if (typeof specifier !== "string" || Module.isBuiltin(specifier)) return undefined;
  const parts = specifier.split("/");
  const name = parts.slice(0, specifier.startsWith("@") ? 2 : 1).join("/");
  return ["", ".", ".."].includes(parts[0]) || name.includes(":") || name.startsWith("#")
    ? undefined
    : name;
}

/**
 * Node remembers that a package.json was missing, so it is not asked until the package is there.
 * @param {unknown} specifier
 * @param {string} code of the error for one that is not
 */
function baseFor(specifier, code) {
  const here = baseIn(process.cwd());
  const name = packageOf(specifier);
  if (name === undefined) return here;

  for (const base of [here, baseIn(home)]) {
    const folders = base.require.resolve.paths(name) ?? [];
    const isIn = (/** @type {string} */ folder) =>
      [name, `${name}.js`].some((entry) => existsSync(path.join(folder, entry)));
    if (folders.some(isIn)) return base;
  }
  const message = `Cannot find module '${specifier}'. To install it, run in ${home}: npm install ${name}`;
  throw Object.assign(new Error(message), { code });
}

/**
 * @param {string} specifier
 * @param {object} [attributes]
 */
async function load(specifier, attributes = {}) {
  const isJson = specifier.endsWith(".json") && specifier !== packageOf(specifier);
  const options = { with: { ...(isJson && { type: "json" }), ...attributes } };
  return baseFor(specifier, "ERR_MODULE_NOT_FOUND").import(specifier, options);
}

/**
 * Node finds only some of a CommonJS module's names, and compiled TypeScript finds them all.
 * @param {any} namespace
 * @param {string} name
 * @returns {{value: unknown} | undefined}
 */
function findExport(namespace, name) {
  if (name === "*") return { value: namespace };
  const holder = [namespace, namespace.default].find((object) => Object.hasOwn(object ?? {}, name));
  return holder && { value: holder[name] };
}

const { module: main, require: homeRequire } = baseIn(home);
const meta = {
  url: pathToFileURL(main.filename).href,
  filename: main.filename,
  dirname: home,
  main: true,
};

function install() {
  /** @param {string} specifier */
  const require = (specifier) => baseFor(specifier, "MODULE_NOT_FOUND").require(specifier);

  /** @type {(specifier: string, options?: object) => string} */
  const resolve = (specifier, options) =>
    (options ? homeRequire : baseFor(specifier, "MODULE_NOT_FOUND").require).resolve(
      specifier,
      options,
    );

  Object.assign(require, homeRequire, {
    main,
    resolve: Object.assign(resolve, homeRequire.resolve),
  });
  const names = {
    require,
    module: main,
    exports: main.exports,
    __filename: main.filename,
    __dirname: home,
  };
  for (const [name, value] of Object.entries(names)) {
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }
  process.argv[1] = main.filename;
}

module.exports = { findExport, install, load, meta };
