"""Puts what a benchmark has printed between its two markers in docs/performance.md: NAME."""

import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs/performance.md"


def main(name: str) -> None:
    begin, end = f"<!-- ./dev bench {name} -->\n", "<!-- end -->"
    before, rest = PAGE.read_text().split(begin)
    PAGE.write_text(f"{before}{begin}\n{sys.stdin.read().strip()}\n\n{rest[rest.index(end) :]}")


if __name__ == "__main__":
    main(sys.argv[1])
