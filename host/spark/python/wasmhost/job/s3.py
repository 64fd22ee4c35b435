"""Places in S3, which the driver, the workers and Spark itself all reach by the driver's variables."""

import os
import secrets
import signal
import threading
import time
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Self

from pyarrow import fs

from wasmhost.job import events
from wasmhost.job.events import Unusable
from wasmhost.job.places import Local, Place

# The holder of a folder renews its lease so often. One that has stood still for so long is free.
RENEWAL_SECONDS, LEASE_SECONDS = 2, 10

_leases: list["_Lease"] = []


def is_url(text: str) -> bool:
    return text.lower().startswith(("s3://", "s3a://"))


def place(text: str) -> Place:
    """That of a path or a URL."""
    if is_url(text):
        return Remote(PurePosixPath(text.split("://", 1)[1]))
    return Local(PurePosixPath(Path(text).absolute()))


def _settings() -> dict[str, str]:
    """By pyarrow's names. Without keys each client looks for its machine's role."""
    variables = {
        "access_key": ["AWS_ACCESS_KEY_ID"],
        "secret_key": ["AWS_SECRET_ACCESS_KEY"],
        "session_token": ["AWS_SESSION_TOKEN"],
        "region": ["AWS_DEFAULT_REGION", "AWS_REGION"],
        "endpoint_override": ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"],
    }
    given = {name: os.environ[it] for name, own in variables.items() for it in own if os.getenv(it)}
    is_plain = given.get("endpoint_override", "").startswith("http:")
    if is_plain and os.getenv("AWS_ALLOW_HTTP", "").lower() not in ("true", "1"):
        raise Unusable(
            "the endpoint of S3 is not encrypted", "set AWS_ALLOW_HTTP=true to accept that"
        )
    return {"region": "us-east-1"} | given


def for_hadoop() -> dict[str, str]:
    """The same, as Spark's connector takes them."""
    names = {
        "access_key": "access.key",
        "secret_key": "secret.key",
        "session_token": "session.token",
        "region": "endpoint.region",
        "endpoint_override": "endpoint",
    }
    options = {names[name]: value for name, value in _settings().items()}
    options["path.style.access"] = str("endpoint" in options).lower()
    return {f"fs.s3a.{name}": value for name, value in options.items()}


class Remote(Place):
    """Its path begins with its bucket. It takes its client along when it is sent to a worker."""

    def __init__(self, path: PurePosixPath, client: fs.S3FileSystem | None = None) -> None:
        super().__init__(path)
        self.client = client or fs.S3FileSystem(**_settings())

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.path / name, self.client)

    def __str__(self) -> str:
        return f"s3://{self.path}"

    @property
    def url(self) -> str:
        return f"s3a://{self.path}"

    def read(self) -> bytes | None:
        try:
            with self.client.open_input_stream(str(self.path), compression=None) as stream:
                return bytes(stream.read())
        except FileNotFoundError:
            return None

    def write(self, parts: Iterable[bytes], is_durable: bool = True) -> None:
        # A stream that is closed is published, so all that may fail comes before it.
        content = b"".join(parts)
        with self.client.open_output_stream(str(self.path), compression=None) as stream:
            stream.write(content)

    def is_file(self) -> bool:
        return bool(self.client.get_file_info(str(self.path)).is_file)

    def _list(self, is_deep: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(str(self.path), allow_not_found=True, recursive=is_deep)
        return list(self.client.get_file_info(selector))

    def names(self) -> set[str]:
        return {it.base_name for it in self._list(is_deep=False)}

    def files(self) -> dict[str, int]:
        found = (it for it in self._list(is_deep=True) if it.is_file)
        return {it.path.removeprefix(f"{self.path}/"): it.size for it in found}

    def remove(self) -> None:
        match self.client.get_file_info(str(self.path)).type:
            case fs.FileType.File:
                self.client.delete_file(str(self.path))
            case fs.FileType.Directory:
                self.client.delete_dir(str(self.path))

    def sync(self, names: Iterable[str]) -> None:
        """An object is durable once it is there."""

    def move(self, name: str, to: Self) -> None:
        self.client.move(str(self.path / name), str(to.path))

    def claim(self, is_private: bool = False) -> bool:
        lock = self / "lock"
        if held := lock.read():
            time.sleep(LEASE_SECONDS)
            if lock.read() not in (held, None):
                return False
        # pyarrow has no conditional write. Of the copies that found it free, the last to write wins.
        token = secrets.token_hex(8).encode()
        lock.write([token])
        time.sleep(RENEWAL_SECONDS)
        if lock.read() != token:
            return False
        _leases.append(_Lease(lock, token))
        return True


class _Lease:
    """Keeps changing an object, and ends the job if another has changed it."""

    def __init__(self, lock: Place, token: bytes) -> None:
        self.lock, self.token = lock, token
        self.is_over = threading.Event()
        self._renew()
        self.thread = threading.Thread(target=self._keep, daemon=True)
        self.thread.start()

    def _renew(self) -> None:
        self.lock.write([self.token, f" {time.time()}".encode()])

    def _keep(self) -> None:
        while not self.is_over.wait(RENEWAL_SECONDS):
            try:
                if not (self.lock.read() or b"").startswith(self.token):
                    events.tell("failed", f"another copy of this job has taken {self.lock}")
                    os.killpg(os.getpid(), signal.SIGKILL)
                self._renew()
            except OSError as error:
                events.tell("warning", f"cannot renew {self.lock}: {error}")


def release_all() -> None:
    """Spares the next start the wait for what this process has claimed."""
    for lease in _leases:
        lease.is_over.set()
        lease.thread.join()
        lease.lock.remove()
