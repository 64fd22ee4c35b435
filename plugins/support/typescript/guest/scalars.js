// Converts columns of the types that have no parts.

import { Misfit } from "./reasons.js";

/** @import { Scalar } from "../shapes.js" */
/** @import { Reader, Writer } from "./buffers.js" */

/**
 * Converts many values of one type at once.
 *
 * @typedef {object} Column
 * @property {(reader: Reader, count: number) => ArrayLike<any>} read
 * @property {(value: any) => unknown} take Checks a result, and copies whatever a later call could
 *   change, such as a part of a scan's state. It throws a `Misfit`.
 * @property {(writer: Writer, taken: any[]) => void} write
 * @property {string} [primitive] The `typeof` of the values that `write` can have without `take`.
 *   If one of them does not fit after all, `write` throws.
 */

const HALF_A_PAIR = "a string with half a surrogate pair";

/**
 * @param {any} value
 * @param {string} declared
 */
export function misfit(value, declared) {
  const isObject = typeof value === "object" && value !== null;
  const found = value === null ? "null" : (isObject && value.constructor?.name) || typeof value;
  return new Misfit(`${found} where its type says ${declared}`);
}

/**
 * @param {string} primitive
 * @returns {Pick<Column, "primitive" | "take">}
 */
function ofPrimitive(primitive) {
  return {
    primitive,
    take(value) {
      if (typeof value !== primitive) {
        throw misfit(value, primitive);
      }
      return value;
    },
  };
}

/** @type {Column} */
const bool = {
  ...ofPrimitive("boolean"),
  read: (reader) => Array.from(reader.data(), Boolean),
  write: (writer, values) => writer.numbers(Uint8Array, values),
};

/** @type {Column} */
const f64 = {
  ...ofPrimitive("number"),
  read: (reader) => reader.numbers(Float64Array),
  write: (writer, values) => writer.numbers(Float64Array, values),
};

const BIGINT_LIMIT = 2n ** 63n;

/** @type {Column} */
const s64 = {
  read: (reader) => reader.numbers(BigInt64Array),
  take(value) {
    if (typeof value !== "bigint") {
      throw misfit(value, "bigint");
    } else if (value >= BIGINT_LIMIT || value < -BIGINT_LIMIT) {
      throw new Misfit("a bigint that is out of range for BIGINT");
    }
    return value;
  },
  write: (writer, values) => writer.numbers(BigInt64Array, values),
};

/** @type {Column} */
const string = {
  primitive: "string",
  read(reader) {
    const pieces = reader.text().split("\0");
    pieces.pop();
    const nuls = reader.numbers(Uint32Array);
    let end = 0;
    const rejoined = (/** @type {number} */ count) =>
      pieces.slice(end, (end += count + 1)).join("\0");
    return nuls.length ? Array.from(nuls, rejoined) : pieces;
  },
  take(value) {
    if (typeof value !== "string") {
      throw misfit(value, "string");
    } else if (!value.isWellFormed()) {
      throw new Misfit(HALF_A_PAIR);
    }
    return value;
  },
  write(writer, values) {
    // In this engine `split` searches over ten times as fast as `includes`.
    const hasNuls = values.join("").split("\0", 2).length > 1;
    writer.numbers(Uint32Array, hasNuls ? values.map((it) => it.split("\0").length - 1) : []);
    values.push("");
    const text = values.join("\0");
    values.pop();
    if (!text.isWellFormed()) {
      throw new Misfit(HALF_A_PAIR);
    }
    writer.text.push(text);
  },
};

/** @type {Column} */
const bytes = {
  read(reader) {
    const [lengths, joined] = [reader.numbers(Uint32Array), reader.data()];
    let end = 0;
    // A view would show other rows through its `buffer`.
    return Array.from(lengths, (length) => joined.slice(end, (end += length)));
  },
  take(value) {
    if (!(value instanceof Uint8Array)) {
      throw misfit(value, "Uint8Array");
    }
    return new Uint8Array(value);
  },
  write(writer, values) {
    const lengths = values.map((value) => value.length);
    const joined = new Uint8Array(lengths.reduce((sum, length) => sum + length, 0));
    values.reduce((start, value) => (joined.set(value, start), start + value.length), 0);
    writer.numbers(Uint32Array, lengths);
    writer.data.push(joined);
  },
};

/** @param {bigint} micros */
function toDate(micros) {
  // Division rounds towards zero, which before 1970 is towards the future.
  const date = new Date(Number((micros < 0n ? micros - 999n : micros) / 1000n));
  if (Number.isNaN(date.getTime())) {
    throw new RangeError("a timestamp is out of range for Date");
  }
  return date;
}

/** @type {Column} */
const timestamp = {
  read: (reader) => Array.from(reader.numbers(BigInt64Array), toDate),
  take(value) {
    if (!(value instanceof Date)) {
      throw misfit(value, "Date");
    }
    const millis = value.getTime();
    if (Number.isNaN(millis)) {
      throw new Misfit("an invalid Date");
    }
    return BigInt(millis) * 1000n;
  },
  write: s64.write,
};

/** @type {Record<Scalar, Column>} */
export const SCALARS = { bool, bytes, f64, s64, string, timestamp };

/**
 * A union of string literals.
 *
 * @param {string[]} cases
 * @returns {Column}
 */
export function choices(cases) {
  const known = new Set(cases);
  const declared = cases.map((it) => JSON.stringify(it)).join(" | ");
  return {
    read: string.read,
    take(value) {
      if (!known.has(value)) {
        throw new Misfit(`a value that is not one of ${declared}`);
      }
      return value;
    },
    write: string.write,
  };
}
