"""The values of messages in Avro or Protobuf.

Spark's own functions take one schema, where each message of a topic has its writer's.
"""

from typing import TypeAlias
from uuid import uuid4

import pyarrow as pa
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from wasmhost._sandbox import Decoder, Encoder
from wasmhost.job.events import Unusable
from wasmhost.job.spec import End, declared
from wasmhost.spark import define

FORMATS = ("avro", "protobuf")
Codec: TypeAlias = Decoder | Encoder

# Spark keeps an executor's Python processes from task to task, and so they keep their schemas.
_made: dict[str, Codec] = {}


def decoded(spark: SparkSession, source: End) -> Column:
    """A struct of the `value` of each message as a row, and the `reason` why it is none."""
    value = F.col("value")
    if "schemaregistryurl" in source["options"]:
        # A producer may have put the framing in a header instead.
        own = F.filter("headers", lambda header: header["key"] == "__value_schema_id")
        value = F.concat(F.coalesce(F.try_element_at(own, F.lit(-1))["value"], F.lit(b"")), value)
    return F.call_function(_define(spark, Decoder, source), value)


def encoder(spark: SparkSession, sink: End) -> str:
    """The name of a function that gives such a struct for a struct of the sink's columns."""
    return _define(spark, Encoder, sink)


def _define(spark: SparkSession, kind: type[Codec], end: End) -> str:
    name = f"wasmhost_{uuid4().hex}"
    options = {key: value for key, value in end["options"].items() if not key.startswith("kafka.")}
    try:
        returns = kind(options, columns := declared(end)).returns()
    except ValueError as error:
        raise Unusable(f"`{end['name']}`: {error}") from None

    def call(values: pa.Array) -> pa.Array:
        answers = _codec(name, kind, options, columns).call(values)
        return pa.StructArray.from_arrays(answers, ["value", "reason"])

    define(spark, name, call, pa.struct({"value": returns, "reason": pa.string()}))
    return name


def _codec(name: str, kind: type[Codec], options: dict[str, str], columns: str) -> Codec:
    if name not in _made:
        _made[name] = kind(options, columns)
    return _made[name]
