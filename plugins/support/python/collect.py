"""Lists the files that a Python source needs, as JSON. It runs none of the author's code.

    python collect.py MAIN [MODULE...]

The author's own modules are followed from import to import. An installed package is taken whole,
with its data and all that it requires, since no reading of its code would show what it loads late.
"""

import ast
import importlib.metadata
import json
import os
import re
import site
import sys
from collections.abc import Iterator
from pathlib import Path

NATIVE = (".so", ".pyd", ".dylib")
# Where a source is too new for this Python to parse.
IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+\S+[ \t]+)?import[ \t]+(?:\([^)]*\)|.*)", re.MULTILINE)


def statements(source: bytes) -> Iterator[ast.AST]:
    try:
        yield from ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):
        for found in IMPORT.findall(source.decode("utf-8-sig", errors="replace")):
            if found.strip().encode() != source:
                yield from statements(found.strip().encode())


def imports(file: Path, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Each as the parts of its whole name. The last of those may be no module."""
    for node in statements(file.read_bytes()):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            yield from ((*base, alias.name) for alias in node.names)


class Collection:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.own: dict[str, str] = {}
        self.installed: dict[str, str] = {}
        self.native: set[str] = set()
        self.shadowing: set[str] = set()
        self.inputs: set[str] = set()
        self.seen: set[str] = set()
        self.owners: dict[str, list[str]] | None = None

    def is_new(self, key: str) -> bool:
        is_new = key not in self.seen
        self.seen.add(key)
        return is_new

    def add_own(self, file: Path) -> None:
        """A module beside the main one. It is an input even if it is not there yet."""
        self.inputs.add(str(file))
        name = file.relative_to(self.folder)
        if file.is_file() and self.is_new(str(file)):
            self.own[str(name)] = str(file)
            for parts in imports(file, name.parent.parts):
                namesake = self.folder / f"{parts[0]}.py"
                if parts[0] in sys.stdlib_module_names and namesake != file and namesake.exists():
                    self.shadowing.add(namesake.name)
                    self.inputs.add(str(namesake))
                self.add_import(parts)

    def add_import(self, parts: tuple[str, ...]) -> None:
        if parts[0] in sys.stdlib_module_names:
            return
        folder = self.folder
        for part in parts:
            self.add_own(folder / f"{part}.py")
            if not (folder := folder / part).is_dir():
                break
            self.add_own(folder / "__init__.py")
        if self.own.keys().isdisjoint([f"{parts[0]}.py", f"{parts[0]}/__init__.py"]):
            self.add_installed(parts[0])

    def add_installed(self, module: str) -> None:
        if not self.is_new(f"module {module}"):
            return
        # Installing a package changes its folder.
        self.inputs.update(site.getsitepackages(), [site.getusersitepackages()])
        for folder in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
            self.inputs.update([f"{folder}/{module}", f"{folder}/{module}.py"])
        if self.owners is None:
            self.owners = dict(importlib.metadata.packages_distributions())
        for name in self.owners.get(module, []):
            self.add_distribution(name, set())
        if not any(name.startswith((f"{module}/", f"{module}.")) for name in self.installed):
            self.add_unlisted(module)

    def add_distribution(self, name: str, extras: set[str]) -> None:
        try:
            distribution = importlib.metadata.distribution(name)
        except importlib.metadata.PackageNotFoundError:
            return
        if not self.is_new(f"distribution {distribution.name} {sorted(extras)}"):
            return
        for file in distribution.files or []:
            self.add_file(Path(file), Path(str(file.locate())))
        for requirement in distribution.requires or []:
            found = re.match(r"([\w.-]+)\s*(?:\[(.*?)\])?", requirement)
            needed_for = set(re.findall(r"""extra\s*==\s*['"](.*?)['"]""", requirement))
            if found and (not needed_for or needed_for & extras):
                self.add_distribution(found[1], set(re.findall(r"[\w.-]+", found[2] or "")))

    def add_unlisted(self, module: str) -> None:
        """One that no distribution lists: on PYTHONPATH, editable, or from the system."""
        finders = (finder.find_spec(module, None) for finder in sys.meta_path)
        if not (spec := next(filter(None, finders), None)):
            return
        folders = [Path(folder) for folder in spec.submodule_search_locations or []]
        files = [(module / it.relative_to(top), it) for top in folders for it in top.rglob("*")]
        if not folders and spec.has_location and spec.origin:
            files = [(Path(Path(spec.origin).name), Path(spec.origin))]
        self.inputs.update(map(str, folders))
        for name, file in files:
            if self.add_file(name, file):
                self.inputs.add(str(file))
                for parts in imports(file, name.parent.parts) if file.suffix == ".py" else []:
                    self.add_import(parts)

    def add_file(self, name: Path, file: Path) -> bool:
        if name.parts[0] == ".." or "__pycache__" in name.parts or not file.is_file():
            return False
        if any(suffix in NATIVE for suffix in name.suffixes):
            self.native.add(".".join([*name.parent.parts, name.name.partition(".")[0]]))
        # These tell of this machine's paths.
        elif name.name not in ("RECORD", "direct_url.json") and name.suffix != ".pth":
            self.installed[str(name)] = str(file)
        return True


def main() -> None:
    modules = [Path(argument) for argument in sys.argv[1:]]
    found = Collection(modules[0].parent)
    for module in modules:
        found.add_own(module)
    needs = {"own": found.own, "installed": found.installed, "shadowing": sorted(found.shadowing)}
    json.dump({**needs, "native": sorted(found.native), "inputs": sorted(found.inputs)}, sys.stdout)


if __name__ == "__main__":
    main()
