"""A plugin's functions in PySpark. Importing this module does not import pyspark."""

import io
import tarfile
from collections.abc import Callable, Mapping
from os import PathLike
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from uuid import uuid4

import pyarrow as pa

from wasmhost._sandbox import MEMORY_BYTES, TIMEOUT_SECONDS
from wasmhost.plugin import Answers, Function, Plugin

if TYPE_CHECKING:
    from pyspark.sql import Column, SparkSession

__all__ = ["Refused", "register"]

# A function from arrays to an array, and the type of that.
Form = tuple[Callable[..., pa.Array], pa.DataType]

# Spark keeps an executor's Python processes from task to task, and so they keep their instances.
_loaded: dict[str, Plugin] = {}


class Refused(Exception):
    """A plugin has refused a row."""


class Shipped:
    """A plugin that is sent once to each executor, and loaded there when it is first called."""

    def __init__(self, spark: "SparkSession", plugin: Plugin) -> None:
        self._id = uuid4().hex
        self._name = plugin.name
        self._wasm = spark.sparkContext.broadcast(plugin.wasm)
        self._files = plugin.files and spark.sparkContext.broadcast(_archive(plugin.files))
        # Spark writes a broadcast to the disk, so the settings travel with each task instead.
        self._settings = plugin.settings
        self._limits = plugin.memory_bytes, plugin.timeout_seconds

    def call(self, function: str, *arguments: pa.Array, rows: int | None = None) -> Answers:
        if self._id not in _loaded:
            _loaded[self._id] = self._load()
        return _loaded[self._id].call(function, *arguments, rows=rows)

    def _load(self) -> Plugin:
        # The sandbox takes a copy of the folder, and leaves out the links that lead out of it.
        with TemporaryDirectory() as folder:
            if self._files:
                with tarfile.open(fileobj=io.BytesIO(self._files.value)) as archive:
                    archive.extractall(folder, filter="tar")
            return Plugin(
                self._name,
                wasm=self._wasm.value,
                settings=self._settings,
                files=folder if self._files else None,
                memory_bytes=self._limits[0],
                timeout_seconds=self._limits[1],
            )


def _archive(folder: str) -> bytes:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        archive.add(f"{folder}/.", arcname=".")
    return content.getvalue()


def register(
    spark: "SparkSession",
    file: str | PathLike[str],
    *,
    settings: Mapping[str, str] | None = None,
    files: str | PathLike[str] | None = None,
    memory_bytes: int = MEMORY_BYTES,
    timeout_seconds: float = TIMEOUT_SECONDS,
) -> dict[str, Callable[..., "Column"]]:
    """Makes a plugin's functions callable in `spark`, and ships it to the executors.

    A function `f` gets three names, which differ for a row that it refuses: `f` raises an error,
    `try_f` gives NULL, and `checked_f` always gives a struct of `value` and `reason`.
    They are registered for SQL, and returned by name for DataFrames.
    The other arguments are those of `Plugin`.
    """
    plugin = Plugin(
        file,
        settings=settings,
        files=files,
        memory_bytes=memory_bytes,
        timeout_seconds=timeout_seconds,
    )
    shipped, defined = Shipped(spark, plugin), {}
    for function in plugin.functions.values():
        # Spark gives an Arrow function no way to learn the number of rows but from an argument.
        if function.parameters:
            for name, (body, returns) in _forms(shipped, function).items():
                defined[name] = define(spark, name, body, returns)
    return defined


def raising(shipped: Shipped, name: str) -> Callable[..., pa.Array]:
    def call(*arguments: pa.Array) -> pa.Array:
        values, reasons = shipped.call(name, *arguments)
        if reasons.null_count < len(reasons):
            raise Refused(reasons.drop_null()[0].as_py())
        return values

    return call


def checking(shipped: Shipped, function: Function) -> Form:
    name = function.name

    def call(*arguments: pa.Array) -> pa.Array:
        return pa.StructArray.from_arrays(shipped.call(name, *arguments), ["value", "reason"])

    return call, pa.struct({"value": function.returns, "reason": pa.string()})


def _forms(shipped: Shipped, function: Function) -> dict[str, Form]:
    name, returns = function.name, function.returns

    def attempt(*arguments: pa.Array) -> pa.Array:
        return shipped.call(name, *arguments).values

    return {
        name: (raising(shipped, name), returns),
        f"try_{name}": (attempt, returns),
        f"checked_{name}": checking(shipped, function),
    }


def define(
    spark: "SparkSession", name: str, body: Callable[..., pa.Array], returns: pa.DataType
) -> Callable[..., "Column"]:
    """Registers a function from arrays to an array."""
    from pyspark.sql.functions import arrow_udf
    from pyspark.sql.pandas.types import from_arrow_type

    defined: Callable[..., Column] = spark.udf.register(
        name, arrow_udf(body, from_arrow_type(returns))
    )
    return defined
