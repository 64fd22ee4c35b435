// From a type of TypeScript's to a shape.

/** @import TypeScript from "typescript" */
/** @import { Shape } from "../shapes.js" */
/** @import { Compiler } from "./compiler.mjs" */

/** Ends the expansion of a generic type that contains ever new types. */
const MAX_DEPTH = 32;

/** Why SQL cannot call a function. */
export class Unusable extends Error {}

/**
 * @param {Compiler} compiler
 * @param {TypeScript.Type} type
 * @param {TypeScript.Type[]} within The types that this one is a part of.
 * @returns {Shape}
 */
export function shapeOf(compiler, type, within = []) {
  const { ts, checker } = compiler;
  const { Any, BigIntLike, BooleanLike, Null, NumberLike, StringLike, VoidLike } = ts.TypeFlags;
  /** @param {string} why */
  const unusable = (why) => {
    const name = checker.typeToString(type).replace(/import\(".*?"\)\./g, "");
    return new Unusable(`\`${name}\`, which ${why}`);
  };
  if (type.flags & Any) {
    throw new Unusable("`any`, or a type that cannot be found; declare its type");
  } else if (within.includes(type) || within.length > MAX_DEPTH) {
    throw unusable("contains itself");
  }

  const all = type.isUnion() ? type.types : [type];
  const members = all.filter((it) => !(it.flags & (Null | VoidLike)));
  // A branded primitive, such as `string & { brand: "id" }`, is an intersection.
  const areAll = (/** @type {number} */ flags) =>
    members.length > 0 &&
    members.every((it) => (it.isIntersection() ? it.types : [it]).some((it) => it.flags & flags));
  /** @type {Shape | undefined} */
  let shape;
  if (members.length > 0 && members.every((it) => it.isStringLiteral())) {
    // The compiler's own order depends on the rest of the source.
    shape = { enum: [...new Set(members.map((it) => it.value))].sort() };
  } else if (areAll(StringLike)) {
    shape = "string";
  } else if (areAll(NumberLike)) {
    shape = "f64";
  } else if (areAll(BigIntLike)) {
    shape = "s64";
  } else if (areAll(BooleanLike)) {
    shape = "bool";
  } else if (members.length === 1 && members[0] !== type) {
    shape = shapeOf(compiler, members[0], within);
  } else if (type.flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection)) {
    shape = ofObject(compiler, type, (part) => shapeOf(compiler, part, [...within, type]));
  }
  if (!shape) {
    throw unusable("has no SQL form");
  } else if (members.length === all.length) {
    return shape;
  }
  return all.some((it) => it.flags & Null) ? { option: shape } : { optional: shape };
}

/**
 * @param {Compiler} compiler
 * @param {TypeScript.Type} type
 * @param {(type: TypeScript.Type) => Shape} part
 * @returns {Shape | undefined}
 */
function ofObject({ ts, program, checker }, type, part) {
  const parts = () =>
    checker.getTypeArguments(/** @type {TypeScript.TypeReference} */ (type)).map(part);
  const isOfLanguage = type.symbol?.declarations?.some((it) =>
    program.isSourceFileDefaultLibrary(it.getSourceFile()),
  );
  const name = isOfLanguage ? type.symbol.name : "";
  if (checker.isTupleType(type)) {
    const { target } = /** @type {TypeScript.TupleTypeReference} */ (type);
    return target.combinedFlags & ts.ElementFlags.Variable ? undefined : { tuple: parts() };
  } else if (checker.isArrayType(type)) {
    return { list: parts()[0] };
  } else if (name === "Map" || name === "ReadonlyMap") {
    const [key, value] = parts();
    return { map: [key, value] };
  } else if (name === "Uint8Array") {
    return "bytes";
  } else if (name === "Date") {
    return "timestamp";
  }

  const fields = checker.getPropertiesOfType(type);
  const indexes = checker.getIndexInfosOfType(type);
  if (fields.length === 0 && indexes.length === 1) {
    const isByString = indexes[0].keyType.flags & ts.TypeFlags.String;
    return isByString ? { dictionary: part(indexes[0].type) } : undefined;
  }
  // An argument is a plain object, with no methods and no class.
  const isData =
    fields.length > 0 &&
    indexes.length + type.getCallSignatures().length === 0 &&
    !(type.symbol?.flags & ts.SymbolFlags.Class) &&
    fields.every((it) => !(it.flags & ts.SymbolFlags.Method) && !/^__(@|proto__$)/.test(it.name));
  if (isData) {
    return { record: fields.map((it) => [it.name, part(checker.getTypeOfSymbol(it))]) };
  }
}

/**
 * A shape as wit/described.wit spells it.
 *
 * @param {Shape} shape
 * @returns {unknown}
 */
export function described(shape) {
  return JSON.parse(JSON.stringify(shape), (_, part) => {
    if (part.optional) {
      return { option: part.optional };
    }
    return part.dictionary ? { map: ["string", part.dictionary] } : part;
  });
}
