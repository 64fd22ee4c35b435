"""Times a windowed count and a join of two streams beside Spark, and shows that memory is flat."""

import sys
import tempfile
from pathlib import Path

from harness import HERE, arguments, once, race, row, run, sql, table

ROWS_OF_A_FILE = 250_000


def generate(data: Path, rows: int) -> None:
    """1,000 advertisements a second on 1,000 pages, up to 30 seconds out of order.

    One in five is clicked, within three minutes.
    """
    script = ""
    for name in ["shown", "clicked"]:
        (data / name).mkdir(parents=True)
    for first in range(0, rows, ROWS_OF_A_FILE):
        numbers = f"range({first}, {min(rows, first + ROWS_OF_A_FILE)}) t(n)"
        at = "epoch_ms(1709283600000 + n - CAST(hash(n) % 30000 AS BIGINT))"
        script += f"""
            COPY (SELECT n AS ad, 'page' || hash(-n) % 1000 AS page, {at} AS "at" FROM {numbers})
              TO '{data}/shown/{first:010}.csv';
            COPY (SELECT n - CAST(hash(-n) % 180000 AS BIGINT) AS ad, {at} AS "at" FROM {numbers}
                  WHERE n % 5 = 0) TO '{data}/clicked/{first:010}.csv';"""
    sql(script)


def digest(out: Path) -> str:
    columns = "{\"at\": 'TIMESTAMP', page: 'VARCHAR', n: 'BIGINT'}"
    rows = f"read_ndjson('{out}/part-*.json', columns = {columns})"
    return sql(f'SELECT count(*), sum(hash("at", page, n)) FROM {rows}')


def main() -> None:
    options = arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        few, many = Path(folder, "few"), Path(folder, "many")
        generate(few, options.rows)
        table("Job", "wasmhost, s", "Peak MiB", "Spark, s", "Times as fast")
        for job in ["window", "stream_join"]:
            spark = [sys.executable, f"{HERE}/event_time_spark.py", f"{HERE}/{job}.sql"]
            ours, theirs = race(
                [(once(options.binary, job), few), (spark, few)], options.runs, digest
            )
            times = f"{theirs.seconds / ours.seconds:.1f}"
            row(job, f"{ours.seconds:.2f}", f"{ours.peak_mib:.0f}", f"{theirs.seconds:.1f}", times)
        generate(many, 10 * options.rows)
        long = run(once(options.binary, "window"), many, digest)
        row("window, ten times the records", f"{long.seconds:.1f}", f"{long.peak_mib:.0f}", "", "")


if __name__ == "__main__":
    main()
