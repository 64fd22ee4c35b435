"""The values of messages in Avro or Protobuf.

Spark's own functions take one schema, where each message of a topic has its writer's.
"""

from uuid import uuid4

import pyarrow as pa
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from wasmhost._sandbox import Decoder, Encoder
from wasmhost.job.events import Unusable
from wasmhost.job.spec import End, declared
from wasmhost.spark import define

FORMATS = ("avro", "protobuf")

# Spark keeps an executor's Python processes from task to task, and so they keep their schemas.
_made: dict[str, Decoder | Encoder] = {}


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


def _define(spark: SparkSession, kind: type[Decoder | Encoder], end: End) -> str:
    name, is_decoder = f"wasmhost_{uuid4().hex}", kind is Decoder
    options = {key: value for key, value in end["options"].items() if not key.startswith("kafka.")}
    try:
        returns = kind(options, columns := declared(end)).returns()
    except ValueError as error:
        raise Unusable(f"`{end['name']}`: {error}") from None

    def call(values: pa.Array) -> pa.Array:
        answers = _codec(name, is_decoder, options, columns).call(values)
        return pa.StructArray.from_arrays(answers, ["value", "reason"])

    define(spark, name, call, pa.struct({"value": returns, "reason": pa.string()}))
    return name


def _codec(name: str, is_decoder: bool, options: dict[str, str], columns: str) -> Decoder | Encoder:
    if name not in _made:
        _made[name] = (Decoder if is_decoder else Encoder)(options, columns)
    return _made[name]
