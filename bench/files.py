"""Times wasmhost and its peers on the same files, and checks that all give the same rows."""

import sys
import tempfile
from pathlib import Path

from harness import HERE, Command, arguments, once, race, row, table
from workloads import WORKLOADS

COLOURS = {"wasmhost": "#0b7a75", "DuckDB": "#9aa5b1", "Polars": "#cbd2d9"}


def draw(seconds: dict[str, list[float]]) -> None:
    """Imports late, since a child's peak memory starts from its parent's."""
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"}
    figure, axes = pyplot.subplots(figsize=(7, 4.5), layout="constrained")
    times = {name: [all_[at] for all_ in seconds.values()] for at, name in enumerate(COLOURS)}
    for at, (name, colour) in enumerate(COLOURS.items()):
        places = [place + (at - 1) * 0.27 for place in range(len(seconds))]
        bars = axes.barh(places, times[name], 0.25, label=name, color=colour)
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
    axes.set_yticks(range(len(seconds)), list(seconds))
    axes.set_xlabel("Seconds from start to exit; less is better")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(HERE.parent / "docs/race.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    options, seconds = arguments(__doc__), {}
    table("Job", *COLOURS, "Against the faster", "Spark", "Times as fast")
    for name, workload in WORKLOADS.items():
        peers = ["duckdb", "polars", "spark"] if name == workload.job else ["duckdb", "polars"]
        commands: list[Command] = [once(options.binary, workload.job)]
        commands += [[sys.executable, HERE / "peers.py", peer, workload.job] for peer in peers]
        with tempfile.TemporaryDirectory() as folder:
            data = workload.generate(Path(folder, "data"), options.rows)
            runs = race([(command, data) for command in commands], options.runs, workload.digest)
        ours, duckdb, polars, *spark = seconds[name] = [run.seconds for run in runs]
        row(
            name,
            *(f"{run.seconds:.2f} s, {run.peak_mib:.0f} MiB" for run in runs[:3]),
            f"{ours / min(duckdb, polars):.2f}",
            *([f"{spark[0]:.1f} s", f"{spark[0] / ours:.0f}"] if spark else ["", ""]),
        )
    draw(seconds)


if __name__ == "__main__":
    main()
