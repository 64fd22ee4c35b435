"""Prints the licence of each crate in the binary, with the texts that come with those crates."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path

NAMES = ("licen", "copying", "notice")


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked", "--quiet"], text=True)


def main() -> None:
    tree = cargo("tree", "--package=wasmhost", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    metadata = cargo("metadata", "--format-version=1", "--filter-platform=host-tuple")
    owners: dict[str, list[str]] = defaultdict(list)
    print("These crates are used unchanged, and Cargo fetches their sources by name and version.\n")
    for crate in json.loads(metadata)["packages"]:
        name, folder = f"{crate['name']} v{crate['version']}", Path(crate["manifest_path"]).parent
        if name not in linked or crate["source"] is None:
            continue
        print(f"{name}: {crate['license']}")
        # A crate that builds a C library has its licence further down.
        for file in sorted(folder.rglob("*")):
            if file.name.lower().startswith(NAMES) and file.is_file():
                owners[file.read_text(errors="replace").strip()].append(name)
    for text, names in owners.items():
        print(f"\n{'=' * 80}\n{', '.join(dict.fromkeys(names))}\n\n{text}")


if __name__ == "__main__":
    main()
