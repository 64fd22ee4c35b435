// Where an author's files are, and which of them a build has read.

import path from "node:path";

const PACKAGES = "/node_modules/";

export class Source {
  #inputs;

  /**
   * @param {string} file The main one, as a real path.
   * @param {Set<string>} inputs
   */
  constructor(file, inputs) {
    this.file = file;
    this.folder = path.dirname(file);
    this.#inputs = inputs;
  }

  /**
   * The package that a file is in. There is none if the file is the author's own.
   *
   * @param {string} file
   * @returns {{ name: string, folder: string } | undefined}
   */
  packageOf(file) {
    if (`/${path.relative(this.folder, file)}`.includes(PACKAGES)) {
      const start = file.lastIndexOf(PACKAGES) + PACKAGES.length;
      const name = file
        .slice(start)
        .split("/", file[start] === "@" ? 2 : 1)
        .join("/");
      return { name, folder: file.slice(0, start) + name };
    }
  }

  /**
   * A name for a file that is the same wherever the source lies.
   *
   * @param {string} file
   */
  nameOf(file) {
    const owner = this.packageOf(file);
    return path.join(owner?.name ?? "", path.relative(owner?.folder ?? this.folder, file));
  }

  /** @param {string} file One that was read, or would be if it were there. */
  note(file) {
    if (this.packageOf(file)) {
      this.notePackages(file.slice(0, file.indexOf(PACKAGES)));
    } else {
      this.#inputs.add(file);
    }
  }

  /** @param {string} folder Installing a package there changes one of these. */
  notePackages(folder) {
    for (const name of ["package.json", "node_modules", "node_modules/.package-lock.json"]) {
      this.#inputs.add(path.join(folder || "/", name));
    }
  }
}
