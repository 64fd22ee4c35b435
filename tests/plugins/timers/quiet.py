from dataclasses import dataclass
from datetime import UTC, datetime


@dataclass
class Seen:
    last: int
    warned: bool


class Quiet:
    def scan(self, seen: Seen | None, second: int) -> tuple[Seen, int | None]:
        return Seen(second, False), None

    def timer(self, seen: Seen) -> datetime:
        return datetime.fromtimestamp(seen.last + (6 if seen.warned else 3), UTC)

    def on_timer(self, seen: Seen) -> tuple[Seen | None, int]:
        return (None, -seen.last) if seen.warned else (Seen(seen.last, True), seen.last)

    def migrate(self, last: int) -> Seen:
        return Seen(last, False)
