"""What the sweep times: each family of functions, each format and each operator."""

from dataclasses import dataclass

# Each column's type, and how DuckDB makes it of the number `n`.
EVENTS = {
    "id": ("BIGINT", "n"),
    "person": ("BIGINT", "(hash(n, 1) % ($ROWS // 10))::BIGINT"),
    "shop": ("INT", "(hash(n, 2) % 1000)::INT"),
    "price": ("DOUBLE", "(hash(n, 3) % 100000) / 64 + 1"),
    "amount": ("DECIMAL(12,2)", "((hash(n, 4) % 100000) / 100)::DECIMAL(12,2)"),
    "ts": ("TIMESTAMP", "TIMESTAMP '2023-11-05' + to_microseconds(n * 2345678)"),
    "name": ("STRING", "['Oak ', 'Café ', 'Blue Pine '][n % 3 + 1] || hash(n, 5) % 500000 || ' Ltd'"),
    "url": ("STRING", "printf('https://example.org/s%d/item?id=%d&from=mail', n % 89, hash(n) % 1000003)"),
    "digits": ("STRING", "(hash(n, 6) % 10000000)::VARCHAR"),
    "stamp": ("STRING", "strftime(ts, '%Y-%m-%d %H:%M:%S')"),
    "doc": ("STRING", "to_json({'id': n, 'by': {'name': name, 'shop': shop}, 'tags': [1, 2, n]})::VARCHAR"),
    "scores": ("ARRAY<INT>", "[(hash(n, k) % 20)::INT FOR k IN range(n % 7 + 1)]"),
}  # fmt: skip
FLAT = ("id", "shop", "price", "amount", "ts", "name", "url")
NESTED = "id, named_struct('name', name, 'shop', shop) AS seller, scores"
WIDE_COLUMNS = 2000


@dataclass
class Case:
    query: str
    # The same in DuckDB's words, if those differ.
    theirs: str = ""
    source: str = "parquet"
    sink: str = "parquet"
    table: str = "events"
    # Its files have all columns, and not only those that it names.
    has_unused: bool = False


def greatest(*expressions: str | tuple[str, str]) -> Case:
    """The greatest value of each, so that writing costs nothing. A pair is ours, then DuckDB's."""
    pairs = [(it, it) if isinstance(it, str) else it for it in expressions]
    lists = (
        [f"max({it}) AS c{at}" for at, it in enumerate(own)] for own in zip(*pairs, strict=True)
    )
    ours, theirs = (f"SELECT {', '.join(own)} FROM events" for own in lists)
    return Case(ours, theirs)


def reading(source: str) -> Case:
    return Case(greatest(*FLAT).query, source=source)


def writing(sink: str) -> Case:
    return Case(f"SELECT {', '.join(FLAT)} FROM events", sink=sink)


def totals(selected: str, key: str, theirs: str = "") -> Case:
    query = f"SELECT {key}, {{}} FROM events GROUP BY {key}"
    return Case(query.format(selected), query.format(theirs or selected))


def wide(source: str) -> Case:
    return Case("SELECT * FROM wide", source=source, table="wide")


