"""Makes the interpreter look to a source as an ordinary Python does."""

import gc
import importlib
import importlib.util
import json
import os
import pathlib
import random
import sys
import zoneinfo
from types import ModuleType

import wasmhost_http
import wasmhost_json
from wasmhost_reasons import OWN_FOLDER, NativeCodeError

LIBRARY = pathlib.Path("/python")
# Every instance has these ready. It would otherwise compile each from its source.
PRELOADED = [
    "_strptime",
    "base64",
    "bisect",
    "calendar",
    "collections.abc",
    "copy",
    "csv",
    "encodings.ascii",
    "encodings.cp1252",
    "encodings.idna",
    "encodings.latin_1",
    "encodings.utf_8_sig",
    "encodings.utf_16",
    "fractions",
    "gzip",
    "hashlib",
    "heapq",
    "hmac",
    "html",
    "importlib.metadata",
    "importlib.resources",
    "ipaddress",
    "logging",
    "math",
    "statistics",
    "string",
    "tarfile",
    "textwrap",
    "threading",
    "traceback",
    "unicodedata",
    "urllib.parse",
    "uuid",
]
# Parts of the library that are of no use without a screen or an installer.
LEFT_OUT = {"__pycache__", "ensurepip", "idlelib", "pydoc_data", "test", "tkinter", "turtledemo"}


def prepare() -> None:
    """Runs in the build, and hands it the standard library, for plugins to carry."""
    for module in PRELOADED:
        importlib.import_module(module)
    copies = pathlib.Path(__file__).with_name("library")
    for source in LIBRARY.rglob("*.py"):
        name = source.relative_to(LIBRARY)
        if LEFT_OUT.isdisjoint(name.parts):
            (copies / name).parent.mkdir(parents=True, exist_ok=True)
            (copies / name).write_bytes(source.read_bytes())
    json.loads = wasmhost_json.loads
    wasmhost_http.install()
    os.environ.clear()
    sys.dont_write_bytecode = True
    sys.path[:] = [str(LIBRARY), OWN_FOLDER, "/packages"]
    sys.path_importer_cache.clear()
    # Not /usr/share/zoneinfo, since dateutil would misread files of this newer format as UTC.
    zoneinfo.reset_tzpath(["/zoneinfo"])
    gc.collect()
    # Instances share the build's pages until they write to them, as a collection would to all.
    gc.freeze()


class NativeModules:
    """The last of the finders. It knows why some modules are missing."""

    def __init__(self, names: list[str]) -> None:
        self.names = frozenset(names)

    def find_spec(self, name: str, *_: object) -> None:
        if name in self.names:
            raise NativeCodeError(name)


def import_main() -> ModuleType:
    """Runs the author's top level."""
    manifest = json.loads(pathlib.Path("/manifest.json").read_bytes())
    sys.meta_path.append(NativeModules(manifest["native"]))
    # The build has seeded it, so every instance would draw the same numbers.
    random.seed()
    os.chdir(OWN_FOLDER)
    path = pathlib.Path(OWN_FOLDER, manifest["main"])
    is_taken = path.stem in sys.stdlib_module_names or path.stem in sys.modules
    spec = importlib.util.spec_from_file_location("__plugin__" if is_taken else path.stem, path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
