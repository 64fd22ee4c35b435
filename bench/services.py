"""How many records a second a plugin enriches from a local service that takes 20 ms.

python bench/services.py WASMHOST [RECORDS], with the toolchains on the PATH
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

from harness import row, table

DELAY = 0.02
RUNS = 3
CONCURRENCIES = (8, 64)
# For each call in flight, so that every run takes about as long.
RECORDS = 800

JOB = """
CREATE PLUGIN '{plugin}' GRANT (hosts = '{address}', concurrency = {concurrency});
CREATE SOURCE ids USING text OPTIONS (path = 'ids');
CREATE SINK names USING json OPTIONS (path = 'names');
INSERT INTO names SELECT value AS id, lookup('http://{address}/' || value) AS name FROM ids;
"""
PYTHON = """
from urllib.request import urlopen

def lookup(url: str) -> str:
    return urlopen(url).read().decode()
"""
RUST = """
use wasmhost_sdk::{http, udf};

#[udf]
fn lookup(url: &str) -> Result<String, String> {
    Ok(http::get(url)?.error_for_status()?.text())
}
"""


class Service(asyncio.Protocol):
    """Answers each request with its path. It shares the cores with the job, so it does no more."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport, self.unread = transport, b""

    def data_received(self, data: bytes) -> None:
        *requests, self.unread = (self.unread + data).split(b"\r\n\r\n")
        for request in requests:
            path = request.split(b" ")[1]
            reply = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(path), path)
            asyncio.get_running_loop().call_later(DELAY, self.transport.write, reply)


def serve() -> str:
    """Starts the service, and gives its address."""
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(loop.create_server(Service, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


def plugins(binary: Path, work: Path) -> dict[str, Path]:
    def plugin(*arguments: str) -> None:
        subprocess.run([binary, "plugin", *arguments], cwd=work, capture_output=True, check=True)

    plugin("new", "rust", "--lang", "rust")
    (work / "rust/src/lib.rs").write_text(RUST)
    plugin("build", "rust")
    (work / "python.py").write_text(PYTHON)
    plugin("build", "python.py")
    return {"Rust": work / "rust/rust.wasm", "Python": work / "python.wasm"}


def memory_mib(process: int) -> tuple[float, float]:
    """Its PSS and its RSS, which counts a page once for each instance that shares it."""
    try:
        sizes = Path(f"/proc/{process}/smaps_rollup").read_text()
    except ProcessLookupError:
        sizes = ""
    kib = dict(re.findall(r"^(Pss|Rss): +(\d+)", sizes, re.MULTILINE))
    return int(kib.get("Pss", 0)) / 1024, int(kib.get("Rss", 0)) / 1024


def run(binary: Path, job: str, records: int) -> tuple[float, float, float]:
    """Records a second, and the highest of each measure of memory."""
    with tempfile.TemporaryDirectory() as folder:
        work, samples = Path(folder), [(0.0, 0.0)]
        (work / "job.sql").write_text(job)
        (work / "ids").write_text("".join(f"{number}\n" for number in range(records)))
        # A file that has just been written is given time to settle.
        os.utime(work / "ids", (0, 0))
        began = time.perf_counter()
        command: list[str | Path] = [binary, "run", "job.sql", "--once"]
        process = subprocess.Popen(command, cwd=work, env=os.environ | {"WASMHOST_LOG": "error"})
        while process.returncode is None:
            try:
                process.wait(timeout=1)
            except subprocess.TimeoutExpired:
                samples.append(memory_mib(process.pid))
        seconds = time.perf_counter() - began
        files = sorted(work.glob("names/[!._]*"))
        names = [json.loads(it)["name"] for file in files for it in file.read_text().splitlines()]
        if names != [f"/{number}" for number in range(records)]:
            sys.exit("rows are missing, or out of order")
        return records / seconds, max(it[0] for it in samples), max(it[1] for it in samples)


def main(binary: Path, work: Path, records_each: int) -> None:
    address, built = serve(), plugins(binary, work)
    table("Plugin", "`concurrency`", "Records a second", "At most", "PSS, MiB", "RSS, MiB")
    for concurrency in CONCURRENCIES:
        for language, plugin in built.items():
            job = JOB.format(plugin=plugin, address=address, concurrency=concurrency)
            runs = [run(binary, job, records_each * concurrency) for _ in range(RUNS)]
            speeds, pss, rss = zip(*runs, strict=True)
            figures = (concurrency, median(speeds), concurrency / DELAY, max(pss), max(rss))
            row(language, *(f"{figure:,.0f}" for figure in figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        each = int(sys.argv[2]) if sys.argv[2:] else RECORDS
        main(Path(sys.argv[1]).resolve(), Path(folder), each)
