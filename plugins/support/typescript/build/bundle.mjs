// Makes one script of a module and all that it imports.

import { pathToFileURL } from "node:url";
import { stripVTControlCharacters } from "node:util";

import { imports } from "./imports.mjs";
import { dependency } from "./jco.mjs";
import { Problem } from "./problem.mjs";

/** @import { OutputChunk, RolldownLog } from "rolldown" */
/** @import { Source } from "./source.mjs" */

const SHOWN_ERRORS = 5;

/**
 * @param {Source} source
 * @param {Record<string, string>} alias Files that stand in for modules.
 * @returns {Promise<OutputChunk>}
 */
export async function bundle(source, alias = {}) {
  /** @type {typeof import("rolldown")} */
  const { rolldown } = await import(pathToFileURL(dependency("rolldown")).href);
  /** @type {RolldownLog[]} */
  const missing = [];
  let chunk;
  try {
    const build = await rolldown({
      input: source.file,
      cwd: source.folder,
      platform: "neutral",
      // A package's build for web workers needs neither Node.js nor a page.
      resolve: {
        alias,
        aliasFields: [["browser"]],
        conditionNames: ["worker", "browser"],
        mainFields: ["browser", "module", "main"],
      },
      // These two would make the result depend on where the source lies.
      tsconfig: false,
      experimental: { attachDebugInfo: "none" },
      plugins: [imports(source)],
      onLog: (_, log) => void (log.code === "UNRESOLVED_IMPORT" && missing.push(log)),
    });
    const { output } = await build.generate({
      dir: source.folder,
      format: "iife",
      name: "exported",
      exports: "named",
      codeSplitting: false,
      comments: { jsdoc: false, annotation: false },
      sourcemap: "hidden",
      sourcemapExcludeSources: true,
    });
    [chunk] = output;
  } catch (/** @type {any} */ error) {
    throw problem(error.errors ?? [error], source);
  }
  if (missing.length > 0) {
    throw problem(missing, source);
  }
  return chunk;
}

/**
 * @param {RolldownLog[]} errors
 * @param {Source} source
 */
function problem(errors, source) {
  const lines = errors.slice(0, SHOWN_ERRORS).map(({ code, exporter, id, loc, message }) => {
    const file = loc?.file ?? id;
    const place = file && loc ? `${source.nameOf(file)}:${loc.line}: ` : "";
    // The rest is a drawing of the line.
    const [words] = stripVTControlCharacters(message)
      .replace(/^\[\w+\] /, "")
      .split("\n");
    if (code === "UNRESOLVED_IMPORT" && exporter) {
      return `${place}cannot find ${exporter}`;
    }
    // The bundler's advice on this is to change its own options.
    return place + (words.includes("top-level await") ? "a plugin cannot await" : words);
  });
  const absent = errors.find((it) => it.code === "UNRESOLVED_IMPORT")?.exporter;
  const name = absent?.match(/^(@[\w.-]+\/)?\w[\w.-]*(?=$|\/)/)?.[0];
  return new Problem(lines.join("\n"), name && `install it with: npm install ${name}`);
}
