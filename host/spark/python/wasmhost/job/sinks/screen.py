"""Rows on standard output."""

import sys
import threading

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wasmhost.job.sinks.notation import printable
from wasmhost.job.sinks.sink import Sink
from wasmhost.job.spec import RECORD, QuerySpec, flag


class Screen(Sink):
    printing = threading.Lock()

    def __init__(self, query: QuerySpec) -> None:
        self.end = query["sink"]

    def write(self, rows: DataFrame, batch: int) -> None:
        is_table = self.end["connector"] == "console" or sys.stdout.isatty()
        columns = printable(self.end, "json", [])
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
