"""Times a job from its start to its first result, and from a dropped file to that file's result."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import HERE, Command, arguments, row, table

WARMING, DROPS, PAUSE_SECONDS, PATIENCE_SECONDS = 20, 50, 0.3, 120


def drop(work: Path, number: int) -> None:
    (work / "lines/.draft").write_text(f'{{"NAME":"fruit{number}", "NUM":"1"}}\n')
    (work / "lines/.draft").rename(work / f"lines/{number}.json")


def seconds_until_written(work: Path, number: int, began: float) -> float:
    """Spark names a file before it is whole, so this waits for the row itself."""
    seen: set[Path] = set()
    while time.perf_counter() - began < PATIENCE_SECONDS:
        for part in set(work.glob("out/part-*.json")) - seen:
            text = part.read_text()
            if f'"fruit{number}"' in text:
                return time.perf_counter() - began
            seen |= {part} if text.endswith("\n") else set()
        time.sleep(0.0005)
    sys.exit(f"file {number} gave no row")


def measure(command: Command, drops: int) -> list[float]:
    """The seconds from the start, and then from each drop."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "lines").mkdir()
        drop(work, 0)
        settings = os.environ | {"DATA": folder, "OUT": f"{work}/out", "WASMHOST_LOG": "error"}
        os.sync()
        began = time.perf_counter()
        job = subprocess.Popen(command, cwd=work, env=settings, start_new_session=True)
        try:
            seconds = [seconds_until_written(work, 0, began)]
            for number in range(1, drops + 1):
                time.sleep(PAUSE_SECONDS)
                for part in work.glob("out/part-*"):
                    part.unlink()
                began = time.perf_counter()
                drop(work, number)
                seconds.append(seconds_until_written(work, number, began))
            return seconds
        finally:
            os.killpg(job.pid, signal.SIGKILL)
            job.wait()


def main() -> None:
    options = arguments(__doc__)
    commands: dict[str, Command] = {
        "wasmhost": [options.binary, "run", HERE / "latency.sql", "--checkpoint", "ckpt"],
        "Spark": [sys.executable, HERE / "latency_spark.py"],
    }
    table("Engine", "From the start, ms", "From a drop, median ms", "Longest")
    for engine, command in commands.items():
        delays = measure(command, WARMING + DROPS)[-DROPS:]
        starts = [measure(command, 0)[0] for _ in range(options.runs)]
        figures = statistics.median(starts), statistics.median(delays), max(delays)
        row(engine, *(f"{seconds * 1000:,.1f}" for seconds in figures))


if __name__ == "__main__":
    main()
