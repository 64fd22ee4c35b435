// The methods that may stand beside `scan` or `step`: `migrate`, `timer` and `onTimer`.

import { described } from "./types.mjs";

/** @import { Shape } from "../shapes.js" */
/** @import { Callable } from "./callable.mjs" */
/** @import { Routine } from "./signatures.mjs" */

/** @typedef {{ key: string, types: object, routine: Routine }} Companion */

/**
 * @param {Shape} shape
 * @returns {Shape}
 */
function required(shape) {
  if (typeof shape === "object" && "option" in shape) {
    return shape.option;
  }
  return typeof shape === "object" && "optional" in shape ? shape.optional : shape;
}

/**
 * All their types but the old state's follow from `main`.
 *
 * @param {(method: string) => Callable | undefined} find
 * @param {Routine} main `scan` or `step`.
 * @returns {Companion[]}
 */
export function companions(find, main) {
  const state = required(main.state ?? main.result);
  /** @type {[method: string, key: string, result: Shape][]} */
  const wanted = [["migrate", "migrate", state]];
  if (find("onTimer")) {
    const both = { tuple: [{ option: state }, { option: required(main.result) }] };
    wanted.push(["timer", "timer", { option: "timestamp" }], ["onTimer", "on_timer", both]);
  }
  return wanted.flatMap(([method, key, result]) => {
    const call = find(method);
    if (!call) {
      return [];
    }
    const isMigrate = method === "migrate";
    if (call.parameters.length > 1 || (isMigrate && call.parameters.length === 0)) {
      throw call.unusable(`\`${method}\` takes a state and nothing else`);
    }
    const taken = isMigrate ? call.shape("the old state", call.parameters[0].type) : state;
    const types = { parameters: [["state", described(taken)]], result: described(result) };
    return [{ key, types, routine: { method, place: call.place, parameters: [taken], result } }];
  });
}
