"""The entry of a Python plugin.

A guest has no files, so a module is there only if the build has imported it. This imports those that
the plugin and its libraries would import only once a function needs them.
"""

import ast
import contextlib
import encodings
import importlib
import importlib.util
import pathlib
import pkgutil
import sys
from collections.abc import Iterator
from types import ModuleType

from componentize_py_types import Err
from plugin import *

# What the standard library imports only to test, debug or explain itself.
SKIPPED = {"__main__", "_colorize", "argparse", "asyncio", "doctest", "pdb", "pydoc", "unittest"}


def imports_in(module: ModuleType) -> Iterator[str]:
    """The modules that `import` statements name, wherever they stand."""
    file = getattr(module, "__file__", None) or ""
    if not file.endswith(".py"):
        return
    for node in ast.walk(ast.parse(pathlib.Path(file).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            written = "." * node.level + (node.module or "")
            package = importlib.util.resolve_name(written, module.__package__)
            yield from (package, *(f"{package}.{alias.name}" for alias in node.names))


def import_late_modules() -> None:
    # C code and `encode` name these at run time.
    late = {
        "_strptime",
        *(it.name for it in pkgutil.iter_modules(encodings.__path__, "encodings.")),
    }
    for module in list(sys.modules.values()):
        with contextlib.suppress(Exception):
            late.update(imports_in(module))
    for name in sorted(late):
        # Some are for Windows, or need a library that this Python lacks, or are no module at all.
        with contextlib.suppress(Exception):
            if name.split(".")[0] not in SKIPPED:
                importlib.import_module(name)


import_late_modules()

# It is frozen, and so cannot take the traceback that a `with` block gives it on the way out.
del Err.__setattr__
