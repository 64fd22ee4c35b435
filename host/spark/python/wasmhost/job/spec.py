"""A job as the binary sends it: see `Spec` in host/engine/src/spark.rs."""

from typing import TypedDict

# The last column of every source and query: where a row's record came from, and its bytes.
RECORD = "wasmhost_record"


class Arrangement(TypedDict):
    separator: str
    spaced: bool
    header: list[str] | None
    width: int
    places: list[tuple[str, int]]


class End(TypedDict):
    """A source, a table or a sink. The names of its options are in lower case."""

    name: str
    connector: str
    columns: list[tuple[str, str]]
    options: dict[str, str]
    path: str | None
    arrangement: Arrangement | None
    has_metadata: bool
    is_keyed_by_group: bool


class PluginSpec(TypedDict):
    name: str
    wasm_base64: str
    settings: list[tuple[str, str]]
    files: str | None
    memory_bytes: int
    timeout_seconds: float


class DistinctView(TypedDict):
    name: str
    sql: str
    keys: list[str]
    is_within_watermark: bool


class QuerySpec(TypedDict):
    sql: str
    distinct: list[DistinctView]
    of_format_1: tuple[str, list[DistinctView]]
    sink: End
    mode: str
    sources: list[int]
    state: str | None


class Spec(TypedDict):
    version: str
    name: str
    master: str
    checkpoint: str | None
    once: bool
    start_over: bool
    appends: bool
    trigger_ms: int | None
    cores: int | None
    plugins: list[PluginSpec]
    sources: list[End]
    tables: list[End]
    queries: list[QuerySpec]


def query_name(query: QuerySpec) -> str:
    """What the checkpoint, rejected records and messages know it by."""
    return query["sink"]["name"].lower()


def flag(end: End, option: str, default: bool) -> bool:
    return end["options"].get(option, str(default)).lower() == "true"


def chosen(end: End, *names: str) -> dict[str, str]:
    """Those of its options that have one of these names."""
    return {name: value for name, value in end["options"].items() if name in names}


def for_kafka(end: End) -> dict[str, str]:
    return {name: value for name, value in end["options"].items() if name.startswith("kafka.")}


def csv_dialect(end: End) -> dict[str, str]:
    """Spark's options for the CSV that wasmhost would read or write."""
    options = end["options"]
    quote = options.get("quote", '"')
    return {
        "sep": options.get("sep", options.get("delimiter", ",")),
        "quote": quote,
        "escape": options.get("escape") or quote,
        "ignoreLeadingWhiteSpace": "false",
        "ignoreTrailingWhiteSpace": "false",
    }


def declared(end: End) -> str:
    """Its columns, as Spark and the binary both read them."""
    return ", ".join(f"{quoted(name)} {of}" for name, of in end["columns"])


def partitions(sink: End) -> list[str]:
    listed = sink["options"].get("partitionby", "").lower().split(",")
    return [name for it in listed for name, _ in sink["columns"] if name.lower() == it.strip()]


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
