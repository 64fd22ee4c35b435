"""The queries of Nexmark, as each engine words them. q12 goes by the clock, and is left out."""

import re
from dataclasses import dataclass

STREAMS = {
    "person": "id BIGINT, name STRING, email STRING, city STRING, state STRING, ts TIMESTAMP, "
    "extra STRING",
    "auction": "id BIGINT, item STRING, seller BIGINT, category BIGINT, ts TIMESTAMP, "
    "expires TIMESTAMP, extra STRING",
    "bid": "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, "
    "ts TIMESTAMP, extra STRING",
    "side": "id BIGINT, label STRING",
}


@dataclass
class Query:
    sql: str
    mode: str = "append"
    # Windows have other words in each engine.
    duckdb: str = ""
    flink: str = ""

    @property
    def inputs(self) -> list[str]:
        return [name for name in STREAMS if re.search(rf"(FROM|JOIN) {name}\b", self.sql)]

    @property
    def has_windows(self) -> bool:
        return bool(self.duckdb)


def by_price(name: str, counted: str) -> str:
    bands = ["price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"]
    some = [f"count({counted}) FILTER (WHERE {it}) AS {name}{at}" for at, it in enumerate(bands)]
    return ", ".join([f"count({counted}) AS {name}", *some])


def ranked(columns: str, rank: str, rows: str, limit: int = 1) -> str:
    return f"SELECT {columns} FROM (SELECT *, {rank} AS place FROM {rows}) WHERE place <= {limit}"


def hottest(counts: str) -> str:
    rank = "rank() OVER (PARTITION BY since ORDER BY n DESC)"
    return ranked("since, auction, n", rank, f"({counts})")


def highest(maxima: str) -> str:
    return f"""
        SELECT b.auction, b.price, b.bidder, b.ts FROM bid b JOIN ({maxima}) m ON b.price = m.highest
        AND b.ts >= m.since AND b.ts < m.since + INTERVAL 10 SECONDS"""


def tumbling(stream: str) -> str:
    """In Flink's words, as is the next."""
    windows = f"TUMBLE(TABLE {stream}, DESCRIPTOR(ts), INTERVAL '10' SECOND)"
    return f"TABLE({windows}) GROUP BY window_start, window_end"


HOPS = """
    SELECT window_start AS since, auction, count(*) AS n
    FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
    GROUP BY window_start, window_end, auction"""
DAY = "date_format(ts, 'yyyy-MM-dd')"
MINUTE = "date_format(ts, 'HH:mm')"
TENS = "time_bucket(INTERVAL 10 SECONDS, ts)"
VALID = "auction a JOIN bid b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires"
BIDS = by_price("bids", "*")
CROWD = f"{BIDS}, {by_price('bidders', 'DISTINCT bidder')}, {by_price('items', 'DISTINCT auction')}"
CHANNEL = "regexp_extract(url, '(&|^)channel_id=([^&]*)', 2)"

