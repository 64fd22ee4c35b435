// Opens a source with the TypeScript compiler, which works out only the types that it is asked for.

import module from "node:module";

import { dependency } from "./jco.mjs";

/** @import TypeScript from "typescript" */
/** @import { Source } from "./source.mjs" */

/**
 * @param {Source} source
 */
export function openProgram(source) {
  /** @type {typeof TypeScript} */
  const ts = module.createRequire(import.meta.url)(dependency("typescript-compiler-api"));
  /** @type {TypeScript.CompilerOptions} */
  const options = {
    allowJs: true,
    // All of the language, for results whose types are inferred, and nothing of a browser.
    lib: ["lib.esnext.d.ts"],
    libReplacement: false,
    module: ts.ModuleKind.Preserve,
    moduleDetection: ts.ModuleDetectionKind.Force,
    moduleResolution: ts.ModuleResolutionKind.Bundler,
    noEmit: true,
    strict: true,
    target: ts.ScriptTarget.ESNext,
    types: [],
  };
  const host = ts.createCompilerHost(options);
  host.jsDocParsingMode = ts.JSDocParsingMode.ParseForTypeInfo;
  const program = ts.createProgram([source.file], options, host);
  // The bundler has not seen the modules that hold only types.
  for (const file of program.getSourceFiles()) {
    if (!program.isSourceFileDefaultLibrary(file)) {
      source.note(file.fileName);
    }
  }
  return { ts, program, checker: program.getTypeChecker() };
}

/** @typedef {ReturnType<typeof openProgram>} Compiler */
