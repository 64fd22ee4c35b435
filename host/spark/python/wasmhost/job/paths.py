"""The path of a source or a table, and what the paths of its files say."""

import re

from pyspark.sql import Column
from pyspark.sql import functions as F

from wasmhost.job.places import Place

# Spark passes over names that begin with `.` or `_` by itself. What follows a `=` is data.
UNFINISHED = r"/~\$|/[^/=]*\.(tmp|part|crdownload)/|\.(tmp|part|crdownload)$"


def address(place: Place) -> str:
    """Spark takes a path for a pattern, and streams a single file only if a pattern names it."""
    folder, name = (re.sub(r"([\\*?\[\]{},])", r"\\\1", it) for it in place.url.rsplit("/", 1))
    return f"{folder}/{{{name}}}" if place.is_file() else f"{folder}/{name}"


def within(root: Place) -> Column:
    """The path of a record's file from `root` on, with a slash before it. Empty for `root`."""
    depth = len(root.path.parts) - root.path.is_absolute()
    return _unescaped(F.regexp_replace("_metadata.file_path", rf"^\w+:(/+[^/]+){{{depth}}}", ""))


def folder(path: Column, key: str) -> tuple[Column, Column]:
    """Whether a path `within` its root has a folder `key=value`, and that value."""
    pattern = rf"(?isu).*/\Q{key}\E=([^/]*)/"
    escaped = F.regexp_extract(path, pattern, 1)
    value = F.when(~escaped.isin("", "__HIVE_DEFAULT_PARTITION__"), _unescaped(escaped))
    # The first test spares most rows the second.
    return F.lower(path).contains(f"/{key.lower()}=") & path.rlike(pattern), value


def _unescaped(text: Column) -> Column:
    return F.coalesce(F.try_url_decode(F.replace(text, F.lit("+"), F.lit("%2B"))), text)
