"""A guest for tests: every type in both directions, and every way to misbehave."""

import contextlib
import itertools
import os
import socket
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.functions import Balance, Colour, Numbers, Parcel
from wit_world.imports import config
from wit_world.imports.types import Date, Decimal, Timestamp

Times = tuple[Date, Timestamp | None]

CALLS = itertools.count(1)
LEAKED: list[bytearray] = []


def descend() -> int:
    return descend() + 1


@contextlib.contextmanager
def block() -> Iterator[None]:
    """This kind changes the exceptions that pass through it."""
    yield


class Functions(exports.Functions):
    def same_flag(self, value: bool) -> bool:
        return value

    def same_numbers(self, value: Numbers) -> Numbers:
        return value

    def same_text(self, value: str | None) -> str | None:
        return value

    def same_char(self, value: str) -> str:
        return value

    def same_colour(self, value: Colour) -> Colour:
        return value

    def same_bytes(self, value: bytes) -> bytes:
        return value

    def same_times(self, value: Times) -> Times:
        return value

    def same_matrix(self, value: list[list[int]]) -> list[list[int]]:
        return value

    def same_parcel(self, value: Parcel | None) -> Parcel | None:
        return value

    def count_chars(self, text: str) -> int:
        return len(text)

    def nth_char(self, text: str, place: int, fallback: str | None) -> tuple[str, list[bool]]:
        found = text[place] if place < len(text) else fallback
        if found is None:
            raise Err(f'"{text}" has no character {place}')
        return found, [character == found for character in text]

    def twice(self, n: int) -> int:
        return n * 2 % (1 << 64)

    def negate(self, amount: Decimal) -> Decimal:
        high, low = divmod(-((amount.unscaled_high << 64) + amount.unscaled_low), 1 << 64)
        return Decimal(low, high)

    def negate_all(self, balances: list[Balance]) -> list[Balance]:
        return [Balance(it.map_key, it.map_value and self.negate(it.map_value)) for it in balances]

    def repeat(self, text: str, times: int) -> str:
        return text * times

    def setting(self, name: str) -> str | None:
        return config.get(name)

    def calls(self) -> int:
        return next(CALLS)

    def obey(self, order: str) -> str:
        match order.split(" "):
            case ["panic"]:
                raise RuntimeError("told to")
            case ["spin"]:
                while True:
                    pass
            case ["recurse"]:
                descend()
            case ["hoard"]:
                LEAKED.append(bytearray(1 << 30))
            case ["leak"]:
                LEAKED.append(bytearray(1 << 20))
            case ["chatter"]:
                for line in range(1000):
                    print("line", line)
            case ["date", text]:
                return str(datetime.strptime(text.encode("cp1252").decode(), "%d.%m.%Y").date())
            case ["commonest", text]:
                return Counter(text).most_common(1)[0][0]
            case ["read", path]:
                return Path(path).read_text()
            case ["write", path]:
                Path(path).write_text(order)
            case ["getenv", name]:
                return os.environ[name]
            case ["connect", port]:
                socket.socket().connect(("127.0.0.1", int(port)))
            case ["send", port]:
                socket.socket(type=socket.SOCK_DGRAM).sendto(b"!", ("127.0.0.1", int(port)))
        return order


class Joined(exports.Joined):
    def step(self, state: str | None, part: str) -> str:
        if part == "bad":
            with block():
                raise Err("a bad part")
        return (state or "") + part

    def merge(self, earlier: str, later: str) -> str:
        return earlier + later

    def finish(self, state: str) -> str:
        return state


class Running(exports.Running):
    def scan(self, sum: int | None, n: int) -> tuple[int | None, int]:
        sum = ((sum or 0) + n) % (1 << 64)
        return sum if n else None, sum
