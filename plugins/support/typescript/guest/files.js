// Reads and runs the files that a plugin carries.

import { getDirectories } from "wasi:filesystem/preopens@0.2.12";

/** Well below the most arguments that a call may have. */
const CHUNK_BYTES = 32768;

/**
 * The engine has no decoder of UTF-8, so the build writes JSON that is all ASCII.
 *
 * @param {string} path
 * @returns {any}
 */
export function readJson(path) {
  const [[root]] = getDirectories();
  const file = root.openAt({}, path, {}, { read: true });
  const parts = [];
  for (let offset = 0, isAtEnd = false; !isAtEnd;) {
    let bytes;
    [bytes, isAtEnd] = file.read(BigInt(CHUNK_BYTES), BigInt(offset));
    parts.push(Reflect.apply(String.fromCharCode, null, bytes));
    offset += bytes.length;
  }
  return JSON.parse(parts.join(""));
}

/**
 * Runs a bundle, and gives its exports.
 *
 * @param {string} bundle
 * @param {number} offset What a stack trace adds to the bundle's line numbers.
 * @returns {Record<string, any>}
 */
export function evaluate(bundle, offset = 0) {
  const start = `(() => { "use strict"; var exported;${"\n".repeat(offset)}`;
  return (0, eval)(`${start}${bundle}\n;return exported; })()`);
}
