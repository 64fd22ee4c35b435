"""What fewer threads, one large file, ten times the input and bad records do to the two jobs."""

import argparse
import shutil
import tempfile
from pathlib import Path

from harness import arguments, once, race, row, run, table
from workloads import WORKLOADS, Workload

IN_MEMORY = Path("/dev/shm")


def spoil(clean: Path, dirty: Path) -> None:
    """Copies the input, and after every 99 records adds the first third of the last one."""
    shutil.copytree(clean, dirty)
    for file in [*dirty.glob("lines/*"), *dirty.glob("orders/*/*")]:
        with (clean / file.relative_to(dirty)).open() as lines, file.open("w") as copy:
            for number, line in enumerate(lines, start=1):
                copy.write(f"{line}{line[: len(line) // 3]}\n" if number % 99 == 0 else line)


def measure(workload: Workload, folder: Path, options: argparse.Namespace) -> list[str]:
    usual, alone = (once(options.binary, workload.job, *it) for it in ([], ["--threads", "1"]))
    files = workload.generate(folder / "files", options.rows)
    spoil(files, folder / "dirty")
    entrants = [(usual, files), (alone, files), (usual, folder / "dirty")]
    clean, single, dirty = race(entrants, options.runs, workload.digest)
    fast, slow = race(entrants[:2], options.runs, workload.digest, within=IN_MEMORY)

    one = workload.generate(folder / "one", options.rows, files=1)
    both, each = race([(usual, one), (alone, one)], options.runs, workload.digest)

    long = run(usual, workload.generate(folder / "long", 10 * options.rows, files=400), str)
    return [
        f"{single.seconds / clean.seconds:.2f}",
        f"{each.seconds / both.seconds:.2f}",
        f"{slow.seconds / fast.seconds:.2f}",
        f"{dirty.seconds / clean.seconds:.2f}",
        f"{clean.peak_mib:.0f}",
        f"{long.peak_mib:.0f}",
    ]


def main() -> None:
    options = arguments(__doc__)
    table(
        "Job",
        "Times as fast as on one thread",
        "The same on one file",
        "The same writing to memory",
        "Time with 1% malformed",
        "Peak MiB",
        "At ten times the records",
    )
    for name in ["join", "sum"]:
        with tempfile.TemporaryDirectory() as folder:
            row(name, *measure(WORKLOADS[name], Path(folder), options))


if __name__ == "__main__":
    main()
