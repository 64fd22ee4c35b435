"""Times jobs on a local disk and on MinIO, and a restart from a checkpoint there.

python bench/objects.py WASMHOST
"""

import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import HERE, row, sql, table

RUNS = 3
ROWS = 10_000_000
SOURCE = "CREATE SOURCE s (id BIGINT, shop STRING, amount DOUBLE) USING json OPTIONS (path = '{}');"
SUM = "SELECT shop, sum(amount) AS amount FROM s GROUP BY shop"
KEYS = "SELECT count(*) AS n FROM (SELECT DISTINCT xxhash64(id) FROM s)"
# What each does, the files that it reads, its sink's format and its query.
JOBS = [
    ("Sum 10 million JSON lines in 10 files", "large", "json", SUM),
    ("Sum a million in 2,000 files", "small", "json", SUM),
    ("Copy 10 million to JSON", "large", "json", "SELECT * FROM s"),
    ("Copy 10 million to Parquet", "large", "parquet", "SELECT * FROM s"),
    ("Keep 10 million scattered keys", "large", "json", KEYS),
]


@contextmanager
def minio(data: Path) -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
        AWS_ENDPOINT_URL_S3=f"http://127.0.0.1:{port}",
        AWS_ALLOW_HTTP="true",
        AWS_ACCESS_KEY_ID="dummykey",
        AWS_SECRET_ACCESS_KEY="dummysecret",
    )
    script = HERE.parent / "tests/objects/minio"
    server = subprocess.Popen([script, data, str(port)], stderr=subprocess.DEVNULL)
    try:
        while not (data / "objects/lake").is_dir():
            if server.poll() is not None:
                sys.exit("MinIO did not start")
            time.sleep(0.1)
        yield
    finally:
        server.terminate()
        server.wait()


def run(binary: Path, work: Path, job: str, checkpoint: str) -> tuple[float, float]:
    """The seconds and the MiB that it takes."""
    (work / "job.sql").write_text(job)
    os.sync()
    began = time.perf_counter()
    command = [str(binary), "run", "job.sql", "--once", "--checkpoint", checkpoint]
    process = subprocess.Popen(command, cwd=work, env=os.environ | {"WASMHOST_LOG": "error"})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this failed: {job}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def text(source: str, out: str, form: str, query: str, options: str = "") -> str:
    sink = f"CREATE SINK o USING {form} OPTIONS (path = '{out}'{options});"
    return f"{SOURCE.format(source)} {sink} INSERT INTO o {query}"


def size_of(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 2**20


def prepare(binary: Path, work: Path, name: str, rows: int, files: int) -> None:
    """Makes the same records in the folder `name`, and in as many objects."""
    columns = "range AS id, 's' || range % 997 AS shop, range % 9973 / 100 AS amount"
    sql(f"COPY (SELECT {columns} FROM range({rows})) TO '{work}/all.json'")
    (work / name).mkdir()
    split = ["split", "--lines", str(rows // files), "--suffix-length", "4", "all.json", f"{name}/"]
    subprocess.run(split, cwd=work, check=True)
    query = f"SELECT *, id DIV {rows // files} AS part FROM s"
    upload = text(name, f"s3://lake/{name}", "json", query, ", partitionBy = 'part'")
    run(binary, work, upload, f"uploaded-{name}")


def main(binary: Path, work: Path) -> None:
    prepare(binary, work, "large", ROWS, 10)
    prepare(binary, work, "small", ROWS // 10, 2000)
    table("Job", "On disk, s", "MiB", "On MinIO, s", "MiB", "Restart, s", "Checkpoint, MiB")
    for number, (title, source, form, query) in enumerate(JOBS):
        local, remote, restarts = [], [], []
        for attempt in range(RUNS):
            own = f"run-{number}-{attempt}"
            local.append(run(binary, work, text(source, f"{own}/out", form, query), f"{own}/ckpt"))
            shutil.rmtree(work / own)
            job = text(f"s3://lake/{source}", f"s3://lake/{own}/out", form, query)
            remote.append(run(binary, work, job, f"s3://lake/{own}/ckpt"))
            restarts.append(run(binary, work, job, f"s3://lake/{own}/ckpt")[0])
        cells = []
        for runs in local, remote:
            seconds, peaks = zip(*runs, strict=True)
            cells += [f"{statistics.median(seconds):.2f}", f"{max(peaks):.0f}"]
        stored = size_of(work / f"minio/objects/lake/{own}/ckpt")
        row(title, *cells, f"{statistics.median(restarts):.2f}", f"{stored:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, minio(Path(folder, "minio")):
        main(Path(sys.argv[1]).resolve(), Path(folder))
