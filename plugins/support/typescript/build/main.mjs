// Builds a source, or with no argument, prepares the interpreter's build in the current folder.
// It runs none of the author's code, and prints a JSON object for sources/typescript.rs.
//
//   NODE_OPTIONS=--import=./main.mjs jco [FILE]

import { realpathSync } from "node:fs";
import process from "node:process";

import { bundle } from "./bundle.mjs";
import { placesOf } from "./places.mjs";
import { prepare } from "./prepare.mjs";
import { Problem } from "./problem.mjs";
import { signatures } from "./signatures.mjs";
import { Source } from "./source.mjs";

/** @import { Manifest } from "../shapes.js" */

/**
 * @param {Source} source
 * @returns {Promise<Manifest>}
 */
async function build(source) {
  const { code, map, exports } = await bundle(source);
  return { ...signatures(source, exports), places: placesOf(code, map, source), bundle: code };
}

/** @param {unknown} value */
function asciiJson(value) {
  const escaped = (/** @type {string} */ unit) =>
    `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\u0080-\uffff]/g, escaped);
}

const [file] = process.argv.slice(2);
/** @type {Set<string>} */
const inputs = new Set();
let outcome;
try {
  const files = file
    ? { plugin: await build(new Source(realpathSync(file), inputs)) }
    : await prepare();
  outcome = { files: Object.entries(files).map(([name, it]) => [`${name}.json`, asciiJson(it)]) };
} catch (error) {
  if (!(error instanceof Problem)) {
    throw error;
  }
  outcome = { problem: { message: error.message.toWellFormed(), help: error.help } };
}
await new Promise((done) =>
  process.stdout.write(asciiJson({ inputs: [...inputs], outcome }), done),
);
// Or else jco itself would run next.
process.exit(0);
