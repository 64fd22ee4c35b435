"""From the text of a CSV field or a JSON member to its declared type, as wasmhost reads it.

Spark's own readers would give NULL for a bad value, or read `1,5` as 15.
"""

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from wasmhost._sandbox import bundled
from wasmhost.job.spec import End
from wasmhost.plugin import Plugin
from wasmhost.spark import Shipped, checking, define

MEMBERS = "wasmhost__members"
WHOLE = ("TINYINT", "SMALLINT", "INT", "BIGINT")


def define_members(spark: SparkSession) -> None:
    """Gives an object's members as they are written. Spark would pass numbers through a double."""
    plugin = Plugin("jsonparse.wasm", wasm=bundled("jsonparse.wasm"))
    body, returns = checking(Shipped(spark, plugin), plugin.functions["json_fields"])
    define(spark, MEMBERS, body, returns)


def member(entries: Column, name: str) -> Column:
    """Keys match in any letter case, and the last one counts."""
    named = F.filter(entries, lambda entry: F.lower(entry["name"]) == name.lower())
    return F.try_element_at(named, F.lit(-1))["value"]


def convert(text: Column, to: str, source: End, is_json: bool) -> Column:
    """NULL if `text` is no such value."""
    pattern = source["options"].get(f"{to.lower()}format")
    if to == "STRING":
        return text
    if to == "BINARY" and is_json:
        return F.try_to_binary(text, F.lit("base64"))
    if to in WHOLE:
        return F.regexp_replace(text, r"(?<=\d)\.0*\s*$", "").try_cast(to)
    if pattern:
        return F.try_to_timestamp(F.trim(text), F.lit(pattern)).cast(to)
    if to in ("DATE", "TIMESTAMP"):
        dashed = F.regexp_replace(text, r"^(\s*\d{4})/(\d\d?)/", "$1-$2-")
        time = F.when(dashed.rlike(r"^\s*\d{4}-"), dashed.try_cast(to))
        if is_json and to == "TIMESTAMP":
            time = time.when(text.rlike(r"^-?\d{1,11}$"), F.timestamp_seconds(text.cast("BIGINT")))
        return time
    if to.endswith(">"):
        options = {"columnNameOfCorruptRecord": "bad"}
        options |= {it: source["options"][it] for it in source["options"] if it.endswith("format")}
        whole = F.concat(F.lit('{"value":'), text, F.lit("}"))
        parsed = F.from_json(whole, f"value {to}, bad STRING", options)
        return F.when(parsed["bad"].isNull(), parsed["value"])
    return text.try_cast(to)


def complaint(name: str, text: Column, value: Column, to: str) -> Column:
    """Why `text` has given no `value`, or NULL if it has."""
    parts = F.lit(f"column `{name}`: '"), F.left(text, F.lit(80)), F.lit(f"' is not a valid {to}")
    return F.when(value.isNull(), F.concat(*parts))
