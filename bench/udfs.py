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
SAME_ROWS, PARSED_ROWS, REJECTED_ROWS = 2_000_000, 300_000, 50_000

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


def parsers(binary: Path, work: Path) -> dict[str, tuple[Path, list[str | Path]]]:
    """Each language's parser as a plugin, and as a command that prints the seconds of its loop."""

    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=work, check=True, stdout=subprocess.DEVNULL)

    shutil.copytree(HERE / "native", work, dirs_exist_ok=True)
    shutil.copytree(SPECIMEN / "sources", work, dirs_exist_ok=True)
    ignored = shutil.ignore_patterns("generated", "target")
    shutil.copytree(HERE.parent / "plugins/examples/access-log", work / "rust", ignore=ignored)
    (work / "c").mkdir()
    for ending, name in [("c", "c/plugin.c"), ("wit", "c/plugin.wit"), ("rs", "rust/src/main.rs")]:
        (work / f"access_log.{ending}").rename(work / name)
    for project in ["c", "rust"]:
        run(binary, "plugin", "build", project)
    run("clang", "-O2", "-o", "c/native", "c/plugin.c")
    run("cargo", "install", "--quiet", "--path", "rust", "--root", "rust")

    go = (work / "specimen.go").read_text()
    (work / "main.go").write_text(go.replace("package specimen", "package main"))
    run("go", "build", "-o", "go", "access_log.go", "main.go")
    shutil.copy(work / "specimen.ts", work / "specimen.mts")
    run("tsc", "--noCheck", "--target", "esnext", "--module", "nodenext", "specimen.mts")
    return {
        "Rust": (work / "rust/rust.wasm", [work / "rust/bin/access-log"]),
        "C": (work / "c/c.wasm", [work / "c/native"]),
        "Go": (work / "specimen.go", [work / "go"]),
        "Python": (work / "specimen.py", [sys.executable, "-B", work / "access_log.py"]),
        "TypeScript": (work / "specimen.ts", ["node", work / "access_log.mjs"]),
    }


def built(binary: Path, plugin: Path, work: Path) -> Path:
    """So that no run waits for a toolchain."""
    if plugin.suffix == ".wasm":
        return plugin
    source = Path(shutil.copy(plugin, tempfile.mkdtemp(dir=work)))
    subprocess.run([binary, "plugin", "build", source], capture_output=True, check=True)
    return source.with_suffix(".wasm")


def main(binary: Path, work: Path) -> None:
    same, rejected, log = work / "same.txt", work / "rejected.txt", work / "log.txt"
    same.write_text("".join(f"{n:x>70}\n" for n in range(SAME_ROWS)))
    rejected.write_text("".join(f"{n:x>70}\n" for n in range(REJECTED_ROWS)))
    log.write_text(access_log(PARSED_ROWS))
    parsing = parsers(binary, work)
    columns = "Its argument back, ns", "A rejected record, µs", "Access log, ns", "Natively, ns"
    table("Language", *columns, "Times native")
    for language, (plugin, returning, rejecting) in PLUGINS.items():
        parser, command = parsing[language]
        plugin, parser = built(binary, plugin, work), built(binary, parser, work)
        back = cost(binary, plugin, f"octet_length({returning})", same, SAME_ROWS)
        refusal = cost(binary, plugin, f"octet_length({rejecting})", rejected, REJECTED_ROWS)
        ours = cost(binary, parser, "parse_access_log(value).status", log, PARSED_ROWS)
        runs = [float(subprocess.check_output([*command, log])) for _ in range(RUNS)]
        native = statistics.median(runs) / PARSED_ROWS * 1e9
        cells = f"{back:.0f}", f"{refusal / 1e3:.1f}", f"{ours:.0f}", f"{native:.0f}"
        row(language, *cells, f"{ours / native:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
