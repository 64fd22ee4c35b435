"""The buffers of a call, which wit/described.wit lays out."""

from array import array
from collections.abc import Iterable
from typing import Any, Literal

type Format = Literal["i", "I", "q", "d"]


class Reader:
    def __init__(self, data: list[bytes], text: list[str]) -> None:
        self.data = iter(data).__next__
        self.text = iter(text).__next__

    def numbers(self, format: Format) -> list[Any]:
        return memoryview(self.data()).cast(format).tolist()


class Writer:
    def __init__(self) -> None:
        self.data: list[bytes] = []
        self.text: list[str] = []

    def numbers(self, format: Format, values: Iterable[Any]) -> None:
        self.data.append(array(format, values).tobytes())
