"""Times a batch that touches 1,000 groups, with few groups stored and with many."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

JOB = """
CREATE SOURCE s USING text OPTIONS (path = 'in');
CREATE SINK o USING json OPTIONS (path = 'out', outputMode = 'update', rollInterval = '0s');
INSERT INTO o SELECT value, count(*) AS n FROM s GROUP BY value;
"""
STORED, TOUCHED, BATCHES = [100_000, 10_000_000], 1000, 100
PATIENCE_SECONDS = 60


class Job:
    def __init__(self, binary: Path, work: Path, stored: int) -> None:
        self.work, self.stored, self.files = work, stored, 0
        (work / "in").mkdir(parents=True)
        (work / "job.sql").write_text(JOB)
        self.add(range(stored))
        subprocess.run([binary, "run", "job.sql", "--once"], cwd=work, check=True)
        self.process = subprocess.Popen([binary, "run", "job.sql"], cwd=work)

    def add(self, keys: Iterable[int]) -> None:
        self.files += 1
        with (self.work / "in/.draft").open("w") as draft:
            draft.writelines(f"key{key:08}\n" for key in keys)
        (self.work / "in/.draft").rename(self.work / f"in/{self.files}.txt")

    def batch(self, chance: random.Random) -> float:
        """Seconds from the arrival of a file of stored keys until their rows are visible."""
        known = set(self.work.glob("out/part-*"))
        self.add(chance.sample(range(self.stored), TOUCHED))
        began = time.perf_counter()
        while not (new := set(self.work.glob("out/part-*")) - known):
            if time.perf_counter() - began > PATIENCE_SECONDS:
                sys.exit("the file was not read")
            time.sleep(0.0005)
        seconds = time.perf_counter() - began
        rows = new.pop().read_text().splitlines()
        if len(rows) != TOUCHED or any(row.endswith('"n":1}') for row in rows):
            sys.exit("the batch did not add to the stored groups")
        return seconds


def main(binary: Path) -> None:
    os.environ["WASMHOST_LOG"] = "warn"
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as work:
        jobs = [Job(binary.resolve(), Path(work, str(stored)), stored) for stored in STORED]
        os.sync()
        try:
            rounds = [[job.batch(chance) for job in jobs] for _ in range(BATCHES)]
        finally:
            for job in jobs:
                job.process.terminate()
                job.process.wait()
    print("| Groups stored | Median ms | Mean ms |\n|---|---|---|")
    for stored, seconds in zip(STORED, zip(*rounds, strict=True), strict=True):
        median, mean = statistics.median(seconds) * 1000, statistics.mean(seconds) * 1000
        print(f"| {stored:,} | {median:.1f} | {mean:.1f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
