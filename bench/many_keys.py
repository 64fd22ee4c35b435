"""Times operators that keep every key, with ever more keys that come in no order."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import Run, once, parser, race, row, sql, table

FILES = 20
# One record in so many has the key of the one before it.
REPEATED = 1000
# Each gives one row, with how many keys it has told apart or how many it has met twice.
QUERIES: dict[str, tuple[str, Callable[[int], int]]] = {
    "Sum by key": (
        "SELECT count(*) AS n FROM (SELECT k FROM s GROUP BY k HAVING sum(v) > 1)",
        lambda rows: rows // REPEATED,
    ),
    "DISTINCT": (
        "SELECT count(*) AS n FROM (SELECT DISTINCT k FROM s)",
        lambda rows: rows - rows // REPEATED,
    ),
    "count(DISTINCT)": (
        "SELECT count(DISTINCT k) AS n FROM s",
        lambda rows: rows - rows // REPEATED,
    ),
}


def generate(folder: Path, rows: int) -> None:
    folder.mkdir()
    key = f"hash(n - (n % {REPEATED} = 1)::INT) >> 1"
    parts = (
        f"COPY (SELECT {key} AS k, 1 AS v FROM range({rows * at // FILES}, {rows * (at + 1) // FILES}) t(n))"
        f" TO '{folder}/{at:02}.csv';"
        for at in range(FILES)
    )
    sql("".join(parts))


def measure(binary: Path, name: str, data: Path, rows: int, runs: int) -> Run:
    (query, expected), job = QUERIES[name], data.with_name("job.sql")
    job.write_text(f"""
        CREATE SOURCE s (k BIGINT, v INT) USING csv OPTIONS (path = '${{DATA}}');
        CREATE SINK result USING json OPTIONS (path = '${{OUT}}');
        INSERT INTO result {query}""")

    def check(out: Path) -> str:
        written = "".join(file.read_text() for file in out.glob("part-*")).strip()
        if written != f'{{"n":{expected(rows)}}}':
            raise SystemExit(f"{name} gave {written}")
        return written

    return race([(once(binary, job), data)], runs, check)[0]


def main() -> None:
    options = parser(__doc__, rows=100_000_000).parse_args()
    table("Query", "Keys", "Seconds", "Keys a second", "CPU seconds", "Times the CPU", "Peak MiB")
    with tempfile.TemporaryDirectory() as work:
        sizes = [options.rows // 100, options.rows // 10, options.rows]
        for rows in sizes:
            generate(Path(work, str(rows)), rows)
        for name in QUERIES:
            before = None
            for rows in sizes:
                runs = 1 if rows == sizes[-1] else options.runs
                run = measure(options.binary, name, Path(work, str(rows)), rows, runs)
                row(
                    name,
                    f"{rows:,}",
                    f"{run.seconds:.2f}",
                    f"{rows / run.seconds:,.0f}",
                    f"{run.cpu_seconds:.2f}",
                    f"{run.cpu_seconds / before.cpu_seconds:.1f}" if before else "",
                    f"{run.peak_mib:.0f}",
                )
                before = run


if __name__ == "__main__":
    main()
