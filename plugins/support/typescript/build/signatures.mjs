// Finds a module's SQL functions, and describes them to the host and the guest.

import { Callable } from "./callable.mjs";
import { companions } from "./companions.mjs";
import { openProgram } from "./compiler.mjs";
import { Unusable, described } from "./types.mjs";

/** @import TypeScript from "typescript" */
/** @import { Manifest, Signature } from "../shapes.js" */
/** @import { Companion } from "./companions.mjs" */
/** @import { Compiler } from "./compiler.mjs" */
/** @import { Source } from "./source.mjs" */

/** @typedef {Omit<Signature, "exported">} Routine */
/** @typedef {{ description: object, routines: Routine[], companions?: Companion[] }} Found */
/** @typedef {(method?: string) => Callable} Open Opens an export, or one of its methods. */

const AGGREGATE =
  "an aggregate needs step(state: S | null, …): S, merge(a: S, b: S): S and finish(state: S): R";
const SCAN = "a scan needs scan(state: S | null, …): [S | null, R]";

/**
 * @param {Open} open
 * @returns {Found}
 */
function scalar(open) {
  const call = open();
  const { description, routine } = call.giving(() => call.shape("its result", call.returns));
  return { description, routines: [routine] };
}

/**
 * @param {Open} open
 * @returns {Found}
 */
function aggregate(open) {
  const [step, merge, finish] = ["step", "merge", "finish"].map(open);
  const { checker } = step.compiler;
  const { option, shape, type } = step.takeState(AGGREGATE);
  const isSound =
    merge.parameters.length === 2 &&
    finish.parameters.length === 1 &&
    [step, merge].every((it) => checker.isTypeAssignableTo(it.returns, type)) &&
    [...merge.parameters, ...finish.parameters].every((it) =>
      checker.isTypeAssignableTo(type, it.type),
    );
  if (!isSound) {
    throw step.unusable(AGGREGATE);
  }
  const { description, routine } = step.giving(() => finish.shape("its result", finish.returns));
  return {
    description: { ...description, aggregate: described(shape) },
    routines: [
      { ...routine, method: "step", result: shape, state: option },
      { method: "merge", place: merge.place, parameters: [shape, shape], result: shape },
      { method: "finish", place: finish.place, parameters: [shape], result: routine.result },
    ],
  };
}

/**
 * @param {Open} open
 * @returns {Found}
 */
function scan(open) {
  const call = open("scan");
  const { checker } = call.compiler;
  const { option, shape, type } = call.takeState(SCAN);
  const returns = /** @type {TypeScript.TypeReference} */ (call.returns);
  const parts = checker.isTupleType(returns) ? checker.getTypeArguments(returns) : [];
  if (parts.length !== 2 || !checker.isTypeAssignableTo(parts[0].getNonNullableType(), type)) {
    throw call.unusable(SCAN);
  }
  const { description, routine } = call.giving(() => call.shape("its result", parts[1]));
  return {
    description: { ...description, scan: described(shape) },
    routines: [{ ...routine, method: "scan", state: option }],
  };
}

/**
 * @param {Compiler} compiler
 * @param {Source} source
 * @param {TypeScript.Symbol} symbol
 * @returns {Found | undefined} Nothing for an export that is not meant as a function.
 */
function analyse(compiler, source, symbol) {
  const { ts, checker } = compiler;
  /** @param {TypeScript.Symbol} declared */
  const placeOf = ({ valueDeclaration = symbol.valueDeclaration }) => {
    const file = valueDeclaration?.getSourceFile();
    const line = file?.getLineAndCharacterOfPosition(valueDeclaration?.getStart() ?? 0).line ?? 0;
    return `${source.nameOf(file?.fileName ?? source.file)}:${line + 1}`;
  };
  const type = checker.getTypeOfSymbol(symbol);
  /** @type {Open} */
  const open = (method) => {
    const declared = method ? type.getProperty(method) : symbol;
    const all = declared ? checker.getTypeOfSymbol(declared).getCallSignatures() : [];
    const place = placeOf(declared ?? symbol);
    if (all.length !== 1) {
      throw new Unusable(`${all.length ? "it has overloads" : AGGREGATE} (${place})`);
    }
    return new Callable(compiler, all[0], place);
  };
  /** @type {(owner: TypeScript.Type, method: string) => boolean} */
  const has = (owner, method) => {
    const member = owner.getProperty(method);
    return Boolean(member && checker.getTypeOfSymbol(member).getCallSignatures().length);
  };

  const instance = type.getConstructSignatures()[0]?.getReturnType();
  if (type.getCallSignatures().length > 0) {
    return scalar(open);
  } else if (has(type, "step") || has(type, "scan")) {
    const found = has(type, "step") ? aggregate(open) : scan(open);
    const find = (/** @type {string} */ method) => (has(type, method) ? open(method) : undefined);
    return { ...found, companions: companions(find, found.routines[0]) };
  } else if (type.flags & ts.TypeFlags.Any) {
    throw new Unusable(`its type is unknown; declare it (${placeOf(symbol)})`);
  } else if (instance && (has(instance, "step") || has(instance, "scan"))) {
    throw new Unusable(`it is a class; export an object of it (${placeOf(symbol)})`);
  }
}

/**
 * @param {Source} source
 * @param {string[]} bundled The names that the bundle exports.
 * @returns {Pick<Manifest, "description" | "routines">}
 */
export function signatures(source, bundled) {
  const compiler = openProgram(source);
  const { ts, program, checker } = compiler;
  const file = program.getSourceFile(source.file);
  const module = file && checker.getSymbolAtLocation(file);
  /** @type {Pick<Manifest, "description" | "routines">} */
  const all = { description: [], routines: [] };
  for (const exported of module ? checker.getExportsOfModule(module) : []) {
    const { name, flags } = exported;
    const symbol = flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    try {
      const found = symbol.flags & ts.SymbolFlags.Value && analyse(compiler, source, symbol);
      if (found && (name === "default" || !bundled.includes(name))) {
        throw new Unusable("it needs a named export, as in `export function name(…)`");
      } else if (found) {
        /** @type {Record<string, unknown>} */
        const description = { name, routine: all.routines.length, ...found.description };
        all.routines.push(...found.routines.map((it) => ({ exported: name, ...it })));
        for (const { key, types, routine } of found.companions ?? []) {
          description[key] = { routine: all.routines.length, ...types };
          all.routines.push({ exported: name, ...routine });
        }
        all.description.push(description);
      }
    } catch (error) {
      if (!(error instanceof Unusable)) {
        throw error;
      }
      all.description.push({ name, unusable: error.message });
    }
  }
  return all;
}
