"""The input of Nexmark: 10,000 events a second, of which each 50 have a person, 3 auctions and 46 bids.

Half of the bids go to one auction, and three in four come from one bidder. Both change as time goes on.
"""

from pathlib import Path

from harness import sql
from nexmark_queries import STREAMS

FILES, SIDE_ROWS = 10, 10_000
EVENTS_IN_AN_HOUR = 36_000_000

MACROS = """
    CREATE MACRO pick(i, salt, n) AS (hash(hash(i) // 7 + salt) % n)::BIGINT;
    CREATE MACRO moment(i) AS TIMESTAMP '2024-03-01 07:55:00' + to_microseconds(i * 100);
    CREATE MACRO filler(i, n) AS left(repeat(md5(i::VARCHAR), 8), n);
    CREATE MACRO someone(i) AS
        if(pick(i, 1, 4) > 0, i // 5000 * 100, greatest(0, i // 50 + 10 - pick(i, 2, 1000)));"""
# For each stream, which of 50 events are its own, and their columns.
EVENTS = {
    "person": (
        "= 0",
        """i // 50, 'name ' || pick(i, 3, 5000), 'p' || i || '@example.org', 'city ' || pick(i, 4, 200),
           ['AZ', 'CA', 'ID', 'OR', 'WA', 'WY'][pick(i, 5, 6) + 1], moment(i), filler(i, 100)""",
    ),
    "auction": (
        "BETWEEN 1 AND 3",
        """i // 50 * 3 + i % 50 - 1, 'item ' || i, someone(i), 10 + pick(i, 6, 5), moment(i),
           moment(i + 1 + pick(i, 7, 3400)), filler(i, 200)""",
    ),
    "bid": (
        "> 3",
        """if(pick(i, 8, 2) = 0, i // 50 * 3 // 100 * 100,
              greatest(0, i // 50 * 3 + 10 - pick(i, 9, 110))),
           someone(i), round(100 * pow(10, pick(i, 10, 6000000) / 1e6))::BIGINT,
           if(pick(i, 11, 2) = 0, ['Web', 'App', 'Mail', 'Phone'][pick(i, 12, 4) + 1],
              'channel-' || pick(i, 13, 10000)),
           'https://example.org/a' || pick(i, 14, 50) || '/b' || pick(i, 15, 50) || '/item?q=1'
              || if(pick(i, 16, 10) > 0, '&channel_id=' || pick(i, 13, 10000), ''),
           moment(i), filler(i, 20 + pick(i, 17, 40))""",
    ),
}


def types(stream: str) -> dict[str, str]:
    return dict(column.split() for column in STREAMS[stream].split(", "))


def generate(data: Path, events: int) -> None:
    """A folder of CSV for each stream. Its `end.csv` is an hour later, and so closes all windows."""
    bounds = [events * part // FILES for part in range(FILES + 1)]
    files = {f"part-{at}": (bounds[at], bounds[at + 1]) for at in range(FILES)}
    files["end"] = events + EVENTS_IN_AN_HOUR, events + EVENTS_IN_AN_HOUR + 5
    side = f"SELECT i AS id, 'label ' || i AS label FROM range({SIDE_ROWS}) t(i)"
    script = f"{MACROS} COPY ({side}) TO '{data}/side/part-0.csv';"
    for stream, (own, columns) in EVENTS.items():
        for name, span in files.items():
            rows = f"SELECT {columns} FROM range{span} t(i) WHERE i % 50 {own}"
            named = f"FROM ({rows}) t({', '.join(types(stream))})"
            script += f"COPY ({named}) TO '{data}/{stream}/{name}.csv';"
    for stream in STREAMS:
        (data / stream).mkdir()
    sql(script)
