// Finds the packages that came with jco, so that an author installs nothing else.

import { realpathSync } from "node:fs";
import { createRequire } from "node:module";
import process from "node:process";

import { Problem } from "./problem.mjs";

/** Node is about to run it, by way of whatever shim a package manager has put on the PATH. */
export const JCO = realpathSync(process.argv[1]);

/**
 * The file of the last of `names`, each of which is a dependency of the one before.
 *
 * @param {string[]} names
 * @returns {string}
 */
export function dependency(...names) {
  try {
    return names.reduce((from, name) => createRequire(from).resolve(name), JCO);
  } catch {
    throw new Problem(
      `this version of \`jco\` comes without ${names.at(-1)}`,
      process.env.INSTALL_JCO,
    );
  }
}
