"""Nexmark on Flink, over the files in $DATA. It prints the name and the seconds of each query.

All favours Flink: a warm JVM, state on the heap, mini-batches, no checkpoints and no output.
"""

import os
import re
from pathlib import Path

from flink_session import start
from nexmark_queries import NOT_ON_FLINK, QUERIES, STREAMS

SETTINGS = {
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2s",
    "table.exec.mini-batch.size": "50000",
    "table.optimizer.distinct-agg.split.enabled": "true",
}


def deal(source: Path, target: Path) -> None:
    """It skips no header and reads files in any order, so each core gets one file that is in order."""
    target.mkdir()
    cores = os.cpu_count() or 1
    for core in range(cores):
        with open(target / f"{core}.csv", "wb") as share:
            for file in sorted(source.glob("part-*")):
                share.writelines(file.read_bytes().splitlines(keepends=True)[1 + core :: cores])


def main() -> None:
    for stream in STREAMS:
        deal(Path(os.environ["DATA"], stream), Path(stream))
    execute = start(SETTINGS)
    # The first run of q0 warms the JVM, and the second replaces its time.
    for name in ["q0", *(name for name in QUERIES if name not in NOT_ON_FLINK)]:
        query = QUERIES[name]
        watermark = ", WATERMARK FOR ts AS ts - INTERVAL '4' SECOND" if query.has_windows else ""
        for stream in query.inputs:
            columns = STREAMS[stream].replace("TIMESTAMP", "TIMESTAMP(3)") + watermark
            files = f"'format' = 'csv', 'path' = 'file://{Path(stream).resolve()}'"
            execute(f"DROP TABLE IF EXISTS {stream}")
            execute(f"CREATE TABLE {stream} ({columns}) WITH ('connector' = 'filesystem', {files})")
        select = query.flink or re.sub(r"split_part(\(.*?\d)\)", r"split_index\1 - 1)", query.sql)
        print(name, execute(f"CREATE TABLE {name} WITH ('connector' = 'blackhole') AS {select}"))
        execute(f"DROP TABLE {name}")


if __name__ == "__main__":
    main()
