"""Times a job with and without a new version of its plugin in the shadow.

python bench/shadow.py WASMHOST
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import row, table
from swaps import JOB, LINE, version

RUNS = 7
LINES = {"rust": 40_000_000, "python": 10_000_000}


def run(binary: Path, language: str, data: Path, has_shadow: bool) -> tuple[float, int]:
    """The seconds that it takes, and the calls that the shadow has compared."""
    with tempfile.TemporaryDirectory() as work:
        folder = Path(work)

        def wasmhost(*arguments: str) -> bytes:
            command = [str(binary), *arguments]
            return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout

        (folder / "job.sql").write_text(JOB)
        (folder / "p.wasm").write_bytes(version(language, 0))
        (folder / "in.txt").touch()
        wasmhost("run", "job.sql", "--once")
        if has_shadow:
            (folder / "p.wasm").write_bytes(version(language, 1))
        wasmhost("run", "job.sql", "--once", "--swap", "manual")
        (folder / "in.txt").unlink()
        (folder / "in.txt").hardlink_to(data)
        began = time.perf_counter()
        wasmhost("run", "job.sql", "--once", "--swap", "manual")
        seconds = time.perf_counter() - began

        status = json.loads(wasmhost("status", "job.sql", "--json"))
        shadow = status["plugins"]["p.wasm"].get("shadow", {"compared": 0, "different": 0})
        if status["sources"]["lines"]["records"] != LINES[language] or shadow["different"]:
            sys.exit(f"the job went wrong: {status}")
        return seconds, shadow["compared"]


def main(binary: Path) -> None:
    table("Plugin", "Lines", "Alone, s", "With a shadow, s", "Ratio", "Calls compared")
    for language, lines in LINES.items():
        with tempfile.NamedTemporaryFile() as data:
            for _ in range(lines // 100_000):
                data.write(LINE * 100_000)
            data.flush()
            rounds = [
                [run(binary, language, Path(data.name), it) for it in (False, True)]
                for _ in range(RUNS)
            ]
        alone, shadowed = (statistics.median(it[side][0] for it in rounds) for side in (0, 1))
        compared = statistics.median_low(it[1][1] for it in rounds)
        figures = [f"{figure:.2f}" for figure in (alone, shadowed, shadowed / alone)]
        row(language.title(), f"{lines:,}", *figures, f"{compared:,}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
