"""Swaps plugins under a loaded job: how soon a version is live, what it costs the stream, and memory.

python bench/swaps.py WASMHOST
"""

import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from os import environ
from pathlib import Path

SPECIMEN = Path(__file__).resolve().parent.parent / "plugins/specimen"
JOB = """
CREATE PLUGIN 'p.wasm';
CREATE SOURCE lines USING text OPTIONS (path = 'in.txt');
CREATE SINK totals USING json OPTIONS (path = 'out');
INSERT INTO totals SELECT count(*) AS records, sum(count_chars(value)) AS characters FROM lines;
"""
LINE = b"x" * 69 + b"\n"
RECORDS_A_SECOND = 50_000
APPENDS_A_SECOND = 100
SWAPS = 1000
PYTHON_SWAPS = 3


def version(language: str, number: int) -> bytes:
    """The specimen, with a custom section that makes it a file never compiled before."""
    name = f"{number:08}".encode()
    section = bytes([0, len(name) + 1, len(name)]) + name
    return (SPECIMEN / language / f"{language}.wasm").read_bytes() + section


@dataclass
class Job:
    """A running job, a thread that feeds it, and one that notes when it logs a batch."""

    binary: Path
    folder: Path
    batches: list[float] = field(default_factory=list)
    swapped: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))
    stopping: threading.Event = field(default_factory=threading.Event)
    fed: int = 0

    def __post_init__(self) -> None:
        (self.folder / "job.sql").write_text(JOB)
        (self.folder / "in.txt").touch()
        (self.folder / "p.wasm").write_bytes(version("rust", 0))
        self.process = subprocess.Popen(
            [self.binary, "run", "job.sql"],
            cwd=self.folder,
            env=environ | {"WASMHOST_LOG": "debug", "XDG_CACHE_HOME": str(self.folder / "cache")},
            stderr=subprocess.PIPE,
            text=True,
        )
        self.feeder = threading.Thread(target=self.feed, daemon=True)
        self.feeder.start()
        threading.Thread(target=self.listen, daemon=True).start()

    def feed(self) -> None:
        count, began = RECORDS_A_SECOND // APPENDS_A_SECOND, time.monotonic()
        with open(self.folder / "in.txt", "ab", buffering=0) as file:
            for tick in itertools.count(1):
                file.write(LINE * count)
                self.fed += count
                if self.stopping.wait(began + tick / APPENDS_A_SECOND - time.monotonic()):
                    return

    def listen(self) -> None:
        for line in self.process.stderr or []:
            if " records in, " in line:
                self.batches.append(time.monotonic())
            elif " runs from batch " in line:
                self.swapped.release()

    def swap(self, wasm: bytes) -> float:
        """Seconds from the write until a batch of the new version has committed."""
        began = time.monotonic()
        (self.folder / "p.wasm").write_bytes(wasm)
        if not self.swapped.acquire(timeout=120):
            sys.exit("a swap did not happen")
        before = len(self.batches)
        while len(self.batches) == before:
            if self.process.poll() is not None:
                sys.exit("the job died")
            time.sleep(0.001)
        return self.batches[before] - began

    def gaps_since(self, moment: float) -> list[float]:
        return [b - a for a, b in itertools.pairwise(self.batches) if b > moment]

    def resident_mib(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) // 1024

    def finish(self) -> None:
        """Stops it, and checks that every record was counted once."""
        self.stopping.set()
        self.feeder.join()
        self.process.terminate()
        self.process.wait()
        subprocess.run(
            [self.binary, "run", "job.sql", "--once"],
            cwd=self.folder,
            capture_output=True,
            check=True,
        )
        (table,) = (self.folder / "out").glob("part-*")
        expected = f'{{"records":{self.fed},"characters":{self.fed * (len(LINE) - 1)}}}\n'
        if table.read_text() != expected:
            sys.exit(f"the job counted {table.read_text()}, and not {expected}")


def report(phase: str, gaps: list[float], delays: list[float]) -> None:
    tail = statistics.quantiles(gaps, n=100)[-1]
    live = f"{statistics.median(delays):.2f} | {max(delays):.2f}" if delays else "|"
    print(f"| {phase} | {tail * 1000:.0f} | {max(gaps) * 1000:.0f} | {live} |", flush=True)


def main() -> None:
    folder = Path(tempfile.mkdtemp(prefix="wasmhost-swaps-"))
    job = Job(Path(sys.argv[1]).resolve(), folder)
    try:
        time.sleep(2)
        print(
            "| Phase | Gap, 99th percentile, ms | Longest gap, ms | Live after, median s | Longest s |"
        )
        print("|---|---|---|---|---|")
        began, delays, memory = time.monotonic(), [], []
        for number in range(1, SWAPS + 1):
            delays.append(job.swap(version("rust" if number % 2 else "c", number)))
            memory.append(job.resident_mib())
        report(f"{SWAPS:,} swaps between Rust and C", job.gaps_since(began), delays)

        seconds, began = time.monotonic() - began, time.monotonic()
        time.sleep(seconds)
        report("As long without swaps", job.gaps_since(began), [])

        began = time.monotonic()
        delays = [job.swap(version("python", number)) for number in range(PYTHON_SWAPS)]
        report(f"{PYTHON_SWAPS} swaps to Python", job.gaps_since(began), delays)
        tenth = SWAPS // 10
        early, late = (
            statistics.median(memory[tenth : 2 * tenth]),
            statistics.median(memory[-tenth:]),
        )
        print(
            f"\nThe job held {early:.0f} MiB in the second tenth of the swaps, and {late:.0f} in the last."
        )
        job.finish()
    finally:
        job.process.kill()
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
