"""A function of the author's, with the conversions of its arguments and results."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any

from wasmhost_buffers import Reader, Writer
from wasmhost_loops import Failures, call_each, rows_of
from wasmhost_reasons import reason
from wasmhost_scalars import Column, MisfitError


@dataclass
class Routine:
    function: Callable[..., Any]
    # Where it is defined, for a reason that has no line of its own.
    place: str
    parameters: list[Column]
    # For `step` that is the state.
    result: Column
    # An option of the state, for `step` and `scan`.
    state: Column
    is_scan: bool = False

    def read(self, reader: Reader, rows: int, constants: list[bool]) -> list[list[Any]]:
        return [
            parameter.read(reader, 1) * rows if is_constant else parameter.read(reader, rows)
            for parameter, is_constant in zip(self.parameters, constants, strict=True)
        ]

    def apply(self, columns: list[list[Any]], rows: int) -> tuple[Writer, Failures]:
        snapshot = self.result.snapshot if self.result.is_mutable else None
        results, failures = call_each(self.function, snapshot, self.explain, columns, rows)
        try:
            return written((self.result, results)), failures
        except Exception:
            failed = dict(failures)
        good, called = [], [row for row in range(rows) if row not in failed]
        for row, result in zip(called, results, strict=True):
            if misfit := self.misfit(self.result, result):
                failed[row] = misfit
            else:
                good.append(result)
        return written((self.result, good)), sorted(failed.items())

    def fold(
        self, states: list[Any], lengths: list[int], columns: list[list[Any]], rows: int
    ) -> tuple[Writer, Failures]:
        failures: Failures = []
        # Each run without a failure: the row after it, its state and any results.
        good: list[tuple[int, Any, list[Any]]] = []
        rest = rows_of(columns, rows)
        for state, length, end in zip(states, lengths, accumulate(lengths), strict=True):
            run = islice(rest, length)
            results: list[Any] = []
            try:
                good.append((end, self.state.snapshot(self.run(state, run, results)), results))
            except BaseException as error:
                failures.append((end - 1 - len(deque(run)), self.explain(error)))
        try:
            return self.folded(good), failures
        except Exception:
            misfits = [self.first_misfit(*run) for run in good]
        writer = self.folded([run for run, it in zip(good, misfits, strict=True) if it is None])
        return writer, sorted(failures + [misfit for misfit in misfits if misfit])

    def run(self, state: Any, rows: Any, results: list[Any]) -> Any:
        function, snapshot = self.function, self.result.snapshot
        if not self.is_scan:
            for arguments in rows:
                if (state := function(state, *arguments)) is None:
                    raise MisfitError("None for a state")
            return state
        for arguments in rows:
            both = function(state, *arguments)
            if not isinstance(both, tuple) or len(both) != 2:
                raise MisfitError("no tuple of a state and a result")
            state = both[0]
            results.append(snapshot(both[1]))
        return state

    def folded(self, runs: list[tuple[int, Any, list[Any]]]) -> Writer:
        states = (self.state, [state for _, state, _ in runs])
        if not self.is_scan:
            return written(states)
        return written(states, (self.result, [it for *_, results in runs for it in results]))

    def first_misfit(self, end: int, state: Any, results: list[Any]) -> tuple[int, str] | None:
        for row, result in enumerate(results, end - len(results)):
            if misfit := self.misfit(self.result, result):
                return row, misfit
        misfit = self.misfit(self.state, state)
        return (end - 1, misfit) if misfit else None

    def misfit(self, column: Column, value: Any) -> str | None:
        try:
            column.write(Writer(), [value])
        except Exception as error:
            return self.explain(error)
        return None

    def explain(self, error: BaseException) -> str:
        if isinstance(error, MisfitError):
            return f"returned {error}{self.place}".encode(errors="replace").decode()
        return reason(error, self.place)


def written(*columns: tuple[Column, list[Any]]) -> Writer:
    writer = Writer()
    for column, values in columns:
        column.write(writer, values)
    return writer
