from datetime import datetime, timedelta

PATIENCE = timedelta(seconds=3)


class Silence:
    """Says when a device goes silent, and when it is back."""

    def scan(self, last: datetime | None, at: datetime) -> tuple[datetime, str | None]:
        is_back = last is not None and at - last >= PATIENCE
        return max(at, last or at), "back" if is_back else None

    def timer(self, last: datetime) -> datetime:
        return last + PATIENCE

    def on_timer(self, last: datetime) -> tuple[datetime, str]:
        return last, f"silent since {last:%H:%M:%S}"
