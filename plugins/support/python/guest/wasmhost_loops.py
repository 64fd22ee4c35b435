"""Calls a function for each row of a batch.

Python calls Python fastest from a plain loop with its arguments written out, so the commonest
numbers of arguments have a loop each.
"""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

from wasmhost_reasons import reason

type Failures = list[tuple[int, str]]


def rows_of(columns: list[list[Any]], rows: int) -> Iterator[tuple[Any, ...]]:
    return zip(*columns, strict=False) if columns else repeat((), rows)


def call_each(
    function: Callable[..., Any], columns: list[list[Any]], rows: int
) -> tuple[list[Any], Failures]:
    """The results of the rows that have not failed, and the failures."""
    results: list[Any] = []
    failures: Failures = []
    rest: Iterator[Any] = iter(columns[0]) if len(columns) == 1 else rows_of(columns, rows)
    while True:
        try:
            if len(columns) == 1:
                for only in rest:
                    results.append(function(only))
            elif len(columns) == 2:
                for first, second in rest:
                    results.append(function(first, second))
            else:
                for arguments in rest:
                    results.append(function(*arguments))
            return results, failures
        except BaseException as error:
            failures.append((len(results) + len(failures), reason(error)))
