"""What a function costs in each language, through the binary, and beside the same code run natively.

python bench/udfs.py WASMHOST, with the toolchains on the PATH and the C and Rust specimens built
"""

import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import HERE, row, table

SPECIMEN = HERE.parent / "plugins/specimen"
RUNS = 5
SAME_ROWS, PARSED_ROWS, REJECTED_ROWS = 2_000_000, 200_000, 50_000

# Each one's plugin, its call that returns the argument, and its call that rejects the record.
BY_WIT = ("same_text(value)", "nth_char(value, 200, NULL)._1")
BY_SOURCE = ("same_string(value)", "refuse(value)")
PLUGINS = {
    "Rust": (SPECIMEN / "rust/rust.wasm", *BY_WIT),
    "C": (SPECIMEN / "c/c.wasm", *BY_WIT),
    "Go": (SPECIMEN / "sources/specimen.go", *BY_SOURCE),
    "Python": (SPECIMEN / "sources/specimen.py", *BY_SOURCE),
    "TypeScript": (SPECIMEN / "sources/specimen.ts", *BY_SOURCE),
}


def access_log(rows: int) -> str:
    draw = random.Random(1).randrange
    return "".join(
        f"10.{draw(256)}.{draw(256)}.{draw(256)} - {['-', 'ada'][draw(2)]} "
        f'[10/Oct/2025:13:{draw(60):02}:{draw(60):02} +0000] "GET /items/{draw(10**6)}?page={draw(50)} '
        f'HTTP/1.1" {200 + draw(4) * 100} {draw(10**5)}\n'
        for _ in range(rows)
    )


def seconds(binary: Path, plugin: Path, expression: str, lines: Path) -> float:
    """A whole run on one thread, which keeps its rejected records."""
    with tempfile.TemporaryDirectory() as work:
        command: list[str | Path] = [binary, "run", "--plugin", plugin, "--from", lines, "--once"]
        command += ["--sql", f"SELECT sum({expression}) AS n FROM input", "--threads", "1"]
        began = time.perf_counter()
        done = subprocess.run([*command, "--to", "out"], cwd=work, capture_output=True, check=False)
        if done.returncode not in (0, 3):
            sys.exit(done.stderr.decode())
        return time.perf_counter() - began


def cost(binary: Path, plugin: Path, expression: str, lines: Path, rows: int) -> float:
    """Nanoseconds for each record, over those of a run that loads the plugin and calls nothing."""
    runs = [
        seconds(binary, plugin, expression, lines)
        - seconds(binary, plugin, "octet_length(value)", lines)
        for _ in range(RUNS)
    ]
    return statistics.median(runs) / rows * 1e9


def native_commands(work: Path) -> dict[str, list[str | Path]]:
    """Each prints the seconds that its loop over a file's lines has taken."""
    for file in [
        *(HERE / "native").glob("access_log.*"),
        *(SPECIMEN / "sources").glob("specimen.*"),
    ]:
        shutil.copy(file, work)
    go = (work / "specimen.go").read_text()
    (work / "specimen.go").write_text(go.replace("package specimen", "package main"))
    subprocess.run(
        ["go", "build", "-o", "go", "access_log.go", "specimen.go"], cwd=work, check=True
    )
    (work / "specimen.ts").rename(work / "specimen.mts")
    tsc = ["tsc", "--noCheck", "--target", "esnext", "--module", "nodenext", "specimen.mts"]
    subprocess.run(tsc, cwd=work, check=True)
    return {
        "Go": [work / "go"],
        "Python": [sys.executable, "-B", work / "access_log.py"],
        "TypeScript": ["node", work / "access_log.mjs"],
    }


def main(binary: Path, work: Path) -> None:
    same, rejected, log = work / "same.txt", work / "rejected.txt", work / "log.txt"
    same.write_text("".join(f"{n:x>70}\n" for n in range(SAME_ROWS)))
    rejected.write_text("".join(f"{n:x>70}\n" for n in range(REJECTED_ROWS)))
    log.write_text(access_log(PARSED_ROWS))
    natives = native_commands(work)
    columns = "Its argument back, ns", "A rejected record, µs", "Access log, ns", "Natively, ns"
    table("Language", *columns, "Times native")
    for language, (plugin, returning, rejecting) in PLUGINS.items():
        if plugin.suffix != ".wasm":
            source = shutil.copy(plugin, work / f"source{plugin.suffix}")
            subprocess.run([binary, "plugin", "build", source], capture_output=True, check=True)
            plugin = work / "source.wasm"
        cells = [
            f"{cost(binary, plugin, f'octet_length({returning})', same, SAME_ROWS):.0f}",
            f"{cost(binary, plugin, f'octet_length({rejecting})', rejected, REJECTED_ROWS) / 1e3:.1f}",
        ]
        if language in natives:
            ours = cost(binary, plugin, "parse_access_log(value).size", log, PARSED_ROWS)
            runs = [float(subprocess.check_output([*natives[language], log])) for _ in range(RUNS)]
            native = statistics.median(runs) / PARSED_ROWS * 1e9
            cells += [f"{ours:.0f}", f"{native:.0f}", f"{ours / native:.1f}"]
        row(language, *cells, *[""] * (5 - len(cells)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
