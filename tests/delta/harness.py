"""Runs the binary that WASMHOST names on Delta tables in a scratch folder."""

import json
import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from deltalake import DeltaTable

DONE, FAILED, UNUSABLE, SOME_REJECTED = range(4)


class Case(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.table = self.dir / "t"
        (self.dir / "in").mkdir()
        self.files = 0

    def feed(self, *rows):
        """Adds a file of JSON to `in`, dated so that no run waits for it to settle."""
        self.files += 1
        draft = self.dir / "draft"
        draft.write_text("".join(json.dumps(row) + "\n" for row in rows))
        os.utime(draft, (1e9 + self.files,) * 2)
        draft.rename(self.dir / f"in/{self.files:05}.json")

    def writing(self, columns, options="", query="SELECT * FROM s", key=""):
        """Has the job write `in` to the table."""
        key = key and f"(PRIMARY KEY ({key}))"
        (self.dir / "job.sql").write_text(f"""
            CREATE SOURCE s ({columns}) USING json OPTIONS (path = 'in');
            CREATE SINK o {key} USING delta OPTIONS (path = 't' {options and "," + options});
            INSERT INTO o {query}""")

    def reading(self, options="", columns="", query="SELECT * FROM s"):
        """Has the job print the table."""
        source = f"CREATE SOURCE s {columns and f'({columns})'} USING delta"
        options = f"OPTIONS (path = 't' {options and ',' + options})"
        (self.dir / "job.sql").write_text(f"{source} {options}; {query}")

    def call(self, *arguments, code=DONE, says="", **variables):
        command = [os.environ["WASMHOST"], *arguments]
        settings = {"cwd": self.dir, "env": os.environ | variables, "text": True}
        done = subprocess.run(command, capture_output=True, timeout=120, **settings)
        self.assertEqual(done.returncode, code, done.stderr)
        self.assertIn(says, " ".join(done.stderr.split()))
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
            shown = subprocess.run(status, cwd=self.dir, capture_output=True).stdout
            return json.loads(shown or "{}").get("sources", {}).get("s", {}).get("records")

        self.wait(lambda: records() == count)

    def rows(self, **filters):
        """As `deltalake` reads them."""
        return DeltaTable(self.table).to_pyarrow_table(**filters).to_pylist()

    def actions(self, kind, version=None):
        version = DeltaTable(self.table).version() if version is None else version
        lines = (self.table / f"_delta_log/{version:020}.json").read_text().splitlines()
        return [action[kind] for action in map(json.loads, lines) if kind in action]

    def same(self, found, expected):
        def order(row):
            return json.dumps(row, sort_keys=True, default=str)

        self.assertEqual(sorted(found, key=order), sorted(expected, key=order))


def numbered(*numbers):
    return [{"id": number} for number in range(*numbers)]
