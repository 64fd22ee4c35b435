"""What every sink does."""

from abc import ABC, abstractmethod

from pyspark.sql import DataFrame, SparkSession


class Sink(ABC):
    """Each batch that the sink does not hold yet is given to `write`, and then any to `publish`.

    Spark runs a batch again if a crash has come between those and its own commit. By itself a sink
    holds none, and so writes at least once.
    """

    # Whether `write` leaves nothing to publish, and so comes before the batch's rejections are kept.
    shows_at_once: bool = True

    def open(self, spark: SparkSession) -> None:
        """Before any query starts."""
        return

    def holds(self, batch: int) -> bool:
        return False

    @abstractmethod
    def write(self, rows: DataFrame, batch: int) -> None:
        """Must compute every row, or Spark would not store the query's state."""

    def publish(self, batch: int) -> None:
        """Shows what was written."""
        return
