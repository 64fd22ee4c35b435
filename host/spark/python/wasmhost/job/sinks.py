"""Where each batch's rows go."""

import json
import re
import sys
import threading
from pathlib import Path
from typing import Protocol

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from wasmhost.job import disk
from wasmhost.job.checkpoint import Checkpoint
from wasmhost.job.events import Unusable
from wasmhost.job.rejections import keep
from wasmhost.job.spec import (
    RECORD,
    End,
    QuerySpec,
    Spec,
    chosen,
    csv_dialect,
    flag,
    for_kafka,
    quoted,
)

# As `is_formula` in host/formats/src/csv/write.rs.
FORMULA = r"(?s)^\s*(=|[+-](?![\d ().,/%-]*$|\d*\.?\d*[eE][+-]?\d+$)|@.*[(|!=+&])"
SUFFIXES = {"csv": ".csv", "json": ".json", "text": ".txt", "parquet": ".parquet"}


class Sink(Protocol):
    """Each batch that the sink does not hold yet is given to `write`, and then any to `publish`.

    Spark runs a batch again if a crash has come between those and its own commit.
    """

    def holds(self, batch: int) -> bool: ...

    def write(self, rows: DataFrame, batch: int) -> None:
        """Must compute every row, or Spark would not store the query's state."""

    def publish(self, batch: int) -> None: ...


def open_sink(query: QuerySpec, checkpoint: Checkpoint, job: Spec) -> Sink:
    match query["sink"]["connector"]:
        case "kafka":
            return Topic(query["sink"])
        case "console" | "stdout":
            return Screen(query)
    return Folder(query, checkpoint, job)


class Folder:
    """Exactly once, by the binary's own protocol and with its marks.

    Spark's file sink would show a plain reader the files of tasks that have failed.
    """

    def __init__(self, query: QuerySpec, checkpoint: Checkpoint, job: Spec) -> None:
        self.end, self.id = query["sink"], checkpoint.id
        self.is_complete = query["mode"] == "complete"
        self.folder = Path(self.end["path"] or "")
        self.own = self.folder / ".wasmhost-sink"
        self.staged = self.own / "staged-by-spark"
        self.suffix = SUFFIXES[self.end["connector"]]
        if (
            self.suffix != ".parquet"
            and self.end["options"].get("compression", "").lower() == "gzip"
        ):
            self.suffix += ".gz"
        self.own.mkdir(parents=True, exist_ok=True)
        if not disk.claim(self.own / "lock"):
            raise Unusable(
                f"another sink or another process is writing to {self.folder}",
                "give each sink a folder of its own",
            )
        table = self.folder / f"part-00000{self.suffix}"
        if self.is_complete and self._mark() is None and table.exists():
            raise Unusable(
                f"{table} would be replaced, and no job has written it",
                "move it away, or write to another folder",
            )
        if job["start_over"]:
            self._set_mark(-1)
        batch, id = self._mark() or (-1, self.id)
        begun, ended = (checkpoint.last_batch(query, log) for log in ("offsets", "commits"))
        if id != self.id or batch not in {-1 if it is None else it for it in (begun, ended)}:
            raise Unusable(
                f"{self.folder} is not as this checkpoint left it, so rows would be written twice "
                "or be missing",
                "write to another folder, or empty this one and pass --start-over",
            )

    def holds(self, batch: int) -> bool:
        return self._mark() == (batch, self.id)

    def write(self, rows: DataFrame, batch: int) -> None:
        end, connector = self.end, self.end["connector"]
        listed = end["options"].get("partitionby", "").lower().split(",")
        partitions = [name for it in listed for name in rows.columns if name.lower() == it.strip()]
        options = chosen(end, "compression") | _notation(end, connector)
        if connector == "csv":
            options["header"] = str(flag(end, "header", True))
        if connector == "text":
            (name,) = (it for it in rows.columns if it not in [*partitions, RECORD])
            text = F.col(quoted(name)).cast("STRING")
            reason = F.when(text.rlike("[\r\n]"), "it has a line break, and so is not one line")
            rows = rows.where(keep("sink", F.col(RECORD), reason)).withColumn(name, text)
        rows = rows.select(*_printable(end, connector, partitions))
        writer = (rows.coalesce(1) if self.is_complete else rows).write
        writer.save(f"file:{self.staged}", connector, "overwrite", partitions or None, **options)

    def publish(self, batch: int) -> None:
        files = [file for file in self.staged.rglob("part-*") if file.is_file()]
        # The mark goes first, so that no row is ever visible without it.
        if not self.holds(batch):
            for path in [*files, *{file.parent for file in files}]:
                disk.sync(path)
            self._set_mark(batch)
        folders: set[Path] = set()
        for file in files:
            task, piece = re.findall(r"part-(\d+)-.*c(\d+)\.", file.name)[0]
            name = (
                "part-00000" if self.is_complete else f"part-{batch:010}-{self.id}-{task}-{piece}"
            )
            target = self.folder / file.relative_to(self.staged).with_name(name + self.suffix)
            if self.is_complete or file.stat().st_size:
                target.parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
                folders.update(it for it in target.parents if it.is_relative_to(self.folder))
        for folder in folders:
            disk.sync(folder)
        disk.remove(self.staged)

    def _mark(self) -> tuple[int, str] | None:
        if not (self.own / "mark").exists():
            return None
        mark = json.loads((self.own / "mark").read_bytes())
        return mark["batch"], mark["id"]

    def _set_mark(self, batch: int) -> None:
        disk.replace(self.own / "mark", [json.dumps({"batch": batch, "id": self.id}).encode()])


