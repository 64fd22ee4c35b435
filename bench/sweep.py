"""Times every case of sweep_cases.py beside DuckDB, on a small input and on a large one."""

import argparse
import re
import statistics
import tempfile
from itertools import product
from pathlib import Path

from harness import Command, Run, digest, in_duckdb, once, parser, race, row, sql, table
from sweep_cases import CASES, EVENTS, WIDE_COLUMNS, Case

FILES = 10
SMALL_SHARE = 50
# So the wide table has about as many values as the other.
ROWS_FOR_A_WIDE_ROW = 500


def columns(case: Case) -> dict[str, str]:
    if case.table == "wide":
        return {f"c{at}": ["BIGINT", "STRING"][at % 2] for at in range(WIDE_COLUMNS)}
    named = re.findall(r"\w+", case.query)
    return {name: kind for name, (kind, _) in EVENTS.items() if case.has_unused or name in named}


def generate(data: Path, rows: int) -> None:
    """Makes each table with all its columns."""
    events = ", ".join(f"{value} AS {name}" for name, (_, value) in EVENTS.items())
    wide = ", ".join(
        f"((n * {at}) % 977)::{kind} AS {name}"
        for at, (name, kind) in enumerate(columns(Case("", table="wide")).items())
    )
    people = f"SELECT n AS number, 'person ' || n AS label FROM range({rows // 10}) t(n)"
    script = f"COPY ({people}) TO '{data}/people.parquet';"
    tables = [("events", events, rows), ("wide", wide, rows // ROWS_FOR_A_WIDE_ROW)]
    for (name, selected, count), part in product(tables, range(FILES)):
        numbers = f"range({count * part // FILES}, {count * (part + 1) // FILES}) t(n)"
        script += f"COPY (SELECT {selected} FROM {numbers}) TO '{data}/{name}-{part}.parquet';"
    data.mkdir()
    sql(script.replace("$ROWS", str(rows)))


def save_input(case: Case, data: Path, folder: Path) -> None:
    copy = f"COPY (SELECT {', '.join(columns(case))} FROM '{data}/{case.table}-$N.parquet')"
    copy += f" TO '{folder}/$N.{case.source}';"
    folder.mkdir()
    sql("".join(copy.replace("$N", str(part)) for part in range(FILES)))


def ours(case: Case, folder: Path, people: Path) -> str:
    declared = ", ".join(f"{name} {kind}" for name, kind in columns(case).items())
    format_ = case.source.removesuffix(".gz")
    lookup = f"CREATE TABLE people USING parquet OPTIONS (path = '{people}');"
    return f"""
        CREATE SOURCE {case.table} ({declared}) USING {format_} OPTIONS (path = '{folder}');
        {lookup if "people" in case.query else ""}
        CREATE SINK result USING {case.sink} OPTIONS (path = '${{OUT}}');
        INSERT INTO result {case.query};"""


def theirs(case: Case, folder: Path, people: Path) -> str:
    kinds = ", ".join(f"{name}: '{kind}'" for name, kind in columns(case).items())
    format_ = case.source.removesuffix(".gz")
    declared = "" if format_ == "parquet" else f", columns = {{{kinds}}}, auto_detect = false"
    header = ", header = true" if format_ == "csv" else ""
    return f"""
        CREATE VIEW {case.table} AS FROM read_{format_}('{folder}/*'{declared}{header});
        CREATE VIEW people AS FROM '{people}';
        COPY ({case.theirs or case.query}) TO 'out/part-0.{case.sink}';"""


def measure(case: Case, data: Path, options: argparse.Namespace) -> list[Run]:
    with tempfile.TemporaryDirectory() as work:
        folder, job = Path(work, "in"), Path(work, "job.sql")
        save_input(case, data, folder)
        job.write_text(ours(case, folder, data / "people.parquet"))
        commands: list[Command] = [
            once(options.binary, job),
            in_duckdb(theirs(case, folder, data / "people.parquet")),
        ]
        return race([(it, data) for it in commands], options.runs, digest)


def main() -> None:
    arguments = parser(__doc__, rows=5_000_000)
    arguments.add_argument("--cases", nargs="+", choices=CASES, default=CASES, metavar="CASE")
    options, ratios = arguments.parse_args(), []
    sizes = options.rows // SMALL_SHARE, options.rows
    table("Case", *(it for n in sizes for it in (f"{n:,} rows, ms", "DuckDB")), "Ratio", "MiB")
    with tempfile.TemporaryDirectory() as data:
        for rows in sizes:
            generate(Path(data, str(rows)), rows)
        for name in options.cases:
            small, large = (measure(CASES[name], Path(data, str(n)), options) for n in sizes)
            ratios.append(large[0].seconds / large[1].seconds)
            times = (f"{run.seconds * 1000:,.0f}" for run in small + large)
            row(name, *times, f"{ratios[-1]:.2f}", f"{large[0].peak_mib:.0f}")
    mean, slow = statistics.geometric_mean(ratios), sum(ratio > 2 for ratio in ratios)
    print(f"\nThe geometric mean of the {len(ratios)} ratios is {mean:.2f}, and {slow} are over 2.")


if __name__ == "__main__":
    main()
