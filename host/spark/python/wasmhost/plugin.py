"""A plugin, and calls of it on Arrow arrays."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from wasmhost import _sandbox
from wasmhost._sandbox import MAX_FILE_BYTES, MEMORY_BYTES, TIMEOUT_SECONDS, Instance, bundled

# A plugin is compiled by a Python of its own. It loads only the module, since pyarrow is slow to.
_COMPILER = """
import importlib.util, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
spec = importlib.util.spec_from_file_location("_sandbox", sys.argv[1])
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
module.serve_as_compiler()
"""


@dataclass(frozen=True)
class Function:
    """A function that gives one result for each row."""

    name: str
    parameters: list[pa.Field]
    returns: pa.DataType
    has_fast_path: bool


class Answers(NamedTuple):
    """For each row a value, or else NULL and the reason why the row was refused."""

    values: pa.Array
    reasons: pa.Array


class Plugin:
    """A WebAssembly component in the sandbox.

    `file` is its path, or that of a source file or a project's folder, which is then built.
    `jsonparse.wasm` and `strlen.wasm` are built in, and serve when no file has that bare name.
    With `wasm`, those bytes are loaded instead. `settings` count as secret.
    `files` is a folder that it may read at `/data`, as that is now.
    The limits are for the whole instance, and for each row.
    """

    def __init__(
        self,
        file: str | PathLike[str],
        *,
        wasm: bytes | None = None,
        settings: Mapping[str, str] | None = None,
        files: str | PathLike[str] | None = None,
        memory_bytes: int = MEMORY_BYTES,
        timeout_seconds: float = TIMEOUT_SECONDS,
    ) -> None:
        self.name = fspath(file)
        self.wasm = _read(self.name) if wasm is None else wasm
        self.settings = dict(settings or {})
        self.files = None if files is None else fspath(files)
        self.memory_bytes = memory_bytes
        self.timeout_seconds = timeout_seconds
        pairs = list(self.settings.items())
        compiler = (sys.executable, ["-P", "-S", "-c", _COMPILER, _sandbox.__file__])
        self._instance = Instance(
            self.name, self.wasm, pairs, self.files, memory_bytes, timeout_seconds, compiler
        )
        self.functions = {it[0]: Function(*it) for it in self._instance.functions()}

    def call(self, function: str, *arguments: object, rows: int | None = None) -> Answers:
        """Calls `function` for each row of the arrays. Any other argument serves all rows.

        Without an array, `rows` says how many there are.
        """
        lengths = {len(it) for it in arguments if isinstance(it, pa.Array | pa.ChunkedArray)}
        lengths.update([] if rows is None else [rows])
        if len(lengths) > 1:
            raise ValueError("the arrays differ in length")
        arrays = [_array(argument) for argument in arguments]
        if function in self.functions:
            parameters = self.functions[function].parameters
            for place, (array, parameter) in enumerate(zip(arrays, parameters, strict=False)):
                # Spark's strings may not be UTF-8. As bytes, such a one costs only its own row.
                if array.type == parameter.type == pa.string():
                    arrays[place] = array.cast(pa.binary())
        return Answers(*self._instance.call(function, arrays, lengths.pop() if lengths else 1))


def _read(name: str) -> bytes:
    if (built := _sandbox.build(name)) is not None:
        return built
    try:
        with Path(name).open("rb") as file:
            # That is enough for the sandbox to refuse a file that is too large.
            return file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        if (wasm := bundled(name)) is None:
            raise
        return wasm


def _array(argument: object) -> pa.Array:
    if isinstance(argument, pa.ChunkedArray):
        return argument.combine_chunks()
    return argument if isinstance(argument, pa.Array) else pa.array([argument])
