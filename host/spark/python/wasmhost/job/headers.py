"""Finds each CSV file's own header. Spark would stop at one that differs, or read it by position."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from wasmhost.job.spec import End, flag

FOUND = pa.struct({"is_header": pa.bool_(), "places": pa.list_(pa.int32())})


def keep_files_whole(spark: SparkSession, inputs: list[End]) -> None:
    """A task must see a file from its header on, and Spark cuts up those without `multiLine`."""
    if any(end["connector"] == "csv" and not flag(end, "multiline", True) for end in inputs):
        spark.conf.set("spark.sql.files.maxPartitionBytes", 1 << 50)
        spark.conf.set("spark.sql.files.openCostInBytes", 1 << 40)


def found(path: Column, fields: list[str], wanted: list[str]) -> Column:
    """Whether a row `is_header`, and which `places` its file has the `wanted` columns in.

    There are no places if it lacks one of those.
    """

    def places_in(header: list[str | None]) -> list[int] | None:
        names = [(name or "").strip().lower() for name in header]
        sought = [name.strip().lower() for name in wanted]
        return [*map(names.index, sought)] if all(names.count(it) == 1 for it in sought) else None

    def find(chunks: Iterator[tuple[pa.Array, pa.Array]]) -> Iterator[pa.Array]:
        last, places = None, None
        for paths, rows in chunks:
            runs = pc.run_end_encode(paths)
            of_runs, are_headers, start = [], [False] * len(paths), 0
            for file, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
                if file != last:
                    last, places, are_headers[start] = file, places_in(rows[start].as_py()), True
                of_runs.append(pa.repeat(pa.scalar(places, FOUND["places"].type), end - start))
                start = end
            parts = [pa.array(are_headers), pa.concat_arrays(of_runs)]
            yield pa.StructArray.from_arrays(parts, fields=list(FOUND))

    # Spark moves no filter ahead of a function that may vary, so none can hide a header.
    function = F.arrow_udf(find, "is_header BOOLEAN, places ARRAY<INT>").asNondeterministic()
    return function(path, F.array(*fields))
