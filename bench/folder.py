"""Times a restart, and the pick-up of one new file, when many files have been read already."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOB = """
CREATE SOURCE s (id BIGINT, name STRING) USING csv OPTIONS (path = 'in');
CREATE SINK o USING json OPTIONS (path = 'out', rollInterval = '0s');
INSERT INTO o SELECT * FROM s;
"""
FILES, RUNS = 100_000, 5
PATIENCE_SECONDS = 120


class Folder:
    """The input of a job, in which each file has one record."""

    def __init__(self, work: Path) -> None:
        self.work = work
        self.files = 0
        (work / "in").mkdir()
        (work / "job.sql").write_text(JOB)

    def add(self) -> None:
        draft = self.work / "in/.draft"
        draft.write_text(f"id,name\n{self.files},name {self.files}\n")
        draft.rename(self.work / f"in/orders-{self.files}.csv")
        self.files += 1

    def parts(self) -> list[Path]:
        return list(self.work.glob("out/part-*"))

    def seconds_until_more_than(self, parts: int) -> float:
        began = time.perf_counter()
        while len(self.parts()) <= parts:
            if time.perf_counter() - began > PATIENCE_SECONDS:
                sys.exit("the new file was not read")
            time.sleep(0.002)
        return time.perf_counter() - began


def restart_and_pick_up(command: list[str | Path], folder: Folder) -> tuple[float, float, float]:
    """Seconds from a start to the row of a file that awaits it, then to that of one more. MiB."""
    parts = len(folder.parts())
    folder.add()
    job = subprocess.Popen(command, cwd=folder.work)
    try:
        restart = folder.seconds_until_more_than(parts)
        folder.add()
        pick_up = folder.seconds_until_more_than(parts + 1)
    finally:
        job.terminate()
    _, _, usage = os.wait4(job.pid, 0)
    return restart, pick_up, usage.ru_maxrss / 1024


def main(binary: Path) -> None:
    os.environ["WASMHOST_LOG"] = "warn"
    command: list[str | Path] = [binary.resolve(), "run", "job.sql"]
    with tempfile.TemporaryDirectory() as work:
        folder = Folder(Path(work))
        for _ in range(FILES):
            folder.add()
        began = time.perf_counter()
        subprocess.run([*command, "--once"], cwd=work, check=True)
        print(f"Reading {FILES:,} files took {time.perf_counter() - began:.1f} s.\n")
        os.sync()
        runs = [restart_and_pick_up(command, folder) for _ in range(RUNS)]
        rows = [row for part in folder.parts() for row in part.read_text().splitlines()]
        if not len(rows) == len(set(rows)) == folder.files:
            sys.exit("not every file was read once")
    restarts, pick_ups, peaks = zip(*runs, strict=True)
    print("| Until the new file's row is visible | Median seconds | Longest |\n|---|---|---|")
    for name, seconds in [("From a restart", restarts), ("From its arrival", pick_ups)]:
        print(f"| {name} | {statistics.median(seconds):.3f} | {max(seconds):.3f} |")
    print(f"\nThe job held at most {max(peaks):.0f} MiB.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
