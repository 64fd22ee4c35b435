// What authors and packages expect beside the language itself.

import { getEnvironment } from "wasi:cli/environment@0.2.12";

import { evaluate, readJson } from "./files.js";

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

export function addGlobals() {
  define("global", globalThis);
  const env = Object.setPrototypeOf(Object.fromEntries(getEnvironment()), null);
  define("process", { env, versions: {} });
  // Few plugins need these, and each would slow the start of every instance.
  for (const [library, names] of Object.entries(LIBRARIES)) {
    /** @type {Record<string, unknown> | undefined} */
    let exported;
    for (const name of names) {
      Object.defineProperty(globalThis, name, {
        get: () => define(name, (exported ??= evaluate(readJson(`${library}.json`)))[name]),
        set: (value) => define(name, value),
        configurable: true,
      });
    }
  }
}
