"""Sources and tables as DataFrames: their declared columns, and then each row's record."""

from dataclasses import dataclass, field
from pathlib import Path

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from wasmhost.job import headers, paths, s3, schemas, values
from wasmhost.job.events import SPARK_ERRORS, Unusable, explain
from wasmhost.job.places import Place
from wasmhost.job.rejections import keep
from wasmhost.job.spec import (
    RECORD,
    Arrangement,
    End,
    chosen,
    csv_dialect,
    declared,
    flag,
    for_kafka,
    quoted,
)

BAD = "wasmhost_bad"
NOT_UTF8 = "it is not UTF-8"
KAFKA_OPTIONS = [
    "subscribe",
    "subscribepattern",
    "assign",
    "startingoffsets",
    "startingtimestamp",
    "includeheaders",
    "startingoffsetsbytimestamp",
    "failondataloss",
    "maxoffsetspertrigger",
]
DELTA_OPTIONS = ["startingversion", "skipchangecommits", "ignoredeletes", "maxfilespertrigger"]


@dataclass
class Records:
    """Records that have been taken apart, and not yet given their types."""

    frame: DataFrame
    record: Column
    # By the names of the declared columns: those that are text still, and those that are done.
    texts: dict[str, Column] = field(default_factory=dict)
    done: dict[str, Column] = field(default_factory=dict)
    problems: list[Column] = field(default_factory=list)
    is_json: bool = False


def source(spark: SparkSession, end: End, site: str) -> DataFrame:
    rows, can_fail = _typed(spark, end, is_stream=True)
    if can_fail:
        rows = rows.where(keep(site, F.col(RECORD), F.col(BAD)))
    return rows.drop(BAD)


def table(spark: SparkSession, end: End, copy: Place) -> DataFrame:
    """A copy of it as it is now. Spark would read a file that changes up to its old length."""
    rows, _ = _typed(spark, end, is_stream=False)
    try:
        if bad := rows.where(F.col(BAD).isNotNull()).select(f"{RECORD}.position", BAD).first():
            raise Unusable(f"table `{end['name']}` does not load: {bad[0]}: {bad[1]}")
        rows = rows.drop(BAD, RECORD)
        rows.write.parquet(copy.url, mode="overwrite")
    except SPARK_ERRORS as error:
        raise Unusable(f"table `{end['name']}` does not load: {explain(error)}") from None
    return spark.read.schema(rows.schema).parquet(paths.address(copy)).withColumn(RECORD, F.lit(0))


def _typed(spark: SparkSession, end: End, is_stream: bool) -> tuple[DataFrame, bool]:
    """The rows, each with the reason why it is bad, and whether any can be."""
    others: list[Column] = []
    if end["connector"] == "kafka":
        records = _messages(spark, end)
        position = F.format_string("%s:%d@%d", "topic", "partition", "offset")
    elif end["connector"] == "delta":
        records, position = _delta(spark, end, is_stream), F.lit(end["path"])
    else:
        records, position = _files(spark, end, is_stream), F.col("file.file_path")
        others = [F.col("file").alias("_metadata")] * end["has_metadata"]
    columns, problems = [], records.problems
    for name, of in end["columns"]:
        value = records.done.get(name, F.lit(None).cast(of))
        if (text := records.texts.get(name)) is not None:
            value = values.convert(text, of, end, records.is_json)
        if "within" in records.frame.columns and not of.endswith(">"):
            has_folder, in_folder = paths.folder(F.col("within"), name)
            typed = values.convert(in_folder, of, end | {"options": {}}, is_json=False)
            value = F.when(has_folder, typed).otherwise(value)
            text = F.when(has_folder, in_folder).otherwise(text)
        if text is not None and of != "STRING":
            problems.append(values.complaint(name, text, value, of))
        columns.append(value.alias(name))
    record = F.struct(
        F.lit(end["name"]).alias("source"),
        position.alias("position"),
        records.record.cast("BINARY").alias("record"),
    )
    reason = F.coalesce(*problems, F.lit(None).cast("STRING"))
    rows = records.frame.select(*columns, *others, record.alias(RECORD), reason.alias(BAD))
    return rows, bool(problems)


def _messages(spark: SparkSession, end: End) -> Records:
    defaults = {
        "startingoffsets": "earliest",
        "startingoffsetsbytimestampstrategy": "latest",
        "kafka.isolation.level": "read_committed",
    }
    options = defaults | chosen(end, *KAFKA_OPTIONS) | for_kafka(end)
    if "schemaregistryurl" in end["options"]:
        options["includeheaders"] = "true"
    frame, value = spark.readStream.load(format="kafka", **options), F.col("value")
    match end["options"].get("format", "").lower():
        case "json":
            return _json(frame, value.cast("STRING"), end)
        case format if format in schemas.FORMATS:
            frame = frame.withColumn("decoded", _once(schemas.decoded(spark, end)))
            done = {name: F.col("decoded.value")[name] for name, _ in end["columns"]}
            return Records(frame, value, done=done, problems=[F.col("decoded.reason")])
        case "csv":
            names = [name for name, _ in end["columns"]]
            dialect = csv_dialect(end) | {"columnNameOfCorruptRecord": BAD}
            fields = F.from_csv(value.cast("STRING"), _strings(_unnamed(len(names))), dialect)
            frame = frame.withColumn("fields", _once(fields))
            texts = {name: F.col(f"fields._c{place}") for place, name in enumerate(names)}
            return _csv(Records(frame, value), texts, F.col(f"fields.{BAD}"), end)
    return Records(frame, value, done={name: F.col(name) for name, _ in end["columns"]})


