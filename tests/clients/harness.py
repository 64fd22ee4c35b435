"""Runs the binary that WASMHOST names in a scratch folder."""

import json
import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

DONE, FAILED, UNUSABLE, SOME_REJECTED = range(4)


class Case(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.dir / "in").mkdir()
        self.files = 0

    def feed(self, *rows):
        """Adds a file of JSON to `in`."""
        draft = self.dir / "draft"
        draft.write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.settle(draft)
        draft.rename(self.dir / f"in/{self.files:05}.json")

    def settle(self, file):
        """Dates a file long ago, and after the last, so that no run waits for its writer."""
        self.files += 1
        os.utime(file, (1e9 + self.files,) * 2)

    def job(self, text):
        (self.dir / "job.sql").write_text(text)

    def rejected(self):
        files = sorted((self.dir / "ckpt/rejected").glob("*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]

    def call(self, *arguments, code=DONE, says="", **variables):
        command = [os.environ["WASMHOST"], *arguments]
        settings = {"cwd": self.dir, "env": os.environ | variables, "text": True}
        done = subprocess.run(command, capture_output=True, timeout=120, check=False, **settings)
        self.assertEqual(done.returncode, code, done.stderr)
        self.assertIn(says, " ".join(done.stderr.replace("│", "").split()))
        self.said = done.stderr
        return done.stdout

    def once(self, *flags, **expected):
        """The rows that a run prints."""
        printed = self.call("run", "job.sql", "--once", "--checkpoint", "ckpt", *flags, **expected)
        return [json.loads(line) for line in printed.splitlines()]

    def crash(self, point):
        self.once(code=-signal.SIGKILL, WASMHOST_CRASH_AT=point)

    def start(self, *flags):
        """What it prints goes to the file `log`."""
        command = [os.environ["WASMHOST"], "run", "job.sql", "--checkpoint", "ckpt", *flags]
        with open(self.dir / "log", "a") as log:
            job = subprocess.Popen(command, cwd=self.dir, stdout=log, stderr=log)
        self.addCleanup(job.wait)
        self.addCleanup(job.kill)
        return job

    def stop(self, job):
        job.terminate()
        self.assertEqual(job.wait(), DONE, self.log())
        self.assertNotIn("warning", self.log())

    def log(self):
        return (self.dir / "log").read_text()

    def wait(self, holds):
        deadline = time.monotonic() + 60
        while not holds():
            self.assertLess(time.monotonic(), deadline, self.log())
            time.sleep(0.01)

    def wait_until_read(self, count):
        def records():
            status = [os.environ["WASMHOST"], "status", "ckpt", "--json"]
            shown = subprocess.run(status, cwd=self.dir, capture_output=True, check=False).stdout
            return json.loads(shown or "{}").get("sources", {}).get("s", {}).get("records")

        self.wait(lambda: records() == count)

    def same(self, found, expected):
        def order(row):
            return json.dumps(row, sort_keys=True, default=str)

        self.assertEqual(sorted(found, key=order), sorted(expected, key=order))


def numbered(*numbers):
    return [{"id": number} for number in range(*numbers)]
