"""Rows in a Delta table, exactly once, by the transactions of Delta's own connector."""

from pyspark.sql import DataFrame, SparkSession

from wasmhost.job import s3
from wasmhost.job.checkpoint import Checkpoint
from wasmhost.job.events import Unusable
from wasmhost.job.sinks.sink import Sink
from wasmhost.job.spec import RECORD, QuerySpec, Spec, chosen, partitions


class Table(Sink):
    def __init__(self, query: QuerySpec, checkpoint: Checkpoint, job: Spec) -> None:
        self.end, self.place = query["sink"], s3.place(query["sink"]["path"] or "")
        self.mode = "overwrite" if query["mode"] == "complete" else "append"
        # The binary writes under this name. We add the checkpoint's, whose batches begin at 0.
        self.name = (
            self.end["options"].get("txnappid") or f"wasmhost/{job['name']}/{self.end['name']}"
        )
        self.id = f"{self.name}/{checkpoint.id}"
        self.begun = checkpoint.last_batch(query, "offsets")
        self.may_be_new = job["start_over"] or self.mode == "overwrite"

    def open(self, spark: SparkSession) -> None:
        log = spark._jvm.org.apache.spark.sql.delta.DeltaLog
        transaction = log.forTable(spark._jsparkSession, self.place.url).startTransaction()
        self.last: int = transaction.txnVersion(self.id)
        writers = transaction.snapshot().transactions().keys().mkString("\n").lower().split("\n")
        is_known = any(f"{it}/".startswith(f"{self.name}/".lower()) for it in writers)
        is_foreign = self.begun is None and is_known and not self.may_be_new
        if is_foreign or self.last > (-1 if self.begun is None else self.begun):
            raise Unusable(
                f"{self.place} is not as this checkpoint left it, so rows would be written twice",
                "write to another table, or pass --start-over=append to add to it",
            )

    def holds(self, batch: int) -> bool:
        return batch <= self.last

    def write(self, rows: DataFrame, batch: int) -> None:
        options = chosen(self.end, "compression", "mergeschema")
        options |= {"txnAppId": self.id, "txnVersion": str(batch)}
        writer = rows.drop(RECORD).write
        writer.save(self.place.url, "delta", self.mode, partitions(self.end) or None, **options)
