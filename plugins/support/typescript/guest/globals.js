// What authors and packages expect beside the language itself.

import { getEnvironment } from "wasi:cli/environment@0.2.12";

import { fetchSync } from "./fetch.js";
import { evaluate, readJson } from "./files.js";
import { readFileSync } from "./fs.js";

/** The globals in each file of `build/prepare.mjs`. */
const LIBRARIES = {
  buffer: ["Buffer"],
  encoding: ["TextDecoder", "TextEncoder"],
  url: ["URL", "URLSearchParams"],
};

/**
 * @param {string} name
 * @param {unknown} value
 */
function define(name, value) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  return value;
}

/**
 * Few plugins need a library, and each would slow the start of every instance.
 *
 * @param {string} library
 * @param {string[]} names
 */
function defineLazily(library, names) {
  /** @type {Record<string, any> | undefined} */
  let exported;
  let isLoading = false;
  for (const name of names) {
    Object.defineProperty(globalThis, name, {
      get() {
        // A library looks for the engine's own version of a global.
        if (isLoading) {
          return undefined;
        }
        isLoading = true;
        exported ??= evaluate(readJson(`${library}.json`));
        isLoading = false;
        // CommonJS has only a default export.
        return define(name, (exported.default ?? exported)[name]);
      },
      set(value) {
        define(name, value);
      },
      configurable: true,
    });
  }
}

export function addGlobals() {
  define("global", globalThis);
  define("fetchSync", fetchSync);
  const env = Object.setPrototypeOf(Object.fromEntries(getEnvironment()), null);
  define("process", { env, versions: {} });
  // `build/imports.mjs` makes `node:fs` of it.
  define("wasmhost:fs", { readFileSync });
  Object.entries(LIBRARIES).forEach(([library, names]) => defineLazily(library, names));
}