QUERIES = {
    "q0": Query("SELECT auction, bidder, price, ts, extra FROM bid"),
    "q1": Query("SELECT auction, bidder, 0.908 * price AS euros, ts, extra FROM bid"),
    "q2": Query("SELECT auction, price FROM bid WHERE auction % 123 = 0"),
    "q3": Query("""
        SELECT p.name, p.city, p.state, a.id FROM auction a JOIN person p ON a.seller = p.id
        WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')"""),
    "q4": Query(
        f"""
        SELECT category, avg(paid) AS mean
        FROM (SELECT a.category, max(b.price) AS paid FROM {VALID} GROUP BY a.id, a.category)
        GROUP BY category""",
        "complete",
    ),
    "q5": Query(
        hottest("""
            SELECT window.start AS since, auction, count(*) AS n FROM bid
            GROUP BY window(ts, '10 seconds', '2 seconds'), auction"""),
        duckdb=hottest("""
            SELECT time_bucket(INTERVAL 2 SECONDS, ts) - to_seconds(2 * k) AS since, auction,
                   count(*) AS n FROM bid, range(5) t(k) GROUP BY ALL"""),
        flink=f"""
            SELECT c.since, c.auction, c.n FROM ({HOPS}) c
            JOIN (SELECT since, max(n) AS n FROM ({HOPS}) GROUP BY since) m
            ON c.since = m.since AND c.n >= m.n""",
    ),
    "q6": Query(
        f"""
        SELECT seller, id, avg(paid) OVER (PARTITION BY seller ORDER BY expires, id
                                           ROWS BETWEEN 9 PRECEDING AND CURRENT ROW) AS mean
        FROM (SELECT a.id, a.seller, a.expires, max(b.price) AS paid FROM {VALID}
              GROUP BY a.id, a.seller, a.expires)""",
        "complete",
    ),
    "q7": Query(
        highest("""
            SELECT window.start AS since, max(price) AS highest FROM bid
            GROUP BY window(ts, '10 seconds')"""),
        duckdb=highest(f"SELECT {TENS} AS since, max(price) AS highest FROM bid GROUP BY ALL"),
        flink=f"""
            SELECT b.auction, b.price, b.bidder, b.ts FROM bid b
            JOIN (SELECT window_time AS last_ts, max(price) AS highest
                  FROM {tumbling("bid")}, window_time) m
            ON b.price = m.highest AND b.ts BETWEEN m.last_ts - INTERVAL '10' SECOND AND m.last_ts""",
    ),
    "q8": Query(
        """
        SELECT p.id, p.name, p.window.start AS since
        FROM (SELECT window, id, name FROM person GROUP BY window(ts, '10 seconds'), id, name) p
        JOIN (SELECT window, seller FROM auction GROUP BY window(ts, '10 seconds'), seller) a
        ON p.id = a.seller AND p.window = a.window""",
        duckdb=f"""
            SELECT id, name, since FROM (SELECT DISTINCT {TENS} AS since, id, name FROM person)
            JOIN (SELECT DISTINCT {TENS} AS since, seller AS id FROM auction) USING (id, since)""",
        flink=f"""
            SELECT p.id, p.name, p.window_start
            FROM (SELECT window_start, window_end, id, name FROM {tumbling("person")}, id, name) p
            JOIN (SELECT window_start, window_end, seller FROM {tumbling("auction")}, seller) a
            ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end""",
    ),
    "q9": Query(
        ranked(
            "id, item, seller, bidder, price, ts",
            "row_number() OVER (PARTITION BY id ORDER BY price DESC, ts)",
            f"(SELECT a.id, a.item, a.seller, b.bidder, b.price, b.ts FROM {VALID})",
        ),
        "complete",
    ),
    "q10": Query(f"SELECT auction, bidder, price, ts, extra, {DAY} AS dt, {MINUTE} AS hm FROM bid"),
    "q11": Query(
        """
        SELECT bidder, count(*) AS n, session_window.start AS since FROM bid
        GROUP BY bidder, session_window(ts, '10 seconds')""",
        duckdb="""
            WITH marked AS (
                SELECT bidder, ts, coalesce(ts > lag(ts) OVER own + INTERVAL 10 SECONDS, true) AS opens
                FROM bid WINDOW own AS (PARTITION BY bidder ORDER BY ts))
            SELECT bidder, count(*) AS n, min(ts) AS since
            FROM (SELECT *, sum(opens::INT) OVER (PARTITION BY bidder ORDER BY ts) AS run FROM marked)
            GROUP BY bidder, run""",
        flink="""
            SELECT bidder, count(*) AS n, SESSION_START(ts, INTERVAL '10' SECOND) AS since FROM bid
            GROUP BY bidder, SESSION(ts, INTERVAL '10' SECOND)""",
    ),
    "q13": Query("""
        SELECT b.auction, b.bidder, b.price, b.ts, s.label
        FROM bid b JOIN side s ON b.auction % 10000 = s.id"""),
    "q14": Query("""
        SELECT auction, bidder, 0.908 * price AS euros, ts,
               CASE WHEN hour(ts) BETWEEN 8 AND 18 THEN 'day' ELSE 'night' END AS shift,
               char_length(extra) - char_length(replace(extra, 'c', '')) AS cs
        FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000"""),
    "q15": Query(f"SELECT {DAY} AS dt, {CROWD} FROM bid GROUP BY {DAY}", "complete"),
    "q16": Query(
        f"SELECT channel, {DAY} AS dt, max({MINUTE}) AS hm, {CROWD} FROM bid GROUP BY channel, {DAY}",
        "complete",
    ),
    "q17": Query(
        f"""
        SELECT auction, {DAY} AS dt, {BIDS}, min(price) AS low, max(price) AS high,
               avg(price) AS mean, sum(price) AS total FROM bid GROUP BY auction, {DAY}""",
        "complete",
    ),
    "q18": Query(
        ranked(
            "auction, bidder, price, channel, url, ts",
            "row_number() OVER (PARTITION BY bidder, auction ORDER BY ts DESC)",
            "bid",
        ),
        "complete",
    ),
    "q19": Query(
        ranked(
            "auction, bidder, price, ts, place",
            "row_number() OVER (PARTITION BY auction ORDER BY price DESC, ts)",
            "bid",
            limit=10,
        ),
        "complete",
    ),
    "q20": Query("""
        SELECT b.auction, b.bidder, b.price, b.url, b.ts, a.item, a.seller, a.extra
        FROM bid b JOIN auction a ON b.auction = a.id WHERE a.category = 10"""),
    "q21": Query(f"""
        SELECT auction, bidder, price, channel,
               CASE lower(channel) WHEN 'web' THEN '0' WHEN 'app' THEN '1' ELSE {CHANNEL} END AS id
        FROM bid WHERE {CHANNEL} <> '' OR lower(channel) IN ('web', 'app')"""),
    "q22": Query("""
        SELECT auction, bidder, price, channel, split_part(url, '/', 4) AS a,
               split_part(url, '/', 5) AS b, split_part(url, '/', 6) AS c FROM bid"""),
}
# Its window functions must be ordered by a time that has a watermark.
NOT_ON_FLINK = ["q6"]
