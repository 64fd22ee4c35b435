// A function of the author's, with the conversions of its arguments and results.

import { Writer } from "./buffers.js";
import { columnOf } from "./columns.js";
import { Misfit, reason } from "./reasons.js";

/** @import { Signature } from "../shapes.js" */
/** @import { Reader } from "./buffers.js" */

/** @typedef {{ row: number, reason: string }} Failure */

/**
 * Compiles `body` with the arguments of a row written out, since spreading them would cost several
 * times as much as the call. Only numbers go into the text.
 *
 * @param {number} arity
 * @param {string} parameters
 * @param {(row: string) => string} body
 * @returns {Function}
 */
function compile(arity, parameters, body) {
  const columns = Array.from({ length: arity }, (_, at) => `column${at}`);
  const row = columns.map((column) => `${column}[row]`).join();
  return new Function(parameters, ...columns, body(row));
}

/** @param {string} row Goes on from the end of `results`, until the last row or an exception. */
const APPLY = (row) => `
  for (var value, row = results.length; row < rows; row++) {
    results[row] = typeof (value = call(${row})) === primitive ? value : take(value);
  }`;

/** @param {string} row */
const STEP = (row) => `return (state, row) => call(state, ${row});`;

export class Routine {
  #call;
  #loop;
  #parameters;
  #result;
  #place;
  #isScan;
  /** @type {null | undefined} What stands for no state, whichever a scan has returned. */
  #none;

  /**
   * @param {Signature} signature
   * @param {Record<string, any>} exports
   */
  constructor({ exported, method, place, parameters, result, state }, exports) {
    const owner = exports[exported];
    const call = method ? owner?.[method] : owner;
    if (typeof call !== "function") {
      throw `${exported}${method ? `.${method}` : ""} is no function (${place})`;
    }
    this.#call = method ? call.bind(owner) : call;
    this.#loop = state
      ? compile(parameters.length, "call", STEP)
      : compile(parameters.length, "call, primitive, take, results, rows", APPLY);
    this.#parameters = parameters.map(columnOf);
    this.#result = columnOf(result);
    this.#place = place;
    this.#isScan = method === "scan";
    this.#none = typeof state === "object" && "option" in state ? null : undefined;
    this.state = state ? columnOf(state) : this.#result;
  }

  /**
   * @param {Reader} reader
   * @param {number} rows
   * @param {boolean[]} constants
   * @returns {ArrayLike<unknown>[]}
   */
  read(reader, rows, constants) {
    return this.#parameters.map((it, at) =>
      constants[at] ? new Array(rows).fill(it.read(reader, 1)[0]) : it.read(reader, rows),
    );
  }

  /**
   * @param {ArrayLike<unknown>[]} columns
   * @param {number} rows
   */
  apply(columns, rows) {
    const { primitive, take } = this.#result;
    /** @type {unknown[]} A failed row's is `undefined`, which `take` never gives. */
    const results = [];
    /** @type {Failure[]} */
    const failures = [];
    /** @type {(row: number, error: unknown) => void} */
    const fail = (row, error) => {
      failures.push({ row, reason: reason(error, this.#place) });
      results[row] = undefined;
    };
    const answers = () => {
      const values = new Writer();
      const good = failures.length ? results.filter((it) => it !== undefined) : results;
      this.#result.write(values, good);
      return { values, failures };
    };

    while (results.length < rows) {
      try {
        this.#loop(this.#call, primitive, take, results, rows, ...columns);
      } catch (error) {
        fail(results.length, error);
      }
    }
    try {
      return answers();
    } catch {
      results.forEach((result, row) => {
        try {
          if (typeof result === primitive) {
            take(result);
          }
        } catch (error) {
          fail(row, error);
        }
      });
      failures.sort((a, b) => a.row - b.row);
      return answers();
    }
  }

  /**
   * @param {ArrayLike<unknown>} before The state of each run.
   * @param {Uint32Array} lengths
   * @param {ArrayLike<unknown>[]} columns
   */
  fold(before, lengths, columns) {
    /** @type {unknown[][]} */
    const [states, results] = [[], []];
    /** @type {Failure[]} */
    const failures = [];
    const step = this.#loop(this.#call, ...columns);
    const [isScan, take] = [this.#isScan, this.#result.take];
    for (let run = 0, end = 0; run < lengths.length; run++) {
      const kept = results.length;
      let row = end;
      let state = before[run];
      end += lengths[run];
      try {
        for (; row < end; row++) {
          const returned = step(state, row);
          if (!isScan) {
            state = returned ?? refuse(`${returned} for a state`);
          } else if (Array.isArray(returned) && returned.length === 2) {
            state = returned[0] ?? this.#none;
            results.push(take(returned[1]));
          } else {
            refuse("no pair of a state and a result");
          }
        }
        states.push(this.state.take(state));
      } catch (error) {
        failures.push({ row: Math.min(row, end - 1), reason: reason(error, this.#place) });
        results.length = kept;
      }
    }
    const values = new Writer();
    this.state.write(values, states);
    if (isScan) {
      this.#result.write(values, results);
    }
    return { values, failures };
  }
}

/**
 * @param {string} what
 * @returns {never}
 */
function refuse(what) {
  throw new Misfit(what);
}
