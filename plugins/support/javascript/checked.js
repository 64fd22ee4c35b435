// Holds a plugin's functions to their declarations. Left to itself, the engine would turn NaN into
// 0 and 300 into a `u8` of 44, take every `u32` for an `s32`, and miss a function that is not there
// until it is called.

/**
 * Where a value has integers. `null` is a part that has none.
 *
 * @typedef {null | string | { items: Shape } | { fields: Record<string, Shape> }} Shape
 * @typedef {(value: any) => any} Convert
 */

/** @type {Convert} */
const same = (value) => value;

/**
 * @param {string} type
 * @returns {Convert}
 */
function fromHost(type) {
  return type === "u32" ? (value) => value >>> 0 : same;
}

/**
 * @param {string} type
 * @returns {Convert}
 */
function toHost(type) {
  const bits = Number(type.slice(1));
  const [least, limit] = type[0] === "u" ? [0, 2 ** bits] : [-(2 ** (bits - 1)), 2 ** (bits - 1)];
  // The engine can misjudge a negative BigInt beside a Number, so each meets its own kind.
  const [bigLeast, bigLimit] = [BigInt(least), BigInt(limit)];
  return (value) => {
    const fits =
      typeof value === "bigint"
        ? value >= bigLeast && value < bigLimit
        : Number.isSafeInteger(value) && value >= least && value < limit;
    if (!fits) {
      throw new RangeError(`result: ${value} is not a value of ${type}`);
    }
    return bits === 64 ? BigInt(value) : Number(value) | 0;
  };
}

/**
 * Copies a value with each integer converted. What is absent is left for the engine to judge.
 *
 * @param {Shape} shape
 * @param {(type: string) => Convert} integer
 * @returns {Convert}
 */
function converter(shape, integer) {
  if (shape === null) {
    return same;
  }
  /** @type {Convert} */
  let convert;
  if (typeof shape === "string") {
    convert = integer(shape);
  } else if ("items" in shape) {
    const item = converter(shape.items, integer);
    const isBytes = shape.items === "u8";
    convert = (list) => (isBytes && list instanceof Uint8Array ? list : [...list].map(item));
  } else {
    const names = Object.keys(shape.fields);
    const fields = Object.values(shape.fields).map((field) => converter(field, integer));
    convert = (whole) => {
      /** @type {any} */
      const copy = Array.isArray(whole) ? [] : {};
      names.forEach((name, at) => (copy[name] = fields[at](whole[name])));
      return copy;
    };
  }
  return (value) => (value === null || value === undefined ? value : convert(value));
}

/**
 * The function `name` of `owner`, with its integers converted on the way in and out.
 *
 * @param {any} owner
 * @param {string} name
 * @param {Shape[]} shapes Those of the result, and then of each parameter.
 * @param {string} path What the author knows it as.
 * @returns {Function}
 */
export function checked(owner, name, [result, ...parameters], path) {
  if (typeof owner?.[name] !== "function") {
    throw new Error(`plugin.wit declares ${path}, which plugin.js does not export`);
  }
  const call = owner[name].bind(owner);
  const out = converter(result, toHost);
  if (!JSON.stringify(parameters).includes('"u32"')) {
    return result === null ? call : (/** @type {unknown[]} */ ...values) => out(call(...values));
  }
  const into = parameters.map((shape) => converter(shape, fromHost));
  return (/** @type {unknown[]} */ ...values) => out(call(...values.map((it, at) => into[at](it))));
}
