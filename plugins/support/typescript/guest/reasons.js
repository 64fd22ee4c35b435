// Puts an exception into the words that a rejected record keeps.

import { show } from "../../javascript/console.js";

/** @import { Places } from "../shapes.js" */

/**
 * The engine gives one name to all evaluated code, such as that which a package generates. Lines
 * that begin this late tell the bundle's frames from those.
 */
export const BUNDLE_OFFSET = 100_000;

const FRAME = /<input>:(\d{6,}):(\d+)/g;

// Enough to reach the author's line from deep within a package.
Object.assign(Error, { stackTraceLimit: 40 });

/** @type {Places} */
let places = {};

/** @param {Places} ofBundle */
export function usePlaces(ofBundle) {
  places = ofBundle;
}

/** A result is not of its declared type. It is no `Error`, since it needs no stack. */
export class Misfit {
  /** @param {string} what Completes "returned …". */
  constructor(what) {
    this.what = what;
  }
}

/**
 * The innermost line of the author's own in a stack trace.
 *
 * @param {string} stack
 * @returns {string | undefined}
 */
function placeIn(stack) {
  FRAME.lastIndex = 0;
  for (let frame; (frame = FRAME.exec(stack));) {
    const parts = places[Number(frame[1]) - BUNDLE_OFFSET];
    if (parts) {
      const column = Number(frame[2]);
      return (parts.findLast(([start]) => start < column) ?? parts[0])[1];
    }
  }
}

/**
 * @param {unknown} thrown
 * @param {string} [place] For what has no stack, such as a thrown string.
 * @returns {string}
 */
export function reason(thrown, place) {
  let words;
  try {
    if (thrown instanceof Error) {
      words = `${thrown.name}: ${thrown.message}`;
      place = placeIn(`${thrown.stack}`) ?? place;
    } else {
      words = thrown instanceof Misfit ? `returned ${thrown.what}` : `${show(thrown)}`;
    }
  } catch {
    words ??= "an exception that cannot be shown";
  }
  return words.toWellFormed() + (place ? ` (${place})` : "");
}

/**
 * The engine gives no line for a mistake in a regular expression, which the bundler does not check.
 * This finds the author's line that has the same mistake when it is compiled alone.
 *
 * @param {SyntaxError} error
 * @param {string} bundle
 * @returns {string | undefined}
 */
export function placeOfSyntaxError(error, bundle) {
  const lines = bundle.split("\n");
  for (const [line, parts] of Object.entries(places)) {
    try {
      new Function(lines[Number(line) - 1]);
    } catch (alone) {
      if (`${alone}` === `${error}`) {
        return parts[0][1];
      }
    }
  }
}
