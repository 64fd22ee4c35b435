"""Asks DuckDB for the batch answer, and compares an output with it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any

import duckdb
from relations import Relation, Type, Value, for_duckdb
from sources import Row, Source

Cells = tuple[Any, ...]


@cache
def connection() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1})


def batch_answer(query: Relation, sources: Sequence[Source]) -> list[Cells]:
    tables = "".join(source.duckdb_table() for source in sources)
    rows = connection().execute(tables + for_duckdb(query.sql)).fetchall()
    return [normalized(row, query.columns) for row in rows]


def written(rows: Sequence[Row], columns: Sequence[Value]) -> list[Cells]:
    return [normalized([row.get(column.sql) for column in columns], columns) for row in rows]


def normalized(cells: Sequence[Any], columns: Sequence[Value]) -> Cells:
    def normal(cell: Any, of: Type) -> object:
        if cell is None:
            return None
        if of == Type.TIMESTAMP:
            return str(datetime.fromisoformat(str(cell).removesuffix("Z")))
        if of in (Type.DECIMAL, Type.DOUBLE):
            return float(cell)
        return tuple(cell) if of == Type.ARRAY else cell

    return tuple(normal(cell, it.type) for cell, it in zip(cells, columns, strict=True))


def differences(
    expected: Sequence[Cells], found: Sequence[Cells], columns: Sequence[Value]
) -> list[str]:
    """A line for each row that only one side has, or has more often."""

    def without_doubles(row: Cells) -> Cells:
        return tuple(cell for cell, it in zip(row, columns, strict=True) if it.type != Type.DOUBLE)

    missing = defaultdict(list)
    for row in expected:
        missing[without_doubles(row)].append(row)
    lines = []
    for row in found:
        candidates = missing[without_doubles(row)]
        match = next((it for it in candidates if all(map(is_close, it, row))), None)
        if match is None:
            lines.append(f"unexpected {row}")
        else:
            candidates.remove(match)
    return lines + [f"missing    {row}" for rows in missing.values() for row in rows]


def is_close(expected: object, found: object) -> bool:
    if isinstance(expected, float) and isinstance(found, float):
        return math.isclose(expected, found, rel_tol=1e-9, abs_tol=1e-7)
    return expected == found
