"""The job of one seed, with its input and the answer that it should give."""

import textwrap
from pathlib import Path

from answers import batch_answer, differences, written
from job import Failure, Job
from queries import compose
from relations import Dice, Relation, for_duckdb, for_spark, listed
from sources import Table, stream

MAX_ROWS_SHOWN = 20


class Case:
    def __init__(self, seed: int, depth: int | None, folder: Path) -> None:
        """Writes the job, and the first file of each source."""
        self.dice = dice = Dice(seed)
        self.folder = folder
        self.streams = [stream(dice, f"stream_{letter}") for letter in "abc"[: dice.randint(1, 3)]]
        self.table = Table(dice, "lookup")
        self.sources = [*self.streams, self.table]
        self.write_changes()
        self.query = self.choose_query(depth or dice.randint(3, 4))
        self.sources = [source for source in self.sources if source.name in self.query.sql]
        self.key = self.query.key if dice.chance(0.6) else ()
        (folder / "job.sql").write_text(self.job_file())

    def choose_query(self, depth: int) -> Relation:
        """An empty answer shows little, so most queries that begin with one are passed over."""
        streams = [source.relation() for source in self.streams]
        while True:
            query = compose(self.dice, streams, self.table.relation(), depth)
            if self.dice.chance(0.15) or batch_answer(query, self.sources):
                return query

    def job_file(self) -> str:
        mode = ", outputMode = 'update'" if self.key else ""
        query = textwrap.dedent(for_spark(self.query.sql)[1:-1]).strip()
        statements = [source.declaration() for source in self.sources]
        statements.append(f"CREATE SINK answer USING json OPTIONS (path = 'output'{mode});")
        return "\n".join([*statements, f"INSERT INTO answer\n{query};\n"])

    def write_changes(self) -> None:
        for source in self.sources:
            source.feed(self.folder)

    def catch_up(self, job: Job) -> None:
        """Has the job take in all that is written, through any number of kills."""
        while self.dice.chance(0.3):
            job.kill(self.dice)
            # The job must then recover with more input than it was killed with.
            if self.dice.chance(0.4):
                self.write_changes()
        job.run()

    def check(self, job: Job) -> int:
        """Compares the output with the batch answer, and returns how many rows that has."""
        columns = self.query.columns
        expected = batch_answer(self.query, self.sources)
        lines = differences(expected, written(job.output(self.key), columns), columns)
        if lines:
            title = f"{len(lines)} rows of ({listed(columns)}) differ; DuckDB has {len(expected)}"
            raise Failure("\n".join([title, *lines[:MAX_ROWS_SHOWN]]))
        return len(expected)

    def duckdb_script(self) -> str:
        tables = [source.duckdb_table() for source in self.sources]
        return "\n".join([*tables, f"{for_duckdb(self.query.sql)};\n"])
