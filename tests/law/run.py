"""Tests the law: after every commit, a job's output is the batch answer over all records so far.

Each seed makes a query, and changes to its sources in a few cuts, with kills among them. After each
cut the output must be DuckDB's answer. A seed repeats all but the moments of its timed kills.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from case import Case
from job import Failure, Job


@dataclass
class Outcome:
    answers: int = 0
    answers_with_rows: int = 0
    kills: int = 0
    report: str = ""


def try_seed(binary: Path, depth: int | None, seed: int) -> Outcome:
    folder = Path(tempfile.mkdtemp(prefix=f"law-{seed}-"))
    case, outcome = Case(seed, depth, folder), Outcome()
    job = Job(binary, folder, threads=case.dice.randint(1, 2))
    try:
        for cut in range(case.dice.randint(3, 4)):
            if cut > 0:
                case.write_changes()
            case.catch_up(job)
            outcome.answers_with_rows += case.check(job) > 0
            outcome.answers += 1
    except (Failure, ValueError) as failure:
        (folder / "duckdb.sql").write_text(case.duckdb_script())
        title = f"seed {seed} failed at cut {outcome.answers + 1}, in {folder}"
        outcome.report = f"{title}\n{case.job_file()}{failure}\n"
    else:
        shutil.rmtree(folder)
    outcome.kills = job.kills
    return outcome


def summary(outcomes: Sequence[Outcome]) -> str:
    failed = sum(bool(outcome.report) for outcome in outcomes)
    answers = sum(outcome.answers for outcome in outcomes)
    share = sum(outcome.answers_with_rows for outcome in outcomes) / max(answers, 1)
    kills = sum(outcome.kills for outcome in outcomes)
    return (
        f"law: {len(outcomes):,} queries, {failed:,} failed; {answers:,} answers were DuckDB's, "
        f"{share:.0%} of them not empty; {kills:,} kills"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=150, metavar="N")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), metavar="N")
    parser.add_argument("--depth", type=int, metavar="N", help="stages, instead of three or four")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    attempt = partial(try_seed, arguments.binary.resolve(), arguments.depth)
    outcomes = []
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for outcome in pool.map(attempt, seeds):
            if outcome.report:
                print(outcome.report, flush=True)
            outcomes.append(outcome)
    print(summary(outcomes))
    return int(any(outcome.report for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
