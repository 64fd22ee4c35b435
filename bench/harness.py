"""What the races share: their arguments, and one timed run of an engine."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent

Command = Sequence[str | Path]


@dataclass
class Run:
    seconds: float
    peak_mib: float
    digest: str
    cpu_seconds: float = 0


def parser(description: str | None, rows: int = 10_000_000) -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(description=description)
    common.add_argument("binary", type=lambda path: Path(path).resolve())
    common.add_argument("--rows", type=int, default=rows)
    common.add_argument("--runs", type=int, default=3)
    return common


def arguments(description: str | None) -> argparse.Namespace:
    return parser(description).parse_args()


def sql(script: str) -> str:
    """Asks DuckDB in a process of its own: a child's peak memory starts from its parent's."""
    program = "import duckdb, sys; print(duckdb.execute(sys.stdin.read()).fetchall())"
    script = f"SET enable_progress_bar = false; {script}"
    return subprocess.check_output([sys.executable, "-c", program], input=script, text=True)


def in_duckdb(script: str) -> Command:
    """Runs a script that writes to the folder `out`. Its time leaves out the start of Python."""
    program = """
import duckdb, os, sys, time
os.mkdir("out")
began = time.perf_counter()
duckdb.execute(sys.argv[1])
print(time.perf_counter() - began)"""
    return [sys.executable, "-c", program, f"SET enable_progress_bar = false; {script}"]


def digest(out: Path) -> str:
    """Sums up the rows in a folder. A fraction's last digits depend on the order of its sum."""
    return sql(f"""
        SET TimeZone = 'UTC';
        CREATE MACRO alike(x) AS CASE
            WHEN typeof(x) LIKE 'TIMESTAMP%' OR alias(x) = 'ts'
                THEN hash(epoch_us(try_cast(x AS TIMESTAMP)))
            WHEN typeof(x) IN ('INTEGER', 'BIGINT', 'DOUBLE') OR typeof(x) LIKE 'DECIMAL%'
                THEN if(
                    abs(try_cast(x AS DOUBLE)) < 2 ** 53 AND try_cast(x AS DOUBLE) % 1 = 0,
                    hash(try_cast(x AS BIGINT)), hash(try_cast(x AS FLOAT)))
            ELSE hash(x) END;
        SELECT count(*), sum(hash(*COLUMNS(*)))
        FROM (SELECT alike(COLUMNS(*)) FROM '{out}/part-*{next(out.glob("part-*")).suffix}')""")


def once(binary: Path, job: str | Path, *flags: str) -> Command:
    """`job` is a file, or the name of one in this folder."""
    file = job if isinstance(job, Path) else HERE / f"{job}.sql"
    return [binary, "run", file, "--once", "--checkpoint", "ckpt", *flags]


def run_in(work: Path, command: Command, data: Path, digest: Callable[[Path], str]) -> Run:
    """Runs a command that reads $DATA and writes $OUT. If it prints a number, that is its time."""
    settings = os.environ | {"DATA": str(data), "OUT": f"{work}/out", "WASMHOST_LOG": "error"}
    # No engine pays for writing back what the one before it left in the page cache.
    os.sync()
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=work, env=settings, stdout=subprocess.PIPE)
    printed = process.stdout.read() if process.stdout else b""
    _, status, usage = os.wait4(process.pid, 0)
    seconds = float(printed or time.perf_counter() - began)
    # 3 says that some records were rejected, which the digest would show.
    if os.waitstatus_to_exitcode(status) not in (0, 3):
        sys.exit(f"this failed: {' '.join(map(str, command))}")
    return Run(
        seconds, usage.ru_maxrss / 1024, digest(work / "out"), usage.ru_utime + usage.ru_stime
    )


def run(
    command: Command, data: Path, digest: Callable[[Path], str], within: Path | None = None
) -> Run:
    """The same, in a new folder."""
    with tempfile.TemporaryDirectory(dir=within) as work:
        return run_in(Path(work), command, data, digest)


def medians(rounds: Sequence[Sequence[Run]]) -> list[Run]:
    """Each entrant's median time and highest peak, provided that all gave the same rows."""
    if len({one.digest for round_ in rounds for one in round_}) != 1:
        sys.exit(f"these disagree: {rounds}")
    return [
        Run(
            statistics.median(it.seconds for it in own),
            max(it.peak_mib for it in own),
            "",
            statistics.median(it.cpu_seconds for it in own),
        )
        for own in zip(*rounds, strict=True)
    ]


def race(
    entrants: Sequence[tuple[Command, Path]],
    runs: int,
    digest: Callable[[Path], str],
    within: Path | None = None,
) -> list[Run]:
    """Runs each command on its data in turn."""
    return medians([[run(*entrant, digest, within) for entrant in entrants] for _ in range(runs)])


def table(*columns: str) -> None:
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
