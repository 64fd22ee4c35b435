"""Where files are: on a disk that all machines share, or in S3."""

import fcntl
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Self


class Place(ABC):
    """A file or a folder, which need not be there."""

    def __init__(self, path: PurePosixPath) -> None:
        self.path = path

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.path / name)

    @property
    @abstractmethod
    def url(self) -> str:
        """What Spark calls it."""

    @abstractmethod
    def read(self) -> bytes | None:
        """None if it is not there."""

    @abstractmethod
    def write(self, parts: Iterable[bytes], is_durable: bool = True) -> None:
        """Gives it new content in one step. If that `is_durable`, it outlasts a power cut."""

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def names(self) -> set[str]:
        """What lies directly within it."""

    @abstractmethod
    def files(self) -> dict[str, int]:
        """The path and the size of each file within it, at any depth."""

    @abstractmethod
    def remove(self) -> None:
        """With all that is within it."""

    @abstractmethod
    def sync(self, names: Iterable[str]) -> None:
        """Has these files within it outlast a power cut."""

    @abstractmethod
    def move(self, name: str, to: Self) -> None:
        """Has a file within it appear there in one step."""

    @abstractmethod
    def claim(self, is_private: bool = False) -> bool:
        """Holds this folder until the process ends. False if another has it."""


class Local(Place):
    def __str__(self) -> str:
        return str(self.path)

    @property
    def url(self) -> str:
        return f"file:{self.path}"

    def read(self) -> bytes | None:
        try:
            return Path(self.path).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, parts: Iterable[bytes], is_durable: bool = True) -> None:
        draft = Path(self.path.with_name(f".{self.path.name}.tmp"))
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.writelines(parts)
        if is_durable:
            _sync(draft)
        draft.replace(self.path)
        if is_durable:
            _sync(draft.parent)

    def is_file(self) -> bool:
        return Path(self.path).is_file()

    def names(self) -> set[str]:
        return {it.name for it in Path(self.path).glob("*")}

    def files(self) -> dict[str, int]:
        found = (it for it in Path(self.path).rglob("*") if it.is_file())
        return {str(it.relative_to(self.path)): it.stat().st_size for it in found}

    def remove(self) -> None:
        if Path(self.path).is_dir():
            shutil.rmtree(self.path)
        Path(self.path).unlink(missing_ok=True)

    def sync(self, names: Iterable[str]) -> None:
        files = [Path(self.path, name) for name in names]
        folders = {it for file in files for it in file.parents if it.is_relative_to(self.path)}
        for path in [*files, *folders]:
            _sync(path)

    def move(self, name: str, to: Self) -> None:
        Path(to.path.parent).mkdir(parents=True, exist_ok=True)
        Path(self.path, name).replace(to.path)

    def claim(self, is_private: bool = False) -> bool:
        """It takes the lock that the binary would."""
        Path(self.path).mkdir(parents=True, exist_ok=True)
        if is_private:
            Path(self.path).chmod(0o700)
        lock = os.open(self.path / "lock", os.O_CREAT | os.O_WRONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
