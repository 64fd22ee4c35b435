"""Finds a module's SQL functions, and describes them to the host."""

import inspect
import typing
from collections.abc import Callable
from datetime import datetime
from types import ModuleType
from typing import Any

from wasmhost_hints import UnusableError, column_of, of_tuple, plain
from wasmhost_nested import Options
from wasmhost_reasons import place, reason
from wasmhost_routines import Routine
from wasmhost_scalars import Column

AGGREGATE = (
    "an aggregate needs step(state: S | None, …) -> S, merge(a: S, b: S) -> S "
    "and finish(state: S) -> R"
)
SCAN = "a scan needs scan(state: S | None, …) -> tuple[S | None, R]"

type Description = dict[str, object]


class Signature:
    """A function's type hints."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, inner = function, inspect.unwrap(function)
        if inspect.iscoroutinefunction(inner):
            raise UnusableError("it is async")
        self.place = place(inner.__code__.co_filename, inner.__code__.co_firstlineno)
        hints = self.hints = typing.get_type_hints(inner)
        self.parameters: dict[str, Column] = {}
        for name, it in inspect.signature(function).parameters.items():
            if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD):
                self.parameters[name] = self.column(f"parameter `{name}`", hints.get(name))
            elif it.kind == it.VAR_POSITIONAL or (it.kind, it.default) == (
                it.KEYWORD_ONLY,
                it.empty,
            ):
                raise UnusableError(f"parameter `{name}` has no single place{self.place}")
        self.returns = plain(hints.get("return"))

    def column(self, what: str, hint: object, is_state: bool = False) -> Column:
        if hint is None:
            raise UnusableError(f"{what} has no type hint{self.place}")
        try:
            return column_of(hint, is_state)
        except UnusableError as error:
            raise UnusableError(f"{what} uses {error}{self.place}") from None

    def take_state(self, rule: str) -> Options:
        first = next(iter(self.parameters), "")
        if not isinstance(self.parameters.pop(first, None), Options):
            raise UnusableError(rule)
        return typing.cast(Options, column_of(self.hints[first], is_state=True))

    def routine(self, state: Column | None = None, is_scan: bool = False) -> Routine:
        result = self.column("its result", self.returns)
        parameters = list(self.parameters.values())
        return Routine(self.function, self.place, parameters, result, state or result, is_scan)

    def describe(self, result: Column) -> Description:
        parameters = [[name, it.description] for name, it in self.parameters.items()]
        return {"parameters": parameters, "result": result.description}


def scalar(function: Callable[..., Any]) -> tuple[Description, list[Routine]]:
    signature = Signature(function)
    routine = signature.routine()
    return signature.describe(routine.result), [routine]


def aggregate(owner: Any) -> tuple[Description, list[Routine]]:
    if not hasattr(owner, "merge") or not hasattr(owner, "finish"):
        raise UnusableError(AGGREGATE)
    signature = Signature(owner.step)
    state = signature.take_state(AGGREGATE)
    step = signature.routine(state)
    merge, finish = Signature(owner.merge).routine(), Signature(owner.finish).routine()
    states = [step.result, *merge.parameters, merge.result, *finish.parameters]
    is_alike = all(it.description == state.value.description for it in states)
    if not is_alike or (len(merge.parameters), len(finish.parameters)) != (2, 1):
        raise UnusableError(AGGREGATE)
    merge.parameters, merge.result = [state.value] * 2, state.value
    finish.parameters = [state.value]
    description = signature.describe(finish.result) | {"aggregate": state.value.description}
    return description, [step, merge, finish]


def scan(owner: Any) -> tuple[Description, list[Routine]]:
    signature = Signature(owner.scan)
    state, parts = signature.take_state(SCAN), typing.get_args(signature.returns)
    if typing.get_origin(signature.returns) is not tuple or len(parts) != 2:
        raise UnusableError(SCAN)
    if signature.column("its state", parts[0]).description not in (
        state.description,
        state.value.description,
    ):
        raise UnusableError(SCAN)
    signature.returns = parts[1]
    routine = signature.routine(state, is_scan=True)
    return signature.describe(routine.result) | {"scan": state.value.description}, [routine]


def companions(owner: Any, main: Routine) -> dict[str, Routine]:
    """`migrate`, `timer` and `on_timer`. All their types but the old state's follow from `main`."""
    state = typing.cast(Options, main.state).value
    results: dict[str, Column] = {"migrate": state}
    if hasattr(owner, "on_timer"):
        result: Column = main.result if isinstance(main.result, Options) else Options(main.result)
        results["timer"] = Options(column_of(datetime))
        results["on_timer"] = of_tuple({"_1": main.state, "_2": result}, "tuple", lambda *it: it)
    found = {}
    for name, result in results.items():
        if callable(method := getattr(owner, name, None)):
            signature = Signature(method)
            if len(signature.parameters) != 1:
                raise UnusableError(f"`{name}` takes a state and nothing else{signature.place}")
            hint = signature.hints[next(iter(signature.parameters))]
            taken = signature.column("the old state", hint, True) if name == "migrate" else state
            found[name] = Routine(method, signature.place, [taken], result, result)
    return found


def analyse(value: Any) -> tuple[Description, list[Routine], dict[str, Routine]] | None:
    if not isinstance(value, type):
        return (*scalar(value), {}) if inspect.isfunction(inspect.unwrap(value)) else None
    for method, kind in (("step", aggregate), ("scan", scan)):
        if callable(getattr(value, method, None)):
            description, routines = kind(owner := value())
            return description, routines, companions(owner, routines[0])
    return None


def public_names(module: ModuleType) -> list[str]:
    """Those of `__all__`, or else the ones that the module itself defines."""
    own = [
        name
        for name, value in vars(module).items()
        if callable(value) and getattr(value, "__module__", None) == module.__name__
    ]
    return list(getattr(module, "__all__", [name for name in own if not name.startswith("_")]))


def describe(module: ModuleType, routines: list[Routine]) -> list[Description]:
    """Adds to `routines`, where the descriptions point."""
    descriptions: list[Description] = []
    for name in public_names(module):
        try:
            found = analyse(getattr(module, name))
        except Exception as error:
            why = str(error) if isinstance(error, UnusableError) else reason(error)
            descriptions.append({"name": name, "unusable": why})
            continue
        if found:
            descriptions.append({"name": name, "routine": len(routines), **found[0]})
            routines.extend(found[1])
            for part, routine in found[2].items():
                descriptions[-1][part] = {
                    "routine": len(routines),
                    "parameters": [["state", routine.parameters[0].description]],
                    "result": routine.result.description,
                }
                routines.append(routine)
    return descriptions