FUNCTIONS = {
    "conditions": greatest(
        "CASE WHEN shop < 100 THEN id WHEN shop < 500 THEN person ELSE 0 END",
        "coalesce(nullif(shop, 7), 0)",
        "greatest(id, person)",
        "if(shop IN (1, 5, 9, 77), price, 0)",
    ),
    "casts from text": greatest(
        "CAST(digits AS BIGINT)",
        "CAST(digits AS DOUBLE)",
        "CAST(digits AS DECIMAL(12,2))",
        "CAST(stamp AS TIMESTAMP)",
    ),
    "casts to text": greatest(
        "CAST(id AS STRING)", "CAST(price AS STRING)", "CAST(amount AS STRING)", "CAST(ts AS STRING)"
    ),
    "arithmetic": greatest("id * 3 + person", "id % 7", "abs(shop - 500)", "price * 1.5 / (shop + 1)"),
    "decimals": greatest("amount * 1.19", "amount + shop", "round(amount, 1)", "amount * amount"),
    "mathematics": greatest("sqrt(price)", "ln(price)", "pow(price, 1.5)", "sin(price)", "floor(price)"),
    "rounding": greatest("round(price, 1)"),
    "letter case": greatest("lower(name)", "upper(url)"),
    "parts of text": greatest(
        "substring(url, 9, 14)", "left(name, 6)", "right(url, 12)", "split_part(url, '/', 4)", "trim(name)"
    ),
    "searching text": greatest(
        "length(name)", "instr(url, 'id=')", "contains(url, '77')", "url LIKE '%s4_/%'", "name < 'Oak'"
    ),
    "building text": greatest(
        "concat(name, ': ', url)", "concat_ws('-', name, digits)", "replace(url, 'mail', 'web')", "lpad(digits, 10, '0')"
    ),
    "formatting": greatest(("format_string('%s has %05d', name, shop)", "printf('%s has %05d', name, shop)")),
    "patterns": greatest(
        "regexp_extract(url, 'id=([0-9]+)', 1)",
        ("regexp_replace(name, '[0-9]+', '#')", "regexp_replace(name, '[0-9]+', '#', 'g')"),
        ("digits RLIKE '^[1-4]+$'", "regexp_matches(digits, '^[1-4]+$')"),
    ),
    "splitting": greatest(("split(url, '/')[3]", "split(url, '/')[4]")),
    "encodings": greatest("hex(name)", ("base64(CAST(name AS BINARY))", "base64(encode(name))")),
    "URLs": greatest(
        ("parse_url(url, 'QUERY', 'id')", "regexp_extract(url, '[?&]id=([^&]*)', 1)"), "url_encode(digits)"
    ),
    "hashes": greatest("md5(url)", "sha1(url)", ("sha2(url, 256)", "sha256(url)")),
    "parts of dates": greatest("year(ts)", "month(ts)", "hour(ts)", "dayofyear(ts)", "weekofyear(ts)"),
    "date arithmetic": greatest(
        "date_trunc('hour', ts)", "date_trunc('month', ts)", "ts + INTERVAL 1 MONTH", "last_day(ts)"
    ),
    "date patterns": greatest(
        ("date_format(ts, 'dd/MM/yyyy HH:mm')", "strftime(ts, '%d/%m/%Y %H:%M')"),
        ("to_timestamp(stamp, 'yyyy-MM-dd HH:mm:ss')", "strptime(stamp, '%Y-%m-%d %H:%M:%S')"),
    ),
    "time zones": greatest(
        ("from_utc_timestamp(ts, 'Europe/Oslo')", "timezone('Europe/Oslo', timezone('UTC', ts))")
    ),
    "arrays": greatest(
        ("size(scores)", "len(scores)"),
        ("element_at(scores, 1)", "scores[1]"),
        "array_contains(scores, 7)",
        ("array_max(scores)", "list_max(scores)"),
    ),
    "sets": greatest(
        ("size(array_distinct(scores))", "len(list_distinct(scores))"),
        ("sort_array(scores)[0]", "list_sort(scores)[1]"),
    ),
    "maps": greatest(("map('a', id, 'b', person)['b']", "MAP {'a': id, 'b': person}['b']")),
    "lambdas": greatest(
        ("transform(scores, x -> x * shop)[0]", "list_transform(scores, lambda x: x * shop)[1]"),
        ("size(filter(scores, x -> x > 9))", "len(list_filter(scores, lambda x: x > 9))"),
        ("aggregate(scores, 0, (a, x) -> a + x)", "list_reduce(scores, lambda a, x: a + x)"),
    ),
    "JSON paths": greatest(("get_json_object(doc, '$.by.name')", "doc->>'$.by.name'")),
    "JSON to and from structs": greatest(
        ("from_json(doc, 'id BIGINT, tags ARRAY<BIGINT>').id", """from_json(doc, '{"id": "BIGINT", "tags": ["BIGINT"]}').id"""),
        ("to_json(named_struct('id', id, 'name', name))", "to_json({'id': id, 'name': name})::VARCHAR"),
    ),
    "generators": Case(
        "SELECT max(score * shop) AS c FROM (SELECT shop, explode(scores) AS score FROM events)",
        "SELECT max(score * shop) AS c FROM (SELECT shop, unnest(scores) AS score FROM events)",
    ),
    "sums": totals("count(*) AS n, sum(price) AS a, avg(price) AS b, sum(amount) AS c", "shop"),
    "picks": totals("min(name) AS a, max(ts) AS b, max_by(name, id) AS c", "shop"),
    "moments": totals("round(stddev(price), 2) AS a, covar_pop(price, amount) + 1e6 AS b", "shop"),
    "lists": totals("size(collect_list(id)) AS a", "person", "len(list(id)) AS a"),
    "percentiles": totals("median(price) AS a", "shop"),
}  # fmt: skip

FORMATS = {
    **{f"reading {it}": reading(it) for it in ["csv", "csv.gz", "json", "parquet"]},
    "one column of twelve in parquet": Case(greatest("id").query, has_unused=True),
    **{f"writing {it}": writing(it) for it in ["csv", "json", "parquet"]},
    "writing nested json": Case(
        f"SELECT {NESTED} FROM events",
        "SELECT id, {'name': name, 'shop': shop} AS seller, scores FROM events",
        sink="json",
    ),
    **{f"{WIDE_COLUMNS:,} columns of {it}": wide(it) for it in ["csv", "json", "parquet"]},
}

RANKED = (
    "SELECT id, row_number() OVER (PARTITION BY {} ORDER BY price DESC, id) AS place FROM events"
)
OPERATORS = {
    "many groups": totals("count(*) AS n, sum(price) AS a", "person"),
    "groups by text": totals("count(*) AS n", "name"),
    "ROLLUP": Case("SELECT shop, year(ts) AS y, count(*) AS n FROM events GROUP BY ROLLUP (shop, year(ts))"),
    "tumbling windows": Case(
        "SELECT window.start AS since, count(*) AS n FROM events GROUP BY window(ts, '1 hour')",
        "SELECT date_trunc('hour', ts) AS since, count(*) AS n FROM events GROUP BY 1",
    ),
    "DISTINCT": Case("SELECT DISTINCT person, shop % 3 AS third FROM events"),
    "count(DISTINCT)": totals("count(DISTINCT person) AS n", "shop"),
    "lookup join": Case(
        "SELECT max(label) AS a, count(*) AS n FROM events JOIN people ON person = people.number"
    ),
    "stream join": Case(
        "SELECT count(*) AS n, max(b.price) AS p FROM events a JOIN events b ON a.person = b.id WHERE b.shop < 100"
    ),
    "top-N": Case(f"SELECT * FROM ({RANKED.format('shop')}) WHERE place <= 3"),
    "top-N of many": Case(f"SELECT * FROM ({RANKED.format('person')}) WHERE place = 1"),
    "window functions": Case(
        "SELECT id, sum(shop) OVER (PARTITION BY person ORDER BY id) AS a FROM events"
    ),
    "UNION ALL": Case(
        "SELECT id FROM events WHERE shop < 10 UNION ALL SELECT person FROM events WHERE shop > 900"
    ),
}  # fmt: skip

CASES = FUNCTIONS | FORMATS | OPERATORS
