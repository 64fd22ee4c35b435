"""A source for tests and benchmarks. The one in each language has the same functions."""

import itertools
import os
import re
from dataclasses import dataclass
from datetime import datetime

CALLS = itertools.count(1)
LEAKED: list[bytearray] = []
ACCESS = re.compile(r'(\S+) \S+ (\S+) \[([^\]]+)\] "(\S+) (\S+) [^"]*" (\d{3}) (\d+|-)')


@dataclass
class Parcel:
    label_text: str
    weight: float | None
    tags: list[str | None]


@dataclass
class Request:
    client: str
    user: str | None
    time: str
    method: str
    path: str
    status: int
    size: int


def same_flag(value: bool) -> bool:
    return value


def same_int(value: int) -> int:
    return value


def same_float(value: float) -> float:
    return value


def same_string(value: str) -> str:
    return value


def same_text(value: str | None) -> str | None:
    return value


def same_bytes(value: bytes) -> bytes:
    return value


def same_time(value: datetime) -> datetime:
    return value


def same_matrix(value: list[list[int]]) -> list[list[int]]:
    return value


def same_counts(value: dict[str, int]) -> dict[str, int]:
    return value


def same_parcel(value: Parcel | None) -> Parcel | None:
    return value


def count_chars(text: str) -> int:
    return len(text)


def repeat(text: str, times: int) -> str:
    return text * times


def setting(name: str) -> str | None:
    return os.environ.get(name)


def calls() -> int:
    """How often this instance has been asked."""
    return next(CALLS)


def refuse(text: str) -> str:
    raise ValueError(text)


def parse_access_log(line: str) -> Request:
    if not (found := ACCESS.match(line)):
        raise ValueError("not a line of an access log")
    client, user, time, method, path, status, size = found.groups()
    return Request(
        client,
        None if user == "-" else user,
        time,
        method,
        path,
        int(status),
        0 if size == "-" else int(size),
    )


def obey(order: str) -> str:
    """Does as it is told, and then returns the order."""
    if order.startswith("read "):
        with open(order.removeprefix("read ")) as file:
            return file.read()
    match order:
        case "panic":
            raise RuntimeError("told to")
        case "spin":
            while True:
                pass
        case "recurse":
            obey(order)
        case "hoard":
            LEAKED.append(bytearray(1 << 30))
        case "leak":
            LEAKED.append(bytearray(1 << 20))
        case "chatter":
            for line in range(1000):
                print("line", line)
    return order


class Joined:
    """An aggregate: a group's parts in order. It refuses `bad`, but only after adding it."""

    def step(self, parts: list[str] | None, part: str) -> list[str]:
        parts = parts or []
        parts.append(part)
        if part == "bad":
            raise ValueError("a bad part")
        return parts

    def merge(self, earlier: list[str], later: list[str]) -> list[str]:
        return earlier + later

    def finish(self, parts: list[str]) -> str:
        return "".join(parts)


class Recent:
    """A scan: a key's last three numbers, which are its state too. A 0 forgets the key."""

    def scan(self, last: list[int] | None, n: int) -> tuple[list[int] | None, list[int]]:
        last = last or []
        last.append(n)
        if n < 0:
            raise ValueError("a negative number")
        del last[:-3]
        return last if n else None, last
