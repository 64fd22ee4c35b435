"""Keeps the records that are rejected. Executors stage them, and the driver gathers each batch's.

The functions here are those that host/sql/src/print/spark/mod.rs counts on.
"""

import base64
import json
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from wasmhost.job import events
from wasmhost.job.places import Place
from wasmhost.job.spec import PluginSpec
from wasmhost.plugin import Plugin
from wasmhost.spark import Shipped, define, raising

# What Spark tells each task of its batch. It starts some tasks before it hands us the batch.
PROPERTIES = "sql.streaming.queryId", "streaming.sql.batchId"


def define_functions(spark: SparkSession, plugins: list[PluginSpec], staged: Place) -> None:
    staged.remove()
    define_try(spark)
    define(spark, "wasmhost_keep", _keep(staged), pa.bool_())
    for spec in plugins:
        plugin = Plugin(
            spec["name"],
            wasm=base64.b64decode(spec["wasm_base64"]),
            settings=dict(spec["settings"]),
            files=spec["files"],
            memory_bytes=spec["memory_bytes"],
            timeout_seconds=spec["timeout_seconds"],
        )
        shipped = Shipped(spark, plugin)
        for name, function in plugin.functions.items():
            each = _each(shipped, name, staged)
            define(spark, f"wasmhost_each_{name}", each, pa.list_(function.returns))
            define(spark, f"wasmhost_{name}", raising(shipped, name), function.returns)


def define_try(spark: SparkSession) -> None:
    """Names the expression that Spark's own `try_` functions are made of."""
    jvm, name = spark._jvm, "wasmhost_try"
    catalyst = "org.apache.spark.sql.catalyst"
    kind = jvm.java.lang.Class.forName(f"{catalyst}.expressions.TryEval")
    made = getattr(jvm, f"{catalyst}.analysis.FunctionRegistryBase").build(
        name, jvm.scala.Option.empty(), jvm.scala.reflect.ClassTag.apply(kind)
    )
    registry = spark._jsparkSession.sessionState().functionRegistry()
    registry.createOrReplaceTempFunction(name, made._2(), "scala_udf")


def keep(site: str, record: Column, reason: Column) -> Column:
    """A filter that rejects the rows which have a `reason`."""
    # Spark moves no later filter ahead of one that may vary, so none can hide a bad record.
    varies = F.spark_partition_id() >= 0
    record = F.when(reason.isNotNull() & varies, record)
    return F.call_function("wasmhost_keep", F.lit(site), record, reason)


def _keep(staged: Place) -> Callable[..., pa.Array]:
    def call(site: pa.Array, records: pa.Array, reasons: pa.Array) -> pa.Array:
        return pc.invert(_reject(staged, site, records, reasons))

    return call


def _each(shipped: Shipped, name: str, staged: Place) -> Callable[..., pa.Array]:
    def call(site: pa.Array, records: pa.Array, *arguments: pa.Array) -> pa.Array:
        values, reasons = shipped.call(name, *arguments, rows=len(site))
        kept = pc.invert(_reject(staged, site, records, reasons))
        ends = pc.cumulative_sum(kept.cast(pa.int32()))
        offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
        return pa.ListArray.from_arrays(offsets, values.filter(kept))

    return call


def _reject(staged: Place, site: pa.Array, records: pa.Array, reasons: pa.Array) -> pa.Array:
    """Stages the rows that have both a record and a reason, and says which they are."""
    rejected = pc.and_(records.is_valid(), reasons.is_valid())
    task = TaskContext.get()
    # Even an empty file shows that an earlier attempt's do not count.
    if rejected.true_count or (len(site) and task and task.attemptNumber()):
        work = f"{task.partitionId():06}-{site[0].as_py()}"
        folder = staged / "/".join([*map(task.getLocalProperty, PROPERTIES), work])
        file = folder / f"{task.taskAttemptId():012}/{time.time_ns()}-{os.getpid()}"
        pairs = zip(
            records.filter(rejected).to_pylist(),
            reasons.filter(rejected).cast(pa.binary()).to_pylist(),
            strict=True,
        )
        # After a power cut the batch runs again.
        file.write((_line(reason, **record).encode() for record, reason in pairs), is_durable=False)
    return rejected


def _line(reason: bytes, source: str, position: str, record: bytes | None) -> str:
    record = record or b""
    text = record.decode(errors="replace")
    line = {"source": source, "position": position, "record": text}
    line["reason"] = reason.decode(errors="replace")
    if text.encode() != record:
        line["record_base64"] = base64.b64encode(record).decode()
    return json.dumps(line) + "\n"


class Rejections:
    """Those of one query. Without a folder to keep them in, they go to the binary's log."""

    def __init__(self, query: str, kept: Place | None, suffix: str) -> None:
        self.query, self.kept, self.suffix = query, kept, suffix
        self.count = 0

    def publish(self, staged: Place, batch: int) -> None:
        """If a crash has the batch run again, its file is replaced."""
        before, lines = self.count, _lines(staged)
        if self.kept is None:
            for line in self._counted(lines):
                events.tell("record", line)
            return
        file = self.kept / f"part-{batch:010}-{self.suffix}.jsonl"
        if (first := next(lines, None)) is None:
            file.remove()
            return
        file.write(f"{line}\n".encode() for line in self._counted(chain([first], lines)))
        events.tell(
            "warning",
            f"batch {batch} of `{self.query}` rejected {self.count - before} in all, among them "
            f"{first['position']}: {first['reason']}",
        )

    def _counted(self, lines: Iterable[dict[str, object]]) -> Iterator[str]:
        for line in lines:
            self.count += 1
            yield _with_checksum(line | {"query": self.query, "retry": False, "version": 2})


def _with_checksum(line: dict[str, object]) -> str:
    """As host/runtime/src/output/rejections.rs reads it."""
    start = json.dumps(line, ensure_ascii=False, separators=(",", ":")).removesuffix("}")
    covered = start.encode()
    return f'{start},"checksum":"{len(covered)}:{zlib.crc32(covered):08x}"}}'


def _lines(staged: Place) -> Iterator[dict[str, object]]:
    files = sorted(name.split("/") for name in staged.files() if "/." not in name)
    # A task may have been tried several times, and only the last has run to its end.
    last = {work: attempt for work, attempt, _ in files}
    for work, attempt, name in files:
        if attempt == last[work]:
            content = (staged / f"{work}/{attempt}/{name}").read() or b""
            yield from map(json.loads, content.splitlines())
