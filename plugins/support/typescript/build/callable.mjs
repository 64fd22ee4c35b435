// The declared types of a function.

import { Unusable, described, shapeOf } from "./types.mjs";

/** @import TypeScript from "typescript" */
/** @import { Shape, Signature } from "../shapes.js" */
/** @import { Compiler } from "./compiler.mjs" */

export class Callable {
  /**
   * @param {Compiler} compiler
   * @param {TypeScript.Signature} signature
   * @param {string} place
   */
  constructor(compiler, signature, place) {
    const { ts, checker } = compiler;
    this.compiler = compiler;
    this.place = place;
    this.returns = signature.getReturnType();
    this.parameters = signature.parameters.map((it, at) => {
      const declaration = it.valueDeclaration;
      if (declaration && ts.isParameter(declaration) && ts.isRestParameter(declaration)) {
        throw this.unusable(`parameter \`${it.name}\` has no single place`);
      }
      // The compiler's name for one that is destructured.
      const name = it.name === `__${at}` ? `argument${at + 1}` : it.name;
      return { name, type: checker.getTypeOfSymbol(it) };
    });
    if (this.returns.symbol?.name === "Promise") {
      throw this.unusable("it is async");
    }
  }

  /** @param {string} why */
  unusable(why) {
    return new Unusable(`${why} (${this.place})`);
  }

  /**
   * @param {string} what
   * @param {TypeScript.Type} type
   */
  shape(what, type) {
    try {
      return shapeOf(this.compiler, type);
    } catch (error) {
      throw error instanceof Unusable ? this.unusable(`${what} uses ${error.message}`) : error;
    }
  }

  /**
   * Removes the first parameter, which must be an option.
   *
   * @param {string} rule
   */
  takeState(rule) {
    const first = this.parameters.shift();
    const option = first && this.shape("its state", first.type);
    const isOption = typeof option === "object" && ("option" in option || "optional" in option);
    if (!first || !isOption) {
      throw this.unusable(rule);
    }
    const shape = "option" in option ? option.option : option.optional;
    return { option, shape, type: first.type.getNonNullableType() };
  }

  /**
   * @param {() => Shape} resultShape It is asked last, since a parameter without a type may be why
   *   the result has none.
   * @returns {{ description: object, routine: Omit<Signature, "exported"> }}
   */
  giving(resultShape) {
    const parameters = this.parameters.map((it) => this.shape(`parameter \`${it.name}\``, it.type));
    const named = parameters.map((shape, at) => [this.parameters[at].name, described(shape)]);
    const result = resultShape();
    return {
      description: { parameters: named, result: described(result) },
      routine: { place: this.place, parameters, result },
    };
  }
}
