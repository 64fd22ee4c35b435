"""Nexmark as a stream: into Parquet beside DuckDB's batch, and into `noop` beside Flink."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE, Run, arguments, digest, in_duckdb, once, race, row, table
from nexmark_events import generate, types
from nexmark_queries import QUERIES, STREAMS, Query


def job(query: Query, sink: str) -> str:
    watermark = ", WATERMARK FOR ts AS ts - INTERVAL 4 SECONDS" if query.has_windows else ""
    files = "*" if query.has_windows else "part-*"
    declarations = (
        f"""CREATE {"TABLE" if name == "side" else "SOURCE"} {name} ({STREAMS[name]}{watermark})
            USING csv OPTIONS (path = '${{DATA}}/{name}', pathGlobFilter = '{files}');"""
        for name in query.inputs
    )
    path = "path = '${OUT}', " if sink == "parquet" else ""
    return f"""{"".join(declarations)}
        CREATE SINK result USING {sink} OPTIONS ({path}outputMode = '{query.mode}');
        INSERT INTO result {query.sql};"""


def batch(query: Query, data: Path) -> str:
    views = (
        f"""CREATE VIEW {name} AS FROM read_csv('{data}/{name}/part-*', columns = {types(name)},
                                                header = true, auto_detect = false);"""
        for name in query.inputs
    )
    select = (query.duckdb or query.sql).replace("date_format", "strftime")
    select = select.replace("yyyy-MM-dd", "%Y-%m-%d").replace("HH:mm", "%H:%M")
    return f"{''.join(views)} COPY ({select}) TO 'out/part-0.parquet';"


def measure(query: Query, data: Path, options: argparse.Namespace) -> list[Run]:
    """Ours into Parquet, DuckDB's, and ours into nothing."""
    commands = {}
    for sink in ["parquet", "noop"]:
        (data / f"{sink}.sql").write_text(job(query, sink))
        commands[sink] = once(options.binary, data / f"{sink}.sql")
    both = [(commands["parquet"], data), (in_duckdb(batch(query, data)), data)]
    alone = [(commands["noop"], data)]
    return race(both, options.runs, digest) + race(alone, options.runs, lambda _: "")


def on_flink(data: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as work:
        command, settings = [sys.executable, f"{HERE}/nexmark_flink.py"], {"DATA": str(data)}
        lines = subprocess.check_output(command, cwd=work, env=os.environ | settings, text=True)
    return {name: float(seconds) for name, seconds in map(str.split, lines.splitlines())}


def main() -> None:
    options, ratios, leads = arguments(__doc__), [], []
    table("Query", "wasmhost", "DuckDB", "Ratio", "Into `noop`", "Flink", "Times as fast")
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), options.rows)
        flink = on_flink(Path(folder))
        for name, query in QUERIES.items():
            ours, duckdb, noop = measure(query, Path(folder), options)
            ratios.append(ours.seconds / duckdb.seconds)
            cells = [f"{run.seconds:.2f} s, {run.peak_mib:.0f} MiB" for run in (ours, duckdb)]
            cells += [f"{ratios[-1]:.2f}", f"{noop.seconds:.2f} s"]
            if name in flink:
                leads.append(flink[name] / noop.seconds)
            row(
                name,
                *cells,
                *([f"{flink[name]:.1f} s", f"{leads[-1]:.1f}"] if name in flink else ["", ""]),
            )
    ratio, lead = map(statistics.geometric_mean, (ratios, leads))
    row("Geometric mean", "", "", f"{ratio:.2f}", "", "", f"{lead:.1f}")


if __name__ == "__main__":
    main()
