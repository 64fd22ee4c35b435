// Notes what the bundler reads, and says why some imports cannot be had.

import { existsSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import path from "node:path";

/** @import { Plugin } from "rolldown" */
/** @import { Source } from "./source.mjs" */

/** The id of a module that only throws is this, and its message. */
const REFUSAL = "\0refusal:";
/** Only the author's modules get it, since a package would take it for all of `node:fs`. */
const FS = {
  id: "\0node:fs",
  code: `const fs = globalThis["wasmhost:fs"];
    export const { readFileSync } = fs;
    export default fs;`,
};
/** The packages with which others load their native code. */
const LOADERS = /^(bindings|node-gyp-build.*|(@mapbox\/)?node-pre-gyp)$/;
const ENDINGS = ["", ".ts", ".js", ".json", "/index.ts", "/index.js"];

/** @param {string} folder That of a package. */
function isNative(folder) {
  const manifest = path.join(folder, "package.json");
  const { binary, gypfile, napi } = existsSync(manifest)
    ? JSON.parse(readFileSync(manifest, "utf8").trim())
    : {};
  return Boolean(binary || gypfile || napi) || existsSync(path.join(folder, "binding.gyp"));
}

/**
 * Notes the places where a missing module may appear.
 *
 * @param {Source} source
 * @param {string} specifier
 * @param {string} folder
 */
function noteMissing(source, specifier, folder) {
  if (specifier.startsWith(".")) {
    const stem = path.join(folder, specifier.replace(/\.js$/, ""));
    ENDINGS.forEach((ending) => source.note(stem + ending));
  } else {
    source.notePackages(folder);
    if (folder !== path.dirname(folder)) {
      noteMissing(source, specifier, path.dirname(folder));
    }
  }
}

/**
 * What cannot be had becomes a module that throws, rather than an error of the build, since packages
 * often try for such a module and do without it.
 *
 * @param {Source} source
 * @returns {Plugin}
 */
export function imports(source) {
  return {
    name: "wasmhost",
    async resolveId(specifier, importer, { kind }) {
      if (!importer) {
        return null;
      }
      const owner = source.packageOf(importer);
      const refuse = (/** @type {string} */ what) =>
        `${REFUSAL}${owner?.name ?? source.nameOf(importer)} needs ${what}`;
      const native = () => refuse("native code, which cannot run in WebAssembly");
      if (LOADERS.test(specifier) || specifier.endsWith(".node")) {
        return native();
      }
      if (!owner && /^(node:)?fs$/.test(specifier)) {
        return FS.id;
      }
      const found = await this.resolve(specifier, importer, { kind });
      if (found && !found.external) {
        return found.id.endsWith(".node") ? native() : found;
      } else if (owner && isNative(owner.folder)) {
        return native();
      } else if (isBuiltin(specifier)) {
        return refuse(`the Node.js built-in ${specifier}, which a plugin does not have`);
      } else if (specifier.startsWith("wasmhost:")) {
        return refuse(`${specifier}, which is for a plugin.wit; settings are in process.env`);
      }
      noteMissing(source, specifier, owner ? source.folder : path.dirname(importer));
      const mayBeOptional = owner && kind !== "import-statement";
      return mayBeOptional ? refuse(`${specifier}, which is not installed`) : null;
    },
    load(id) {
      if (id.startsWith(REFUSAL)) {
        const message = JSON.stringify(id.slice(REFUSAL.length));
        // As CommonJS, it may be asked for any name.
        return { code: `module.exports = {}; throw new Error(${message});`, moduleType: "js" };
      } else if (id === FS.id) {
        return { code: FS.code, moduleType: "js" };
      } else if (path.isAbsolute(id)) {
        source.note(id);
      }
    },
  };
}
