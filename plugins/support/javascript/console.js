// QuickJS has no console. This one writes to the host's log.

import { write } from "wasmhost:plugin/log@0.1.0";

/**
 * @param {unknown} value
 * @returns {string}
 */
function show(value) {
  if (value instanceof Error) {
    return `${value}\n${value.stack}`;
  }
  if (typeof value !== "object") {
    return String(value);
  }
  return JSON.stringify(value, (_, member) => (typeof member === "bigint" ? `${member}` : member));
}

/** @param {unknown[]} values */
function log(...values) {
  write(values.map(show).join(" "));
}

export default { debug: log, error: log, info: log, log, warn: log };
