"""Appends and upserts to PostgreSQL, and a lookup table from there, beside psql: WASMHOST."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import HERE, Command, row, run, sql, table
from kafka import free_port, running

RUNS, ROWS = 3, 3_000_000
COLUMNS = "id bigint, shop text, page text, price numeric(10, 2), at timestamptz"
SOURCE = """CREATE SOURCE s (id BIGINT, shop STRING, page STRING, price DECIMAL(10, 2), at TIMESTAMP)
USING csv OPTIONS (path = '${DATA}');"""
TABLE = "USING postgres OPTIONS (url = '${POSTGRES}', table = 't');"
MERGE = """INSERT INTO t SELECT * FROM staged ON CONFLICT (id) DO UPDATE
SET shop = EXCLUDED.shop, page = EXCLUDED.page, price = EXCLUDED.price, at = EXCLUDED.at"""


def psql(*statements: str) -> list[str]:
    commands = [word for statement in statements for word in ["--command", statement]]
    return ["psql", "-XqAt", "--set", "ON_ERROR_STOP=1", os.environ["POSTGRES"], *commands]


def ask(*statements: str) -> str:
    return subprocess.check_output(psql("SET client_min_messages = error", *statements), text=True)


def race(title: str, ours: Command, theirs: Command, data: Path, table_sql: str | None) -> None:
    """Each run gets a new table, unless there is no statement for one."""
    rounds = []
    for _ in range(RUNS):
        for command in [ours, theirs]:
            if table_sql:
                ask("DROP TABLE IF EXISTS t, wasmhost_commits", table_sql, "CHECKPOINT")
            rounds.append(run(command, data, lambda _: ask("SELECT count(*), sum(price) FROM t")))
    if len({done.digest for done in rounds}) != 1:
        sys.exit(f"these disagree: {title}")
    own, other = (statistics.median(it.seconds for it in rounds[at::2]) for at in [0, 1])
    peak = max(done.peak_mib for done in rounds[::2])
    row(title, f"{own:.2f}", f"{peak:.0f}", f"{other:.2f}", f"{other / own:.2f}")


def races(binary: Path, work: Path) -> None:
    def job(name: str, text: str) -> Command:
        (work / name).write_text(text)
        return [binary, "run", work / name, "--once", "--checkpoint", "ckpt"]

    data = work / "rows.csv"
    texts = "'s' || id % 997 AS shop, '/items/' || id * 7919 % 100003 AS page"
    rest = "(id % 9973 / 100)::DECIMAL(10, 2) AS price, make_timestamp(1717200000000000 + id * 1000) AS at"
    sql(f"COPY (SELECT id, {texts}, {rest} FROM range({ROWS}) AS _(id)) TO '{data}'")
    os.utime(data, (0, 0))
    copy, insert = f"FROM '{data}' (FORMAT csv, HEADER)", "INSERT INTO o SELECT * FROM s"
    table("3 million rows", "Seconds", "Peak MiB", "`psql`, seconds", "Our share of its rate")
    append = job("append.sql", f"{SOURCE} CREATE SINK o {TABLE} {insert}")
    race("Append", append, psql(f"\\copy t {copy}"), data, f"CREATE TABLE t ({COLUMNS})")
    upsert = job("upsert.sql", f"{SOURCE} CREATE SINK o (PRIMARY KEY (id)) {TABLE} {insert}")
    merge = psql("CREATE TEMP TABLE staged (LIKE t)", f"\\copy staged {copy}", MERGE)
    race("Upsert", upsert, merge, data, f"CREATE TABLE t ({COLUMNS}, PRIMARY KEY (id))")
    (work / "one.csv").write_text("id\n7\n")
    os.utime(work / "one.csv", (0, 0))
    sink = "CREATE SINK o USING json OPTIONS (path = '${OUT}');"
    query = "INSERT INTO o SELECT t.* FROM s JOIN t ON s.id = t.id"
    lookup = job("lookup.sql", f"{SOURCE} CREATE TABLE t {TABLE} {sink} {query}")
    race("Load a lookup table", lookup, psql("\\copy t TO '/dev/null'"), work / "one.csv", None)


def main(binary: Path) -> None:
    port = free_port()
    os.environ["POSTGRES"] = f"postgresql://test@127.0.0.1:{port}/postgres?sslmode=disable"
    with (
        tempfile.TemporaryDirectory() as work,
        running([str(HERE.parent / "tests/clients/postgres"), work, port], {}),
    ):
        while subprocess.run(psql("SELECT"), capture_output=True, check=False).returncode:
            time.sleep(0.1)
        races(binary, Path(work))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
