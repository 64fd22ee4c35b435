// From a shape to the conversion of its columns, and the conversions of the types that have parts.

import { Misfit } from "./reasons.js";
import { SCALARS, choices, misfit } from "./scalars.js";

/** @import { Shape } from "../shapes.js" */
/** @import { Column } from "./scalars.js" */

/**
 * @param {Shape} shape
 * @returns {Column}
 */
export function columnOf(shape) {
  if (typeof shape === "string") {
    return SCALARS[shape];
  } else if ("enum" in shape) {
    return choices(shape.enum);
  } else if ("option" in shape) {
    return options(columnOf(shape.option), null);
  } else if ("optional" in shape) {
    return options(columnOf(shape.optional), undefined);
  } else if ("list" in shape) {
    return lists(columnOf(shape.list));
  } else if ("map" in shape) {
    return maps(shape.map, "Map", (entries) => new Map(entries), entriesOfMap);
  } else if ("dictionary" in shape) {
    return maps(["string", shape.dictionary], "Record", Object.fromEntries, entriesOfObject);
  } else if ("record" in shape) {
    return records(shape.record, "an object", () => ({}), isObject);
  }
  const { length } = shape.tuple;
  const fits = (/** @type {unknown} */ value) => Array.isArray(value) && value.length <= length;
  return records([...shape.tuple.entries()], `a tuple of ${length}`, () => [], fits);
}

/**
 * Not an array, a `Map` or a `Promise`, whose fields would all pass for absent.
 *
 * @param {any} value
 */
function isObject(value) {
  return Object.prototype.toString.call(value) === "[object Object]";
}

/** @param {unknown} value */
function entriesOfMap(value) {
  return value instanceof Map ? [...value] : undefined;
}

/** @param {any} value */
function entriesOfObject(value) {
  return isObject(value) ? Object.entries(value) : undefined;
}

/**
 * @param {Column} inner
 * @param {null | undefined} none
 * @returns {Column}
 */
function options(inner, none) {
  return {
    primitive: inner.primitive,
    read(reader, count) {
      const flags = reader.data();
      const values = inner.read(reader, flags.length ? flags.filter(Boolean).length : count);
      let next = 0;
      return flags.length ? Array.from(flags, (flag) => (flag ? values[next++] : none)) : values;
    },
    take: (value) => (value === null || value === undefined ? null : inner.take(value)),
    write(writer, values) {
      const hasGaps = values.includes(null);
      writer.numbers(Uint8Array, hasGaps ? values.map((value) => value !== null) : []);
      inner.write(writer, hasGaps ? values.filter((value) => value !== null) : values);
    },
  };
}

/**
 * @param {Column} item
 * @returns {Column}
 */
function lists(item) {
  return {
    read(reader) {
      const lengths = reader.numbers(Uint32Array);
      const total = lengths.reduce((sum, length) => sum + length, 0);
      const items = Array.from(item.read(reader, total));
      let end = 0;
      return Array.from(lengths, (length) => items.slice(end, (end += length)));
    },
    take(value) {
      if (!Array.isArray(value)) {
        throw misfit(value, "an array");
      }
      // Unlike `map`, this visits the holes of a sparse array.
      return Array.from(value, item.take);
    },
    write(writer, values) {
      const lengths = values.map((value) => value.length);
      writer.numbers(Uint32Array, lengths);
      item.write(writer, values.flat());
    },
  };
}

/**
 * They are laid out as lists of pairs are.
 *
 * @param {[Shape, Shape]} entry
 * @param {string} declared
 * @param {(entries: [any, unknown][]) => unknown} make
 * @param {(value: unknown) => unknown[] | undefined} entriesOf
 * @returns {Column}
 */
function maps(entry, declared, make, entriesOf) {
  const pairs = lists(columnOf({ tuple: entry }));
  return {
    read: (reader, count) => Array.from(pairs.read(reader, count), make),
    take(value) {
      const entries = entriesOf(value);
      if (!entries) {
        throw misfit(value, declared);
      }
      return pairs.take(entries);
    },
    write: pairs.write,
  };
}

/**
 * Objects, or tuples. What it takes is an array of the fields.
 *
 * @param {[string | number, Shape][]} fields
 * @param {string} declared
 * @param {() => any} empty
 * @param {(value: unknown) => boolean} fits
 * @returns {Column}
 */
function records(fields, declared, empty, fits) {
  const names = fields.map(([name]) => name);
  const columns = fields.map(([, shape]) => columnOf(shape));
  const takes = columns.map((column) => column.take);
  return {
    read(reader, count) {
      const values = Array.from({ length: count }, empty);
      names.forEach((name, at) => {
        const column = columns[at].read(reader, count);
        for (let row = 0; row < count; row++) {
          if (column[row] !== undefined || typeof name === "number") {
            values[row][name] = column[row];
          }
        }
      });
      return values;
    },
    take(value) {
      if (!fits(value)) {
        throw misfit(value, declared);
      }
      const taken = [];
      try {
        for (let at = 0, count = names.length; at < count; at++) {
          taken[at] = takes[at](value[names[at]]);
        }
      } catch (error) {
        if (error instanceof Misfit && typeof names[0] === "string") {
          error.what += `, in \`${names[taken.length]}\``;
        }
        throw error;
      }
      return taken;
    },
    write(writer, values) {
      columns.forEach((column, at) => {
        const field = values.map((value) => value[at]);
        column.write(writer, field);
      });
    },
  };
}
