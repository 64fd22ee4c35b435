"""Calls a function for each row of a batch.

Python calls Python fastest from a plain loop with its arguments written out, so the commonest
numbers of arguments have a loop each.
"""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

type Failures = list[tuple[int, str]]


def rows_of(columns: list[list[Any]], rows: int) -> Iterator[tuple[Any, ...]]:
    return zip(*columns, strict=False) if columns else repeat((), rows)


def call_each(
    function: Callable[..., Any],
    snapshot: Callable[[Any], Any] | None,
    explain: Callable[[BaseException], str],
    columns: list[list[Any]],
    rows: int,
) -> tuple[list[Any], Failures]:
    """The results of the rows that have not failed, and the failures."""
    results: list[Any] = []
    failures: Failures = []
    arity = -1 if snapshot else len(columns)
    rest: Iterator[Any] = iter(columns[0]) if arity == 1 else rows_of(columns, rows)
    while True:
        try:
            if snapshot:
                for arguments in rest:
                    results.append(snapshot(function(*arguments)))
            elif arity == 1:
                for only in rest:
                    results.append(function(only))
            elif arity == 2:
                for first, second in rest:
                    results.append(function(first, second))
            else:
                for arguments in rest:
                    results.append(function(*arguments))
            return results, failures
        except BaseException as error:
            failures.append((len(results) + len(failures), explain(error)))
