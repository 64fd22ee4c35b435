"""Times `wasmhost rebuild` beside the first run of the same job, and checks that it gives the same rows."""

import tempfile
from pathlib import Path

from harness import HERE, Run, arguments, medians, once, row, run_in, table
from workloads import WORKLOADS, Workload


def both(binary: Path, workload: Workload, data: Path) -> list[Run]:
    sink = "enriched" if workload.is_join else "totals"
    again = ["rebuild", str(HERE / f"{workload.job}.sql"), "--sink", sink, "--checkpoint", "ckpt"]
    with tempfile.TemporaryDirectory() as work:
        first = run_in(Path(work), once(binary, workload.job), data, workload.digest)
        return [first, run_in(Path(work), [binary, *again], data, workload.digest)]


def main() -> None:
    options = arguments(__doc__)
    table("Job", "First run", "Rebuild", "Its share of the speed")
    for name in ["join", "sum", "sum, a million keys"]:
        with tempfile.TemporaryDirectory() as folder:
            data = WORKLOADS[name].generate(Path(folder, "data"), options.rows)
            rounds = [both(options.binary, WORKLOADS[name], data) for _ in range(options.runs)]
        first, rebuild = runs = medians(rounds)
        times = (f"{run.seconds:.2f} s, {run.peak_mib:.0f} MiB" for run in runs)
        row(name, *times, f"{first.seconds / rebuild.seconds:.2f}")


if __name__ == "__main__":
    main()