class AtLeastOnce:
    def holds(self, batch: int) -> bool:
        return False

    def publish(self, batch: int) -> None:
        """What is written shows at once."""


class Topic(AtLeastOnce):
    def __init__(self, end: End) -> None:
        self.end = end

    def write(self, rows: DataFrame, batch: int) -> None:
        end, format = self.end, self.end["options"].get("format", "").lower()
        parts = {name.lower(): (F.col(quoted(name)), of) for name, of in end["columns"]}
        kinds = ["key"] if format else ["key", "value", "topic", "partition", "headers"]
        message = {kind: _part(kind, *parts[kind]) for kind in kinds if kind in parts}
        if format:
            whole = F.struct(*_printable(end, format, []))
            encode = F.to_json if format == "json" else F.to_csv
            message["value"] = encode(whole, _notation(end, format))
        if end["is_keyed_by_group"]:
            message["key"] = F.col(RECORD)["record"]
            problem = "its value is NULL, which would delete its group's key"
            reason = F.when(message["value"].isNull(), problem)
            rows = rows.where(keep("sink", F.col(RECORD), reason))
        messages = rows.select(*(column.alias(kind) for kind, column in message.items()))
        messages.write.save(format="kafka", **chosen(end, "topic"), **for_kafka(end))


def _part(kind: str, column: Column, of: str) -> Column:
    match kind:
        case "partition":
            return column.cast("INT")
        case "headers":
            return column.cast("ARRAY<STRUCT<key: STRING, value: BINARY>>")
    return column if of == "BINARY" else column.cast("STRING")


class Screen(AtLeastOnce):
    printing = threading.Lock()

    def __init__(self, query: QuerySpec) -> None:
        self.end = query["sink"]

    def write(self, rows: DataFrame, batch: int) -> None:
        is_table = self.end["connector"] == "console" or sys.stdout.isatty()
        columns = _printable(self.end, "json", [])
        shown = rows.drop(RECORD) if is_table else rows.select(F.to_json(F.struct(*columns)))
        count = shown.persist().count()
        with self.printing:
            if count and is_table:
                print(f"{'-' * 43}\nBatch: {batch}\n{'-' * 43}")
                most = int(self.end["options"].get("numrows", 20))
                shown.show(most, flag(self.end, "truncate", True))
            elif count:
                for (line,) in shown.toLocalIterator():
                    print(line)
            sys.stdout.flush()
        shown.unpersist()


def _notation(end: End, format: str) -> dict[str, str]:
    options = chosen(end, "dateformat", "timestampformat", "ignorenullfields", "nullvalue")
    return options | (csv_dialect(end) | {"emptyValue": ""} if format == "csv" else {})


def _printable(end: End, format: str, partitions: list[str]) -> list[Column]:
    """The columns, with those as text that Spark would print in another way than wasmhost."""
    defuses = format == "csv" and end["connector"] == "csv" and flag(end, "escapeformulas", True)
    columns = []
    for name, of in end["columns"]:
        column = F.col(quoted(name))
        match of if format in ("csv", "json") and name not in partitions else None:
            case "TIMESTAMP" if "timestampformat" not in end["options"]:
                micros = F.date_format(column, "yyyy-MM-dd'T'HH:mm:ss.SSSSSS'Z'")
                column = F.regexp_replace(micros, "000Z$", "Z")
            case "BINARY" if format == "csv":
                column = F.regexp_replace(F.base64(column), r"\s", "")
            case "STRING" if defuses:
                column = F.when(column.rlike(FORMULA), F.concat(F.lit("'"), column)).otherwise(
                    column
                )
        columns.append(column.alias(name))
    return columns
