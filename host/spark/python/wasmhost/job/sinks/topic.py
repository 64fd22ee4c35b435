"""Rows as Kafka's messages, at least once."""

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from wasmhost.job import schemas
from wasmhost.job.rejections import keep
from wasmhost.job.sinks.notation import notation, printable
from wasmhost.job.sinks.sink import Sink
from wasmhost.job.spec import RECORD, End, chosen, for_kafka, quoted

# As in host/connectors/src/kafka: the default of `message.max.bytes`, and the room for a batch's header.
MAX_BYTES, OVERHEAD_BYTES = 1_000_000, 128


class Topic(Sink):
    def __init__(self, end: End) -> None:
        self.end, self.format = end, end["options"].get("format", "").lower()

    def open(self, spark: SparkSession) -> None:
        if self.format in schemas.FORMATS:
            self.encoder = schemas.encoder(spark, self.end)

    def write(self, rows: DataFrame, batch: int) -> None:
        end, format, problems = self.end, self.format, []
        parts = {name.lower(): (F.col(quoted(name)), of) for name, of in end["columns"]}
        kinds = ["key"] if format else ["key", "value", "topic", "partition", "headers"]
        message = {kind: _part(kind, *parts[kind]) for kind in kinds if kind in parts}
        whole = F.struct(*printable(end, format, []))
        if format in schemas.FORMATS:
            encoded = F.explode(F.array(F.call_function(self.encoder, whole)))
            rows = rows.withColumn("wasmhost_encoded", encoded)
            message["value"] = F.col("wasmhost_encoded.value")
            problems.append(F.col("wasmhost_encoded.reason"))
        elif format:
            encode = F.to_json if format == "json" else F.to_csv
            message["value"] = encode(whole, notation(end, format))
        if end["is_keyed_by_group"]:
            message["key"] = F.col(RECORD)["record"]
            problem = "its value is NULL, which would delete its group's key"
            problems.append(F.when(message["value"].isNull(), problem))
        most = int(end["options"].get("kafka.max.request.size", MAX_BYTES))
        problem = f"its message is over kafka.message.max.bytes, which is {most}"
        problems.append(F.when(_size(message) + OVERHEAD_BYTES > most, problem))
        rows = rows.where(keep("sink", F.col(RECORD), F.coalesce(*problems)))
        messages = rows.select(*(column.alias(kind) for kind, column in message.items()))
        messages.write.save(format="kafka", **chosen(end, "topic"), **for_kafka(end))


def _size(message: dict[str, Column]) -> Column:
    def of(*parts: Column) -> Column:
        return sum((F.coalesce(F.octet_length(it), F.lit(0)) for it in parts), F.lit(0))

    size = of(*(message[kind] for kind in ["key", "value"] if kind in message))
    if "headers" not in message:
        return size
    headers = F.coalesce(message["headers"], F.array())
    return F.aggregate(headers, size, lambda total, it: total + of(it["key"], it["value"]))


def _part(kind: str, column: Column, of: str) -> Column:
    match kind:
        case "partition":
            return column.cast("INT")
        case "headers":
            return column.cast("ARRAY<STRUCT<key: STRING, value: BINARY>>")
    return column if of == "BINARY" else column.cast("STRING")
