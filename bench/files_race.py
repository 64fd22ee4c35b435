"""Times wasmhost and its peers on the same files, and checks that all give the same rows."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ENGINES = ["wasmhost", "duckdb", "polars"]
FILES, DAYS, CUSTOMERS = 40, 10, 100_000

# The columns of each workload's result, as they are compared.
RESULTS = {
    "join": "customer_id, pid, pname, customer_name, customer_location, CAST(date AS VARCHAR)",
    "sum": "name, CAST(total AS DOUBLE)",
}


@dataclass
class Run:
    seconds: float
    peak_mib: float
    digest: str


def sql(script: str) -> str:
    """Asks DuckDB in a process of its own: a child's peak memory starts from its parent's."""
    program = "import duckdb, sys; print(duckdb.execute(sys.stdin.read()).fetchall())"
    script = f"SET enable_progress_bar = false; {script}"
    return subprocess.check_output([sys.executable, "-c", program], input=script, text=True)


def generate(data: Path, rows: int) -> None:
    """One order in 21 has no customer, and the lines have 1,000 names."""
    script = f"""
        COPY (SELECT n AS customer_id, 'customer ' || n AS customer_name,
                     ['VT', 'IL', 'CA', 'NJ', 'NY', 'TX', 'WA'][n % 7 + 1] AS customer_location
              FROM range({CUSTOMERS}) t(n)) TO '{data}/customers.csv';"""
    (data / "lines").mkdir()
    for part in range(FILES):
        date = f"2024-06-{part % DAYS + 1:02}"
        (data / f"orders/date={date}").mkdir(parents=True, exist_ok=True)
        numbers = f"range({rows * part // FILES}, {rows * (part + 1) // FILES}) t(n)"
        script += f"""
            COPY (SELECT hash(n) % {CUSTOMERS * 21 // 20} AS customer_id,
                         printf('%04d', hash(-n) % 5000) AS pid,
                         'product ' || hash(-n) % 5000 AS pname, '{date}' AS date
                  FROM {numbers}) TO '{data}/orders/date={date}/{part}.csv';
            COPY (SELECT 'fruit' || hash(n) % 1000 AS NAME, CAST(hash(-n) % 200 AS VARCHAR) AS NUM,
                         'a rather green thing ' || n % 250000 AS "DESC"
                  FROM {numbers}) TO '{data}/lines/{part}.json';"""
    sql(script)


def run(engine: str, workload: str, binary: Path, data: Path) -> Run:
    with tempfile.TemporaryDirectory() as work:
        command: list[str | Path] = [sys.executable, HERE / "peers.py", engine, workload]
        if engine == "wasmhost":
            command = [binary, "run", HERE / f"{workload}.sql", "--once", "--checkpoint", "ckpt"]
        settings = {"DATA": str(data), "OUT": f"{work}/out", "WASMHOST_LOG": "warn"}
        # No engine pays for writing back what the one before it left in the page cache.
        os.sync()
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=work, env=os.environ | settings)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status != 0:
            sys.exit(f"{engine} failed on {workload}")
        rows = f"read_ndjson('{work}/out/**/*.json')"
        digest = sql(f"SELECT count(*), sum(hash({RESULTS[workload]})) FROM {rows}")
        return Run(seconds, usage.ru_maxrss / 1024, digest)


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    options = arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        data, binary = Path(folder), options.binary.resolve()
        generate(data, options.rows)
        print("| Workload | Engine | Median seconds | Peak MiB |\n|---|---|---|---|")
        for workload in RESULTS:
            rounds = [
                [run(e, workload, binary, data) for e in ENGINES] for _ in range(options.runs)
            ]
            if len({one.digest for round_ in rounds for one in round_}) != 1:
                sys.exit(f"the engines disagree on {workload}")
            for engine, runs in zip(ENGINES, zip(*rounds, strict=True), strict=True):
                seconds = statistics.median(one.seconds for one in runs)
                peak = max(one.peak_mib for one in runs)
                print(f"| {workload} | {engine} | {seconds:.2f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
