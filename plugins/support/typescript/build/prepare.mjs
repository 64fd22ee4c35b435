// Takes from jco what the interpreter needs: the WIT of WASI, and the libraries of guest/globals.js.

import { cpSync } from "node:fs";
import path from "node:path";

import { bundle } from "./bundle.mjs";
import { JCO, dependency } from "./jco.mjs";
import { Source } from "./source.mjs";

const ENCODING = "@bytecodealliance/jco-std/wasi/0.2.x/node/24.x.x/text-encoding";

/** @returns {Promise<Record<string, string>>} The bundle of each library. */
export async function prepare() {
  const buffer = dependency(ENCODING, "readable-stream", "buffer/");
  const bundled = async (/** @type {string} */ file) =>
    (await bundle(new Source(file, new Set()), { "node:buffer": buffer })).code;
  const libraries = {
    buffer: await bundled(buffer),
    encoding: await bundled(dependency(ENCODING)),
    url: await bundled(dependency(ENCODING, "whatwg-url")),
  };
  for (const wit of [path.join(JCO, "../../lib/wit/builtin/0.2.12"), "javascript/wit/deps"]) {
    cpSync(wit, "typescript/wit/deps", { recursive: true });
  }
  return libraries;
}
