// Cuts a source map down to the author's own lines, so that the guest need not decode one.

import { Buffer } from "node:buffer";
import { SourceMap } from "node:module";
import path from "node:path";

/** @import { Places } from "../shapes.js" */
/** @import { Source } from "./source.mjs" */

/**
 * @param {string} code
 * @param {object | null} payload Its source map.
 * @param {Source} source
 * @returns {Places}
 */
export function placesOf(code, payload, source) {
  if (!payload) {
    return {};
  }
  const map = new SourceMap(JSON.parse(payload.toString()));
  const isOwn = (/** @type {string} */ name) =>
    /\.[cm]?[jt]sx?$/.test(name) && !source.packageOf(path.resolve(source.folder, name));
  const own = new Set(map.payload.sources.filter(isOwn));
  /** @type {(line: number, column: number) => string | undefined} */
  const placeAt = (line, column) => {
    const entry = map.findEntry(line, column);
    if ("generatedLine" in entry && entry.generatedLine === line && own.has(entry.originalSource)) {
      return `${entry.originalSource}:${entry.originalLine + 1}`;
    }
  };

  /** @type {Places} */
  const places = {};
  code.split("\n").forEach((text, line) => {
    if (!placeAt(line, text.length)) {
      return;
    }
    // The bundler joins the lines of one statement.
    const parts = (places[line + 1] = /** @type {[number, string][]} */ ([]));
    for (const { index } of text.matchAll(/\w+|\S/g)) {
      const place = placeAt(line, index);
      if (place && place !== parts.at(-1)?.[1]) {
        parts.push([Buffer.byteLength(text.slice(0, index)), place]);
      }
    }
  });
  return places;
}
