"""One query of the job as one of Spark's, from its check to its stop."""

import threading
import time

from pyspark.sql import DataFrame, SparkSession

from wasmhost.job import events
from wasmhost.job.checkpoint import Checkpoint
from wasmhost.job.events import SPARK_ERRORS, Unusable, explain
from wasmhost.job.rejections import PROPERTIES, Rejections
from wasmhost.job.sinks import open_sink
from wasmhost.job.spec import RECORD, DistinctView, QuerySpec, Spec, query_name

# A stop waits this long for a batch, which may have no worker left to run on.
PATIENCE_SECONDS = 60


def define_views(spark: SparkSession, views: list[DistinctView]) -> None:
    for view in views:
        rows = spark.sql(view["sql"])
        if view["is_within_watermark"]:
            rows = rows.dropDuplicatesWithinWatermark(view["keys"])
        else:
            rows = rows.dropDuplicates(view["keys"])
        rows.createOrReplaceTempView(view["name"])


class Query:
    """Claims its sink, which needs no Spark yet."""

    def __init__(self, spec: QuerySpec, job: Spec, checkpoint: Checkpoint) -> None:
        self.spec, self.job, self.checkpoint = spec, job, checkpoint
        self.name = query_name(spec)
        self.sink = open_sink(spec, checkpoint, job)
        kept = checkpoint.folder / "rejected" if job["checkpoint"] else None
        self.rejections = Rejections(
            self.name, kept, f"{checkpoint.id}-{checkpoint.place(spec).path.name}"
        )
        self.failure: str | None = None
        self._busy, self._is_stopping = threading.Lock(), False
        self._written: int | None = None
        self._reported = -1

    def check(self, spark: SparkSession) -> None:
        """Has Spark refuse now what it would at its start, when other queries are under way."""
        try:
            statement, views = self.checkpoint.statement(self.spec)
            define_views(spark, views)
            names = [name for name, _ in self.spec["sink"]["columns"]]
            self.rows = spark.sql(statement).toDF(*names, RECORD)
            sql = spark._jvm.org.apache.spark.sql
            sql.catalyst.analysis.UnsupportedOperationChecker.checkForStreaming(
                self.rows._jdf.queryExecution().analyzed(),
                getattr(sql.streaming.OutputMode, self.spec["mode"].title())(),
            )
            self.sink.open(spark)
        except SPARK_ERRORS as error:
            reason = explain(error).split(";")[0]
            raise Unusable(f"Spark cannot run the query of `{self.name}`: {reason}") from None

    def start(self) -> None:
        writer = self.rows.writeStream.outputMode(self.spec["mode"]).foreachBatch(self._take)
        if self.job["once"]:
            writer = writer.trigger(availableNow=True)
        elif self.job["trigger_ms"]:
            writer = writer.trigger(processingTime=f"{self.job['trigger_ms']} milliseconds")
        self.stream = writer.start(checkpointLocation=self.checkpoint.place(self.spec).url)

    def _take(self, rows: DataFrame, batch: int) -> None:
        with self._busy:
            if self._is_stopping:
                raise InterruptedError("the job is stopping")
            try:
                names = map(rows.sparkSession.sparkContext.getLocalProperty, PROPERTIES)
                staged = self.checkpoint.staged / "/".join(names)
                is_held = self.sink.holds(batch)
                if is_held:
                    # Only the state is still to be stored.
                    rows.write.save(format="noop", mode="append")
                else:
                    self.sink.write(rows, batch)
                if not is_held or self.sink.shows_at_once:
                    self.rejections.publish(staged, batch)
                self.sink.publish(batch)
                staged.remove()
            except Exception as error:
                self.failure = explain(error)
                raise
            self._written = batch

    def is_running(self) -> bool:
        """Also reports what it has dropped, and notes why it has ended if it has failed."""
        is_active = bool(self.stream.isActive)
        last = self.stream.lastProgress
        if last and last.batchId > self._reported:
            for progress in self.stream.recentProgress:
                late = sum(it.numRowsDroppedByWatermark for it in progress.stateOperators)
                if late and progress.batchId > self._reported:
                    batch = f"batch {progress.batchId} of `{self.name}`"
                    events.tell("warning", f"{batch} dropped late rows, at least {late}")
            self._reported = last.batchId
        if not is_active and (error := self.stream.exception()):
            self.failure = self.failure or explain(error)
        return is_active

    def _is_at_rest(self) -> bool:
        if self._busy.locked():
            return False
        return self._written in (None, self.checkpoint.last_batch(self.spec, "commits"))

    def stop(self) -> None:
        """Lets the batch under way commit, so that a restart need not write it again."""
        self._is_stopping = True
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.stream.isActive and time.monotonic() < deadline and not self._is_at_rest():
            time.sleep(0.05)
        self.stream.stop()
