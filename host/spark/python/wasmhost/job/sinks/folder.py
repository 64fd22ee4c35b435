"""Rows in files, exactly once, by the binary's own protocol and with its marks.

Spark's file sink would show a plain reader the files of tasks that have failed.
"""

import json
import re
from pathlib import PurePosixPath

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wasmhost.job import s3
from wasmhost.job.checkpoint import Checkpoint
from wasmhost.job.events import Unusable
from wasmhost.job.rejections import keep
from wasmhost.job.sinks.notation import notation, printable
from wasmhost.job.sinks.sink import Sink
from wasmhost.job.spec import RECORD, QuerySpec, Spec, chosen, flag, partitions, quoted

SUFFIXES = {"csv": ".csv", "json": ".json", "text": ".txt", "parquet": ".parquet", "avro": ".avro"}


class Folder(Sink):
    shows_at_once = False

    def __init__(self, query: QuerySpec, checkpoint: Checkpoint, job: Spec) -> None:
        self.end, self.id = query["sink"], checkpoint.id
        self.is_complete = query["mode"] == "complete"
        self.folder = s3.place(self.end["path"] or "")
        self.own = self.folder / ".wasmhost-sink"
        self.staged = self.own / "staged-by-spark"
        self.suffix = SUFFIXES[self.end["connector"]]
        is_text = self.end["connector"] in ("csv", "json", "text")
        if is_text and self.end["options"].get("compression", "").lower() == "gzip":
            self.suffix += ".gz"
        if not self.own.claim():
            raise Unusable(
                f"another sink or another process is writing to {self.folder}",
                "give each sink a folder of its own",
            )
        table = self.folder / f"part-00000{self.suffix}"
        if self.is_complete and self._mark() is None and table.is_file():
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
        folders = partitions(end)
        options = chosen(end, "compression") | notation(end, connector)
        if connector == "avro" and options.get("compression") == "zstd":
            options["compression"] = "zstandard"
        if connector == "csv":
            options["header"] = str(flag(end, "header", True))
        if connector == "text":
            (name,) = (it for it in rows.columns if it not in [*folders, RECORD])
            text = F.col(quoted(name)).cast("STRING")
            reason = F.when(text.rlike("[\r\n]"), "it has a line break, and so is not one line")
            rows = rows.where(keep("sink", F.col(RECORD), reason)).withColumn(name, text)
        rows = rows.select(*printable(end, connector, folders))
        writer = (rows.coalesce(1) if self.is_complete else rows).write
        writer.save(self.staged.url, connector, "overwrite", folders or None, **options)

    def publish(self, batch: int) -> None:
        staged = self.staged.files().items()
        files = {it: size for it, size in staged if PurePosixPath(it).name.startswith("part-")}
        # The mark goes first, so that no row is ever visible without it.
        if not self.holds(batch):
            self.staged.sync(files)
            self._set_mark(batch)
        shown = {file: self._name(file, batch) for file in files if self.is_complete or files[file]}
        for file, name in shown.items():
            self.staged.move(file, self.folder / name)
        self.folder.sync(shown.values())
        self.staged.remove()

    def _name(self, staged: str, batch: int) -> str:
        path = PurePosixPath(staged)
        task, piece = re.findall(r"part-(\d+)-.*c(\d+)\.", path.name)[0]
        name = "part-00000" if self.is_complete else f"part-{batch:010}-{self.id}-{task}-{piece}"
        return str(path.with_name(name + self.suffix))

    def _mark(self) -> tuple[int, str] | None:
        if (content := (self.own / "mark").read()) is None:
            return None
        mark = json.loads(content)
        return mark.get("batch", -1), mark.get("id", "")

    def _set_mark(self, batch: int) -> None:
        (self.own / "mark").write([json.dumps({"batch": batch, "id": self.id}).encode()])
