"""From a type hint to the conversion of its columns."""

import dataclasses
import typing
from collections import Counter, abc
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from operator import attrgetter
from types import NoneType, UnionType
from typing import Any

import wasmhost_scalars as scalars
from wasmhost_nested import Lists, Maps, Options, Records
from wasmhost_scalars import Choices, Column, MisfitError, misfit

SCALARS: dict[object, Column] = {
    bool: scalars.Bools(),
    int: scalars.Ints(),
    float: scalars.Floats(),
    str: scalars.Strings(),
    bytes: scalars.Bytes(),
    date: scalars.Dates(),
    datetime: scalars.Timestamps(),
    Decimal: scalars.Decimals(),
}
LISTS = {list: list, abc.Sequence: list, set: set, frozenset: frozenset}


class UnusableError(Exception):
    """Why SQL cannot call a function."""


def plain(hint: Any) -> Any:
    """What an alias stands for."""
    while isinstance(hint, typing.TypeAliasType | typing.NewType):
        hint = hint.__value__ if isinstance(hint, typing.TypeAliasType) else hint.__supertype__
    return hint


def column_of(hint: Any, is_state: bool = False, within: tuple[object, ...] = ()) -> Column:
    """`within` has the hints that this one is a part of."""
    name = hint.__name__ if isinstance(hint, type) else str(hint)
    if hint in within:
        raise UnusableError(f"`{name}`, which contains itself")
    within, hint = (*within, hint), plain(hint)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)

    def part(hint: Any) -> Column:
        return column_of(hint, is_state, within)

    if hint is datetime and is_state:
        return scalars.StoredTimestamps()
    if hint in SCALARS:
        return SCALARS[hint]
    if origin in (UnionType, typing.Union) and len(arguments) == 2 and NoneType in arguments:
        value = part(arguments[arguments[0] is NoneType])
        return value if isinstance(value, Options) else Options(value)
    if origin in LISTS and arguments:
        return Lists(part(arguments[0]), LISTS[origin])
    if origin is tuple and arguments[1:] == (...,):
        return Lists(part(arguments[0]), tuple)
    if origin is tuple and arguments:
        fields = {f"_{place}": part(field) for place, field in enumerate(arguments, 1)}
        return of_tuple(fields, "tuple", lambda *values: values)
    if origin in (dict, abc.Mapping) and arguments:
        return Maps(part(arguments[0]), part(arguments[1]), dict)
    if origin is Counter and arguments:
        return Maps(part(arguments[0]), part(int), lambda entries: Counter(dict(entries)))
    if origin is typing.Literal and all(isinstance(it, str) for it in arguments):
        return Choices(name, {text: text for text in arguments})
    if isinstance(hint, type) and issubclass(hint, Enum):
        return Choices(
            name, {it.value if isinstance(it.value, str) else it.name: it for it in hint}
        )
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return of_dataclass(hint, part, is_state)
    if isinstance(hint, type) and (record := of_class(hint, part)):
        return record
    advice = "; say what it holds, as in list[str]" if hint in (list, dict, tuple, set) else ""
    raise UnusableError(f"`{name}`, which has no SQL form{advice}")


def of_class(hint: Any, part: abc.Callable[[Any], Column]) -> Column | None:
    if typing.is_typeddict(hint):
        return of_typed_dict(hint, part)
    if issubclass(hint, tuple) and (hints := typing.get_type_hints(hint)):
        return of_tuple({name: part(it) for name, it in hints.items()}, hint.__name__, hint)
    return None


def of_tuple(fields: dict[str, Column], hint: str, make: abc.Callable[..., Any]) -> Column:
    def split(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, tuple):
            raise misfit(type(value), hint)
        if len(value) != len(fields):
            raise MisfitError(f"a tuple that has not the {len(fields)} items of its type hint")
        return value

    record = Records(fields, make, split)
    if hint == "tuple":
        record.description = {"tuple": [field.description for field in fields.values()]}
    return record


def of_dataclass(hint: Any, part: abc.Callable[[Any], Column], is_state: bool) -> Column:
    hints, declared = typing.get_type_hints(hint), dataclasses.fields(hint)
    fields = {field.name: part(hints[field.name]) for field in declared}
    if not fields:
        raise UnusableError(f"`{hint.__name__}`, which has no fields")
    # A state has been through its constructor, which must not work on it again.
    passed = set() if is_state else {field.name for field in declared if field.init}
    get, is_single = attrgetter(*fields), len(fields) == 1

    def by_name(*values: Any) -> Any:
        named = dict(zip(fields, values, strict=True))
        made = object.__new__(hint) if is_state else hint(**{it: named[it] for it in passed})
        for name in named.keys() - passed:
            object.__setattr__(made, name, named[name])
        return made

    def split(value: Any) -> Any:
        if not isinstance(value, hint):
            raise misfit(type(value), hint.__name__)
        return (get(value),) if is_single else get(value)

    is_positional = all(field.name in passed and not field.kw_only for field in declared)
    return Records(fields, hint if is_positional else by_name, split)


def of_typed_dict(hint: Any, part: abc.Callable[[Any], Column]) -> Column:
    fields = {name: part(it) for name, it in typing.get_type_hints(hint).items()}
    omissible = {name for name in hint.__optional_keys__ if not isinstance(fields[name], Options)}
    fields.update({name: Options(fields[name]) for name in omissible})

    def make(*values: Any) -> dict[str, Any]:
        pairs = zip(fields, values, strict=True)
        return {name: it for name, it in pairs if it is not None or name not in omissible}

    def split(value: Any) -> list[Any]:
        if not isinstance(value, dict):
            raise misfit(type(value), hint.__name__)
        if unknown := value.keys() - fields.keys():
            raise MisfitError(f"the key {unknown.pop()!r}, which {hint.__name__} lacks")
        return list(map(value.get, fields))

    return Records(fields, make, split)
