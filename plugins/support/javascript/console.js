// QuickJS has no console. This one writes to the host's log.

import { write } from "wasmhost:plugin/log@0.1.0";

// The build runs the top level of every module, and there is no host then.
let hasHost = false;

export function endBuild() {
  hasHost = true;
}

/**
 * @param {string} _
 * @param {unknown} member
 * @returns {unknown}
 */
function plain(_, member) {
  if (member instanceof Map || member instanceof Set) {
    return [...member];
  }
  return typeof member === "bigint" || member instanceof RegExp ? `${member}` : member;
}

/**
 * @param {unknown} value
 * @returns {string}
 */
export function show(value) {
  if (value instanceof Error) {
    return `${value}\n${value.stack}`;
  }
  try {
    return typeof value === "object" ? JSON.stringify(value, plain) : String(value);
  } catch {
    return "[circular]";
  }
}

/** @param {unknown[]} values */
function log(...values) {
  if (hasHost) {
    write(values.map(show).join(" ").toWellFormed());
  }
}

export default { debug: log, error: log, info: log, log, warn: log };
