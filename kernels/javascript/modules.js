/**
 * Provides `require` and `import` for cells. Both resolve as if the cell were a file in the current
 * working directory. Packages are also found from the directory in which the kernel started.
 */
"use strict";

const { existsSync } = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const process = require("node:process");
const { pathToFileURL } = require("node:url");

const { Error, Object } = globalThis;
const startDirectory = process.cwd();

/**
 * A stand-in module in one directory, with the `require` and `import` that resolve from there. The
 * `import` function is compiled as the module's own code, since Node has no other way to get one.
 * @typedef {object} Loader
 * @property {Module} module
 * @property {NodeJS.Require} require
 * @property {(...rest: any[]) => Promise<any>} import
 */

/** The loaders created so far, by directory. @type {Map<string, Loader>} */
const loaders = new Map();

/**
 * Returns the loader for a directory, creating it on first use.
 * @param {string} directory
 */
function loaderIn(directory) {
  let loader = loaders.get(directory);
  if (!loader) {
    const filename = path.join(directory, "cell");
    const module = Object.assign(/** @type {any} */ (new Module(filename)), { filename });
    const importer = module._compile(
      `return (...[name, options]) => import(name, options)`,
      filename,
    );
    loader = { module, require: Module.createRequire(filename), import: importer };
    loaders.set(directory, loader);
  }
  return loader;
}

/**
 * Returns the name of the package in node_modules that a specifier refers to. Returns undefined for
 * a built-in module, a path, a URL or a `#` import.
 * @param {unknown} specifier
 */
function packageOf(specifier) {
  if (typeof specifier !== "string" || Module.isBuiltin(specifier)) return undefined;
  const parts = specifier.split("/");
  const name = parts.slice(0, specifier.startsWith("@") ? 2 : 1).join("/");
  const isPath = ["", ".", ".."].includes(parts[0]);
  if (isPath || name.includes(":") || name.startsWith("#")) return undefined;
  return name;
}

/**
 * Returns the loader that can resolve a specifier. If the specifier names a package that is not
 * installed, throws an error with the given `code`, without asking Node. Node would cache the
 * missing package.json, and then not find the package even after it has been installed.
 * @param {unknown} specifier
 * @param {string} code
 */
function loaderFor(specifier, code) {
  const current = loaderIn(process.cwd());
  const name = packageOf(specifier);
  if (name === undefined) return current;

  for (const loader of [current, loaderIn(startDirectory)]) {
    const folders = loader.require.resolve.paths(name) ?? [];
    const hasPackage = (/** @type {string} */ folder) =>
      [name, `${name}.js`].some((entry) => existsSync(path.join(folder, entry)));
    const folder = folders.find(hasPackage);
    if (folder === undefined) continue;
    // Node's `import` ignores NODE_PATH, so a global package is loaded from beside its folder.
    const isLocal = loader.module.filename.startsWith(path.join(folder, "../"));
    const isGlobal = !isLocal && path.basename(folder) === "node_modules";
    return isGlobal ? loaderIn(path.dirname(folder)) : loader;
  }
  const message = `Cannot find module '${specifier}'. To install it, run in ${startDirectory}: npm install ${name}`;
  throw Object.assign(new Error(message), { code });
}

/**
 * Imports a module for a cell, and returns its namespace. A JSON file needs no `type` attribute.
 * @param {string} specifier
 * @param {object} [attributes]
 */
async function load(specifier, attributes = {}) {
  const isJson = specifier.endsWith(".json") && specifier !== packageOf(specifier);
  const options = { with: { ...(isJson && { type: "json" }), ...attributes } };
  return loaderFor(specifier, "ERR_MODULE_NOT_FOUND").import(specifier, options);
}

/**
 * Looks up an export of a module; the name `*` means the whole namespace. Also looks in the default
 * export, because Node detects only some of a CommonJS module's names, whereas compiled TypeScript
 * can import them all.
 * @param {any} namespace
 * @param {string} name
 * @returns {{value: unknown} | undefined}
 */
function findExport(namespace, name) {
  if (name === "*") return { value: namespace };
  const owner = [namespace, namespace.default].find((object) => Object.hasOwn(object ?? {}, name));
  return owner && { value: owner[name] };
}

const { module: main, require: startRequire } = loaderIn(startDirectory);
/** The value of `import.meta` in cells. */
const meta = {
  url: pathToFileURL(main.filename).href,
  filename: main.filename,
  dirname: startDirectory,
  main: true,
};

/** Defines the CommonJS globals for cells: require, module, exports, __filename and __dirname. */
function install() {
  /** @param {string} specifier */
  const require = (specifier) => loaderFor(specifier, "MODULE_NOT_FOUND").require(specifier);

  /** @type {(specifier: string, options?: object) => string} */
  const resolve = (specifier, options) => {
    const resolver = options ? startRequire : loaderFor(specifier, "MODULE_NOT_FOUND").require;
    return resolver.resolve(specifier, options);
  };

  Object.assign(require, startRequire, {
    main,
    resolve: Object.assign(resolve, startRequire.resolve),
  });
  const names = {
    require,
    module: main,
    exports: main.exports,
    __filename: main.filename,
    __dirname: startDirectory,
  };
  for (const [name, value] of Object.entries(names)) {
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }
  process.argv[1] = main.filename;
}

module.exports = { findExport, install, load, meta };
