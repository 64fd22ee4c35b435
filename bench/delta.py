"""Kafka to Delta on MinIO beside Spark, and upserts and reads beside `deltalake`.

python bench/delta.py WASMHOST DELTA_PYTHON
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from confluent_kafka import Producer
from harness import HERE, Command, once, row, run, sql, table
from kafka import PARTITIONS, Broker, free_port, running
from objects import minio

RUNS = 3
MESSAGES, WARM_UP_MESSAGES = 5_000_000, 200_000
ROWS, CHANGES = 10_000_000, 1000
UPSERT = """
CREATE SOURCE s USING parquet OPTIONS (path = '${DATA}');
CREATE SINK o (PRIMARY KEY (id)) USING delta OPTIONS (path = '${TABLE}');
INSERT INTO o SELECT * FROM s"""
MERGE = """
import deltalake, os, pyarrow.parquet, time
began, table = time.perf_counter(), deltalake.DeltaTable(os.environ['TABLE'])
merge = table.merge(pyarrow.parquet.read_table(os.environ['DATA']), 's.id = t.id', 's', 't')
merge.when_matched_update_all().when_not_matched_insert_all().execute()
print(time.perf_counter() - began)"""
SUM = """
import deltalake, os, time
began, query = time.perf_counter(), deltalake.QueryBuilder()
query.register('t', deltalake.DeltaTable(os.environ['TABLE']))
query.execute('SELECT shop, sum(amount) FROM t GROUP BY shop').read_all()
print(time.perf_counter() - began)"""


def fill(broker: Broker, count: int) -> str:
    topic, producer = broker.topic(), Producer({**broker.settings, "linger.ms": 50})
    for n in range(count):
        page, second = f"/items/{n * 7919 % 100_003}?from=search", n // 1000
        at = (
            f"2024-06-01T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}.{n % 1000:03}Z"
        )
        value = f'{{"id":{n},"shop":"s{n % 997}","page":"{page}","amount":{n % 9973 / 100},"at":"{at}"}}'
        producer.produce(topic, value.encode(), partition=n % PARTITIONS)
        if n % 50_000 == 0:
            producer.flush()
    producer.flush()
    return topic


def total_of_ids(binary: Path, url: str) -> int:
    query = ["--once", "--sql", "SELECT sum(id) AS total FROM input"]
    printed = subprocess.run(
        [binary, "run", "--from", url, *query], capture_output=True, check=True
    )
    return int(json.loads(printed.stdout)["total"])


def ingest(binary: Path, python: str, work: Path) -> None:
    port = free_port()
    with running([str(HERE.parent / "tests/kafka/broker"), "data", port, free_port()], {}):
        broker = Broker(f"127.0.0.1:{port}")
        os.environ["KAFKA"] = broker.address
        os.environ.update(FROM=fill(broker, MESSAGES), WARM_UP=fill(broker, WARM_UP_MESSAGES))
        results: dict[str, list[tuple[float, float]]] = {}
        for _ in range(RUNS):
            remote = ["--checkpoint", f"s3://lake/{uuid.uuid4().hex}"]
            engines: dict[str, Command] = {
                "wasmhost": once(binary, "delta"),
                "wasmhost, with its checkpoint on MinIO too": [
                    *once(binary, "delta")[:-2],
                    *remote,
                ],
                "Spark": [python, "-B", HERE / "delta_spark.py"],
            }
            for engine, command in engines.items():
                url = os.environ["TO"] = f"s3a://lake/{uuid.uuid4().hex}"
                done = run(command, work, lambda _: "")
                if total_of_ids(binary, url) != sum(range(MESSAGES)):
                    sys.exit(f"{engine} gave a wrong result")
                results.setdefault(engine, []).append((done.seconds, done.peak_mib))
    table("Kafka JSON to Delta on MinIO", "Records a second", "Peak MiB")
    for engine, runs in results.items():
        seconds, peaks = zip(*runs, strict=True)
        peak = "" if engine == "Spark" else f"{max(peaks):.0f}"
        row(engine, f"{MESSAGES / statistics.median(seconds):,.0f}", peak)


def rewritten_share(folder: Path) -> float:
    """The bytes that the last commit has removed, of all that were there."""
    *earlier, last = (
        [json.loads(line) for line in commit.read_text().splitlines()]
        for commit in sorted(folder.glob("_delta_log/*.json"))
    )

    def size(actions: list[dict[str, dict[str, int]]], kind: str) -> int:
        return sum(action[kind]["size"] for action in actions if kind in action)

    return size(last, "remove") / sum(size(it, "add") - size(it, "remove") for it in earlier)


def upserts(binary: Path, python: str, work: Path) -> None:
    def write(name: str, ids: str, amount: int) -> Path:
        columns = f"id, 's' || id % 997 AS shop, md5(id::VARCHAR) AS token, id % {amount} AS amount"
        sql(f"COPY (SELECT {columns} FROM {ids} AS _(id)) TO '{work}/{name}.parquet'")
        os.utime(work / f"{name}.parquet", (0, 0))
        return work / f"{name}.parquet"

    def measure(command: Command, data: Path, start: Path | None) -> tuple[float, float]:
        """The median seconds and the peak MiB, on copies of the table at `start`."""
        runs = []
        for _ in range(RUNS):
            shutil.rmtree(folder, ignore_errors=True)
            if start:
                shutil.copytree(start, folder)
            runs.append(run(command, data, lambda _: ""))
        return statistics.median(it.seconds for it in runs), max(it.peak_mib for it in runs)

    def show(title: str, ours: Command, theirs: str, data: Path) -> None:
        seconds, peak = measure(ours, data, loaded)
        share = f"{rewritten_share(folder):.1%}" if theirs == MERGE else ""
        other, _ = measure([python, "-c", theirs], data, loaded)
        row(title, f"{seconds:.2f}", f"{peak:.0f}", share, f"{other:.2f}")

    folder, loaded = work / "table", work / "loaded"
    os.environ["TABLE"] = str(folder)
    (work / "upsert.sql").write_text(UPSERT)
    job: Command = [binary, "run", work / "upsert.sql", "--once", "--checkpoint", "ckpt"]
    seconds, peak = measure([*job, "--name", "load"], write("all", f"range({ROWS})", 9973), None)
    folder.rename(loaded)
    table("On a local table of 10 million rows", "Seconds", "MiB", "Rewritten", "`deltalake`, s")
    row("Load it by key", f"{seconds:.2f}", f"{peak:.0f}", "", "")
    recent = write("recent", f"range({ROWS - 20 * CHANGES}, {ROWS}, 20)", 7)
    show("Upsert 1,000 recent keys", job, MERGE, recent)
    scattered = write("scattered", f"range(0, {ROWS}, {ROWS // CHANGES})", 7)
    show("Upsert 1,000 scattered keys", job, MERGE, scattered)
    query = "SELECT shop, sum(amount) AS amount FROM input GROUP BY shop"
    reading: Command = [binary, "run", "--from", folder, "--sql", query, "--to", "out", "--once"]
    show("Sum it by shop", reading, SUM, work)


def main(binary: Path, python: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with minio(Path(folder, "minio")):
            ingest(binary, python, Path(folder))
        print()
        upserts(binary, python, Path(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