def _delta(spark: SparkSession, end: End, is_stream: bool) -> Records:
    reader = spark.readStream if is_stream else spark.read
    frame = reader.load(s3.place(end["path"] or "").url, "delta", **chosen(end, *DELTA_OPTIONS))
    places = {name.lower(): f"_c{at}" for at, name in enumerate(frame.columns)}
    stored = {name: places[name.lower()] for name, _ in end["columns"] if name.lower() in places}
    frame = frame.toDF(*places.values())
    records = Records(frame, _as_json({name: F.col(own) for name, own in stored.items()}))
    for name, of in end["columns"]:
        if name in stored:
            value = records.done[name] = frame[stored[name]].try_cast(of)
            if frame.select(value).schema[0].dataType != frame.schema[stored[name]].dataType:
                text = frame[stored[name]].cast("STRING")
                records.problems.append(values.complaint(name, text, value, of))
    return records


def _files(spark: SparkSession, end: End, is_stream: bool) -> Records:
    def load(format: str, schema: str, **more: str) -> DataFrame:
        # By default Spark passes over subfolders, and files a week older than the newest.
        options = {"recursiveFileLookup": "true", "maxFileAge": "36500d"} | more
        options |= chosen(end, "pathglobfilter", "maxfilespertrigger")
        reader = spark.readStream if is_stream else spark.read
        path = end["path"] or ""
        root = s3.place(path if s3.is_url(path) else str(Path(path).resolve()))
        frame = reader.load(paths.address(root), format, schema, **options)
        frame = frame.where(~paths.within(root).rlike(paths.UNFINISHED))
        # The declared columns may have any names, even those that we use.
        own = [F.col(quoted(name)).alias(f"_c{at}") for at, name in enumerate(frame.columns)]
        file = F.struct("_metadata.file_path", "_metadata.file_name").alias("file")
        return frame.select(*own, file, _once(paths.within(root)).alias("within"))

    names, line = [name for name, _ in end["columns"]], F.col("_c0")
    match end["connector"]:
        case "text":
            problem = F.when(~F.is_valid_utf8(line), NOT_UTF8)
            return Records(load("text", "value STRING"), line, {names[0]: line}, problems=[problem])
        case "json":
            return _json(load("text", "value STRING").where(line.rlike(r"\S")), line, end)
        case "parquet" | "avro" as format:
            done = {name: F.col(f"_c{place}") for place, name in enumerate(names)}
            return Records(load(format, declared(end)), _as_json(done), done=done)

    found = _arrangement(end)
    header = None if flag(end, "enforceschema", False) else found["header"]
    options = csv_dialect(end) | {
        "sep": found["separator"].replace("\\", "\\\\"),
        # One that names the columns is read as a row.
        "header": str(found["header"] is not None and header is None),
        "multiLine": str(flag(end, "multiline", True)),
        "ignoreLeadingWhiteSpace": str(found["spaced"]),
        "columnNameOfCorruptRecord": BAD,
    }
    fields, bad = _unnamed(found["width"]), F.col(f"_c{found['width']}")
    frame = load("csv", _strings(fields), **options).where(F.concat_ws("", *fields).rlike(r"\S"))
    texts = {name: F.col(fields[at]) for name, at in found["places"]}
    if header is None:
        return _csv(Records(frame, F.coalesce(bad, _as_json(texts))), texts, bad, end)

    wanted = [header[at] for _, at in found["places"]]
    frame = frame.withColumn("own", headers.found(F.col("file.file_path"), fields, wanted))
    places, row = F.col("own.places"), F.array(*fields)
    texts = {name: F.get(row, places[at]) for at, name in enumerate(texts)}
    record = F.coalesce(bad, F.when(places.isNull(), F.to_json(row)), _as_json(texts))
    records = _csv(Records(frame.where(~F.col("own.is_header")), record), texts, bad, end)
    records.problems.insert(0, F.when(places.isNull(), "the header of its file lacks a column"))
    return records


def _arrangement(end: End) -> Arrangement:
    """That of the oldest file, or while there is none, the declared one."""
    if end["arrangement"]:
        return end["arrangement"]
    names = [name for name, _ in end["columns"]]
    return {
        "separator": csv_dialect(end)["sep"].replace("\\t", "\t"),
        "spaced": False,
        "header": names if flag(end, "header", True) else None,
        "width": len(names),
        "places": [(name, place) for place, name in enumerate(names)],
    }


def _csv(records: Records, texts: dict[str, Column], bad: Column, end: End) -> Records:
    null = end["options"].get("nullvalue", "")
    records.texts = {name: F.when(~text.isin("", null), text) for name, text in texts.items()}
    records.problems = [
        F.when(bad.isNotNull(), "it has too few or too many fields"),
        # Spark has put that character in place of the bytes.
        F.when(F.concat_ws("", *texts.values()).contains("\ufffd"), NOT_UTF8),
    ]
    return records


def _json(frame: DataFrame, text: Column, end: End) -> Records:
    frame = frame.withColumn("members", _once(F.call_function(values.MEMBERS, text)))
    texts = {name: values.member(F.col("members.value"), name) for name, _ in end["columns"]}
    problem = F.regexp_replace("members.reason", "^json_fields: ", "")
    return Records(frame, text, texts, problems=[problem], is_json=True)


def _once(value: Column) -> Column:
    """As a generator it is computed once, and not again wherever it is used."""
    return F.explode(F.array(value))


def _as_json(columns: dict[str, Column]) -> Column:
    return F.to_json(F.struct(*(column.alias(name) for name, column in columns.items())))


def _unnamed(count: int) -> list[str]:
    return [f"_c{place}" for place in range(count)]


def _strings(names: list[str]) -> str:
    return ", ".join(f"{quoted(name)} STRING" for name in [*names, BAD])
