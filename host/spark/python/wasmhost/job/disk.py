"""Files that outlast a power cut, and locks on them."""

import fcntl
import os
import shutil
from collections.abc import Iterable
from pathlib import Path


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace(path: Path, parts: Iterable[bytes]) -> None:
    """Gives a file new content in one step."""
    draft = path.with_name(f".{path.name}.tmp")
    with draft.open("wb") as file:
        file.writelines(parts)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def claim(path: Path) -> bool:
    """Holds `path` until this process ends, as the binary would. False if another has it."""
    try:
        fcntl.flock(os.open(path, os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
