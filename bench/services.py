"""How many records a second a plugin enriches from a local service that takes 20 ms.

python bench/services.py WASMHOST [RECORDS], with the toolchains on the PATH
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from harness import race, row, table

DELAY = 0.02
RUNS = 3
CONCURRENCIES = (8, 64)
# For each call in flight, so that every run takes about as long.
RECORDS = 800

JOB = """
CREATE PLUGIN '{plugin}' GRANT (hosts = '{address}', concurrency = {concurrency});
CREATE SOURCE ids USING text OPTIONS (path = '${{DATA}}');
CREATE SINK names USING json OPTIONS (path = '${{OUT}}');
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


def main(binary: Path, work: Path, records_each: int) -> None:
    address, built = serve(), plugins(binary, work)
    table("Plugin", "`concurrency`", "Records a second", "At most", "Peak memory, MiB")
    for concurrency in CONCURRENCIES:
        records, data = records_each * concurrency, work / f"ids-{concurrency}"
        data.mkdir()
        (data / "ids").write_text("".join(f"{number}\n" for number in range(records)))

        def digest(output: Path, records: int = records) -> str:
            files = sorted(output.glob("[!._]*"))
            rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
            if [it["name"] for it in rows] != [f"/{number}" for number in range(records)]:
                sys.exit("rows are missing, or out of order")
            return ""

        for language, plugin in built.items():
            job = work / "job.sql"
            job.write_text(JOB.format(plugin=plugin, address=address, concurrency=concurrency))
            command: list[str | Path] = [binary, "run", job, "--once", "--checkpoint", "ckpt"]
            [run] = race([(command, data)], RUNS, digest)
            figures = (concurrency, records / run.seconds, concurrency / DELAY, run.peak_mib)
            row(language, *(f"{figure:,.0f}" for figure in figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder), int((sys.argv[2:] or [RECORDS])[0]))
