// The entry of the interpreter that all TypeScript and JavaScript sources share.
//
// The build runs this top level, and keeps the memory that it leaves. The author's source comes
// later, as a file.

import "../../javascript/prelude.js";

import { endBuild } from "../../javascript/console.js";
import { Reader } from "./buffers.js";
import { evaluate, readJson } from "./files.js";
import { addGlobals } from "./globals.js";
import { BUNDLE_OFFSET, placeOfSyntaxError, reason, usePlaces } from "./reasons.js";
import { Routine } from "./routine.js";

/** @import { Manifest } from "../shapes.js" */
/** @import { Buffers } from "./buffers.js" */

/** @type {Routine[]} */
let routines = [];

/**
 * @template T
 * @param {string} prefix
 * @param {() => T} work
 * @returns {T}
 */
function orErr(prefix, work) {
  try {
    return work();
  } catch (error) {
    throw prefix + reason(error);
  }
}

// The engine takes a thrown string for the `err` of a result.
export const described = {
  start() {
    /** @type {Manifest} */
    const manifest = readJson("plugin.json");
    usePlaces(manifest.places);
    addGlobals();
    try {
      const exported = evaluate(manifest.bundle, BUNDLE_OFFSET);
      routines = manifest.routines.map((signature) => new Routine(signature, exported));
    } catch (error) {
      const isSyntax = error instanceof SyntaxError;
      throw reason(error, isSyntax ? placeOfSyntaxError(error, manifest.bundle) : undefined);
    }
    return JSON.stringify(manifest.description);
  },

  /**
   * @param {number} routine
   * @param {number} rows
   * @param {boolean[]} constants
   * @param {Buffers} buffers
   */
  apply(routine, rows, constants, buffers) {
    const called = routines[routine];
    const columns = orErr("argument: ", () => called.read(new Reader(buffers), rows, constants));
    return called.apply(columns, rows);
  },

  /**
   * @param {number} routine
   * @param {number} rows
   * @param {Uint8Array} runs
   * @param {boolean[]} constants
   * @param {Buffers} buffers
   */
  fold(routine, rows, runs, constants, buffers) {
    const called = routines[routine];
    const lengths = new Uint32Array(runs.buffer, runs.byteOffset, runs.length / 4);
    const reader = new Reader(buffers);
    const states = orErr("state: ", () => called.state.read(reader, lengths.length));
    const columns = orErr("argument: ", () => called.read(reader, rows, constants));
    return called.fold(states, lengths, columns);
  },
};

endBuild();
