"""Decodes a log in which an entry goes on until the next line that begins with a time."""

import re
from dataclasses import dataclass
from datetime import datetime

FIRST_LINE = re.compile(r"(\d{4}-\d\d-\d\dT\S+) ([A-Z]+) +(.*)")


@dataclass
class Entry:
    at: datetime
    level: str
    message: str
    details: list[str]


def entries(log: str) -> list[Entry]:
    found: list[Entry] = []
    for line in log.splitlines():
        if first := FIRST_LINE.match(line):
            found.append(Entry(datetime.fromisoformat(first[1]), first[2], first[3], []))
        elif found:
            found[-1].details.append(line.strip())
        else:
            raise ValueError("the log does not begin with an entry")
    return found
