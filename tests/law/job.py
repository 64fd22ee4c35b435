"""Runs the binary on a job's folder, and reads what it wrote."""

import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from relations import Dice
from sources import Row

# Those of host/core/src/failure_point.rs that a batch passes on its way to files.
FAILURE_POINTS = ["written", "staged", "committed", "marked", "renamed", "published", "recorded"]
TIMEOUT_SECONDS = 120


class Failure(Exception):
    """The binary did something wrong."""


class Job:
    def __init__(self, binary: Path, folder: Path, threads: int) -> None:
        self.folder = folder
        self.command = [str(binary), "run", "job.sql", "--checkpoint", "ckpt", "--once"]
        self.command += ["--threads", str(threads)]
        # How long the last whole run took, or a guess.
        self.seconds = 0.03
        self.kills = 0

    def run(self) -> None:
        started = time.monotonic()
        code = self.execute("a whole run", TIMEOUT_SECONDS)
        self.seconds = time.monotonic() - started
        if code != 0:
            raise self.failure(
                "it hung" if self.seconds >= TIMEOUT_SECONDS else f"exit code {code}"
            )
        # A run that was killed had no exit code by which to tell of them.
        if any(path.is_file() for path in (self.folder / "ckpt/rejected").rglob("*")):
            raise self.failure("a record was rejected")

    def kill(self, dice: Dice) -> None:
        """Runs up to a failure point or a random moment, unless the run ends before that."""
        if dice.chance(0.6):
            point = dice.choice(FAILURE_POINTS)
            code = self.execute(f"a kill at {point}", TIMEOUT_SECONDS, WASMHOST_CRASH_AT=point)
        else:
            seconds = dice.random() * self.seconds
            code = self.execute(f"a kill after {seconds:.3f} s", seconds)
        if code == -signal.SIGKILL:
            self.kills += 1
        elif code != 0:
            raise self.failure(f"exit code {code}")

    def execute(self, title: str, seconds: float, **variables: str) -> int:
        with (self.folder / "log").open("a") as log:
            print(f"-- {title}", file=log, flush=True)
            process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        # `wait` with a timeout polls, and would oversleep most of a short run.
        timer = threading.Timer(seconds, process.kill)
        timer.start()
        code = process.wait()
        timer.cancel()
        return code

    def failure(self, reason: str) -> Failure:
        return Failure(f"{reason}\n{(self.folder / 'log').read_text().rstrip()}")

    def output(self, key: Sequence[str]) -> list[Row]:
        """The visible rows. With a key, they are updates, and this is the table that they leave."""
        files = sorted((self.folder / "output").glob("[!._]*"))
        rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
        if not key:
            return rows
        latest = {tuple(row.get(column) for column in key): row for row in rows}
        return [row for row in latest.values() if row.get("_change_type") != "delete"]
