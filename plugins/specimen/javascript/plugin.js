// A guest for tests: every type in both directions, and every way to misbehave.

import { get } from "wasmhost:plugin/config@0.1.0";
import { readText } from "wasmhost:plugin/files@0.1.0";

let calls = 0;

/** @type {Uint8Array[]} */
const leaked = [];

/**
 * @template T
 * @param {T} value
 * @returns {T}
 */
const same = (value) => value;

/** @returns {number} */
const descend = () => descend() + 1;

/** @type {Record<string, () => unknown>} */
const orders = {
  panic() {
    throw new Error("told to");
  },
  spin() {
    for (;;);
  },
  recurse: descend,
  hoard: () => leaked.push(new Uint8Array(1 << 30)),
  leak: () => leaked.push(new Uint8Array(1 << 20)),
  chatter() {
    for (let line = 0; line < 1000; line++) {
      console.log("line", line);
    }
  },
};

/** @typedef {{unscaledLow: bigint, unscaledHigh: bigint}} Decimal */
/** @typedef {{mapKey: string, mapValue: Decimal | null}} Balance */

/** @type {(amount: Decimal) => Decimal} */
function negate({ unscaledLow, unscaledHigh }) {
  const unscaled = -((unscaledHigh << 64n) + unscaledLow);
  return { unscaledLow: BigInt.asUintN(64, unscaled), unscaledHigh: unscaled >> 64n };
}

export const functions = {
  sameFlag: same,
  sameNumbers: same,
  sameText: same,
  sameChar: same,
  sameColour: same,
  sameBytes: same,
  sameTimes: same,
  sameMatrix: same,
  sameParcel: same,

  /** @type {(text: string) => number} */
  countChars: (text) => text.length - (text.match(/[\ud800-\udbff]/g)?.length ?? 0),

  /** @type {(text: string, place: number, fallback: string | null) => [string, boolean[]]} */
  nthChar(text, place, fallback) {
    const characters = [...text];
    const found = characters[place] ?? fallback;
    if (found === null) {
      throw `"${text}" has no character ${place}`;
    }
    return [found, characters.map((character) => character === found)];
  },

  /** @type {(n: bigint) => bigint} */
  twice: (n) => (n * 2n) % (1n << 64n),

  negate,

  /** @type {(balances: Balance[]) => Balance[]} */
  negateAll: (balances) =>
    balances.map(({ mapKey, mapValue }) => ({ mapKey, mapValue: mapValue && negate(mapValue) })),

  /** @type {(text: string, times: number) => string} */
  repeat: (text, times) => text.repeat(times),

  setting: get,

  calls: () => ++calls,

  /** @type {(order: string) => string} */
  obey(order) {
    if (order.startsWith("read ")) {
      return readText(order.slice(5));
    }
    orders[order]?.();
    return order;
  },
};

export const joined = {
  /** @type {(state: string | null, part: string) => string} */
  step(state, part) {
    if (part === "bad") {
      throw "a bad part";
    }
    return (state ?? "") + part;
  },

  /** @type {(earlier: string, later: string) => string} */
  merge: (earlier, later) => earlier + later,

  finish: same,
};

export const running = {
  /** @type {(before: bigint | null, n: bigint) => [bigint | null, bigint]} */
  scan(before, n) {
    const sum = ((before ?? 0n) + n) % (1n << 64n);
    return [n ? sum : null, sum];
  },
};
