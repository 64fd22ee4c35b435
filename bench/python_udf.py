"""The sum through one Python function: as a plugin here, and as a UDF in Structured Streaming."""

import sys
import tempfile
from pathlib import Path

from harness import HERE, Command, arguments, once, race, row, run, table
from workloads import WORKLOADS


def main() -> None:
    options, workload = arguments(__doc__), WORKLOADS["sum"]
    with tempfile.TemporaryDirectory() as folder:
        job, text = Path(folder, "job.sql"), (HERE / "sum.sql").read_text()
        job.write_text(text.replace("jsonparse.wasm", str(HERE / "jsonparse.py")))
        commands: dict[str, Command] = {
            "wasmhost": once(options.binary, job),
            "Spark": [sys.executable, HERE / "peers.py", "spark", "python"],
        }
        # This has the plugin built.
        run(commands["wasmhost"], workload.generate(Path(folder, "few"), 1000), workload.digest)
        data = workload.generate(Path(folder, "data"), options.rows)
        runs = race([(it, data) for it in commands.values()], options.runs, workload.digest)
    table("Engine", "Seconds", "Records a second")
    for engine, own in zip(commands, runs, strict=True):
        row(engine, f"{own.seconds:.1f}", f"{options.rows / own.seconds:,.0f}")


if __name__ == "__main__":
    main()
