// The little of `node:fs` that an author's own modules may import.

import { read, readText } from "wasmhost:plugin/files@0.1.0";

/**
 * @param {string} path
 * @param {BufferEncoding | { encoding?: BufferEncoding | null } | null} [options]
 * @returns {Buffer | string}
 */
export function readFileSync(path, options) {
  const encoding = typeof options === "string" ? options : options?.encoding;
  let bytes;
  try {
    // The host decodes far faster than a library can.
    if (/^utf-?8$/i.test(encoding ?? "")) {
      return readText(`${path}`);
    }
    bytes = read(`${path}`);
  } catch (/** @type {any} */ thrown) {
    const error = new Error(thrown.payload ?? thrown.message ?? thrown);
    throw error.message.startsWith("No such") ? Object.assign(error, { code: "ENOENT" }) : error;
  }
  const buffer = globalThis.Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  return encoding ? buffer.toString(encoding) : buffer;
}
