// What a build tells the guest about a source.

/**
 * A type of the author's. These are the types of wit/described.wit, and two more: `optional` is an
 * option whose `none` is `undefined`, and `dictionary` is a map that is a plain object.
 */
export type Shape =
  | Scalar
  | { enum: string[] }
  | { option: Shape }
  | { optional: Shape }
  | { list: Shape }
  | { map: [Shape, Shape] }
  | { dictionary: Shape }
  | { record: [string, Shape][] }
  | { tuple: Shape[] };

export type Scalar = "bool" | "bytes" | "f64" | "s64" | "string" | "timestamp";

/** A scalar function, or one method of an aggregate or a scan. */
export interface Signature {
  exported: string;
  method?: string;
  /** Its `file:line`, for a reason that has no line of its own. */
  place: string;
  /** Without the state of `step` or `scan`. */
  parameters: Shape[];
  /** For `step` that is the state. */
  result: Shape;
  /** An option of the state, for `step` and `scan`. */
  state?: Shape;
}

/** By each line of the bundle that is the author's: the byte at which a `file:line` begins. */
export type Places = Record<number, [number, string][]>;

export interface Manifest {
  /** The answer to `start`. */
  description: object[];
  routines: Signature[];
  places: Places;
  /** A script that sets the variable `exported`. */
  bundle: string;
}
