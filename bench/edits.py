"""How long a source takes to run: the first time, again, and after an edit under a running job.

python bench/edits.py WASMHOST, with the toolchains on the PATH
"""

import statistics
import subprocess
import sys
import tempfile
import time
from os import environ
from pathlib import Path

from harness import row, table

LANGUAGES = {"Python": "py", "TypeScript": "ts", "Go": "go"}
RUNS = 5


def edits(binary: Path, source: Path, environment: dict[str, str]) -> list[float]:
    """Seconds from each save until the job prints a row of the new version."""
    first, times = source.read_text(), []
    with subprocess.Popen(
        [binary, "run", "--plugin", source],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as job:
        assert job.stdin and job.stdout
        for version in ["#", *(f"v{time.time_ns()}-{run}" for run in range(RUNS))]:
            source.write_text(first.replace('"#"', f'"{version}"'))
            began, answer = time.perf_counter(), ""
            while version not in answer:
                time.sleep(0.02)
                print(7, file=job.stdin, flush=True)
                if not (answer := job.stdout.readline()):
                    sys.exit("the job died")
            times.append(time.perf_counter() - began)
    return times[1:]


def main(binary: Path, work: Path) -> None:
    table("Source", "First run, s", "Next runs, s", "An edit is live after, s", "Built size, MiB")
    go_cache = subprocess.check_output(["go", "env", "GOCACHE"], text=True).strip()
    environment = environ | {"XDG_CACHE_HOME": str(work / "cache"), "GOCACHE": go_cache}

    def seconds(*arguments: str | Path) -> float:
        began = time.perf_counter()
        subprocess.run(
            [binary, "plugin", *arguments], env=environment, capture_output=True, check=True
        )
        return time.perf_counter() - began

    for language, ending in LANGUAGES.items():
        source = work / f"redact.{ending}"
        seconds("new", source)
        first, *later = (seconds("call", source, "redact", "7") for _ in range(1 + RUNS))
        figures = (
            first,
            statistics.median(later),
            statistics.median(edits(binary, source, environment)),
        )
        seconds("build", source)
        size = source.with_suffix(".wasm").stat().st_size / 2**20
        row(language, *(f"{figure:.1f}" for figure in (*figures, size)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
