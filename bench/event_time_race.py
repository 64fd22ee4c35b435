"""Times a windowed count and a join of two streams beside Spark, and shows that memory is flat."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from files_race import HERE, Run, arguments, sql

ROWS_OF_A_FILE = 250_000


def generate(data: Path, rows: int) -> None:
    """1,000 advertisements a second on 1,000 pages, up to 30 seconds out of order.

    One in five is clicked, within three minutes.
    """
    script = ""
    for name in ["shown", "clicked"]:
        (data / name).mkdir(parents=True)
    for first in range(0, rows, ROWS_OF_A_FILE):
        numbers = f"range({first}, {min(rows, first + ROWS_OF_A_FILE)}) t(n)"
        at = "epoch_ms(1709283600000 + n - CAST(hash(n) % 30000 AS BIGINT))"
        script += f"""
            COPY (SELECT n AS ad, 'page' || hash(-n) % 1000 AS page, {at} AS "at" FROM {numbers})
              TO '{data}/shown/{first:010}.csv';
            COPY (SELECT n - CAST(hash(-n) % 180000 AS BIGINT) AS ad, {at} AS "at" FROM {numbers}
                  WHERE n % 5 = 0) TO '{data}/clicked/{first:010}.csv';"""
    sql(script)


def run(engine: str, job: str, binary: Path, data: Path) -> Run:
    """wasmhost is timed from start to exit, and Spark within its batches."""
    with tempfile.TemporaryDirectory() as work:
        command: list[str | Path] = [sys.executable, HERE / "event_time_spark.py", HERE / job]
        if engine == "wasmhost":
            command = [binary, "run", HERE / job, "--once", "--checkpoint", "ckpt"]
        settings = os.environ | {"DATA": str(data), "OUT": f"{work}/out", "WASMHOST_LOG": "warn"}
        os.sync()
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=work, env=settings, stdout=subprocess.PIPE)
        printed = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
        seconds = float(printed or time.perf_counter() - began)
        if status != 0:
            sys.exit(f"{engine} failed on {job}")
        columns = "{\"at\": 'TIMESTAMP', page: 'VARCHAR', n: 'BIGINT'}"
        rows = f"read_ndjson('{work}/out/part-*.json', columns = {columns})"
        digest = sql(f'SELECT count(*), sum(hash("at", page, n)) FROM {rows}')
        return Run(seconds, usage.ru_maxrss / 1024, digest)


def race(binary: Path, data: Path, rows: int, runs: int) -> None:
    print("| Job | wasmhost, s | Peak MiB | Spark, s | Times as fast |\n|---|---|---|---|---|")
    for job in ["window.sql", "stream_join.sql"]:
        rounds = [[run(e, job, binary, data) for e in ["wasmhost", "spark"]] for _ in range(runs)]
        if len({one.digest for round_ in rounds for one in round_}) != 1:
            sys.exit(f"the engines disagree on {job} over {rows} records")
        ours, theirs = (statistics.median(one[side].seconds for one in rounds) for side in (0, 1))
        peak = max(one[0].peak_mib for one in rounds)
        print(
            f"| {job} | {ours:.2f} | {peak:.0f} | {theirs:.1f} | {theirs / ours:.1f} |", flush=True
        )


def main() -> None:
    options = arguments(__doc__)
    binary = options.binary.resolve()
    with tempfile.TemporaryDirectory() as folder:
        few, many = Path(folder, "few"), Path(folder, "many")
        generate(few, options.rows)
        race(binary, few, options.rows, options.runs)
        generate(many, 10 * options.rows)
        long = run("wasmhost", "window.sql", binary, many)
        print(
            f"\nTen times the records: {long.seconds:.1f} s, and a peak of {long.peak_mib:.0f} MiB."
        )


if __name__ == "__main__":
    main()
