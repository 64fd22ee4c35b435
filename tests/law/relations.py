"""What queries are composed of: typed values, relations, and text in two dialects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from random import Random
from typing import TypeVar

T = TypeVar("T")


class Type(Enum):
    INT = "INT"
    STRING = "STRING"
    TIMESTAMP = "TIMESTAMP"
    DECIMAL = "DECIMAL(8, 2)"
    DOUBLE = "DOUBLE"
    ARRAY = "ARRAY"


# Few values, so that keys meet and rows repeat.
DOMAINS: dict[Type, Sequence[object]] = {
    Type.INT: [-1, 0, 1, 1, 2, 2, 3],
    Type.STRING: ["a", "b", "c"],
    Type.TIMESTAMP: [f"2024-03-01T{time}:00Z" for time in ["09:00", "09:10", "09:30", "10:00"]],
    Type.DECIMAL: ["-0.25", "1.50", "19.99"],
    Type.DOUBLE: [-0.3, 0.1, 2.5, 1000.7],
}


@dataclass(frozen=True)
class Value:
    """A column's name, or any other expression."""

    sql: str
    type: Type

    @property
    def is_comparable(self) -> bool:
        return self.type not in (Type.DOUBLE, Type.ARRAY)


@dataclass(frozen=True)
class Relation:
    """What can follow FROM. At least one of its columns is an INT."""

    sql: str
    columns: list[Value]
    # A guess at the number of rows, which keeps joins of joins small.
    size: int
    # Whether it reads only tables and VALUES.
    is_static: bool = False
    # The columns by which it can be written in update mode.
    key: Sequence[str] = ()


class Dice(Random):
    """All the choices of one seed."""

    names = 0

    def chance(self, share: float) -> bool:
        return self.random() < share

    def some(self, items: Sequence[T], least: int, most: int) -> list[T]:
        return self.sample(items, min(len(items), self.randint(least, most)))

    def weighted(self, weights: Mapping[T, int]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def pick(self, values: Sequence[Value], *types: Type) -> Value:
        """One of the values that have these types, or without types one that can be compared."""
        return self.choice([it for it in values if it.type in types] or comparable(values))


def comparable(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.is_comparable]


def listed(values: Sequence[Value]) -> str:
    return ", ".join(value.sql for value in values)


def literal(value: object, of: Type) -> str:
    if value is None:
        return "NULL"
    if of == Type.TIMESTAMP:
        return f"TIMESTAMP '{str(value).replace('T', ' ').removesuffix('Z')}'"
    return f"'{value}'" if of == Type.STRING else str(value)


def aliased(dice: Dice, relation: Relation) -> tuple[str, list[Value]]:
    """The relation under a new alias, and its columns as they are then named."""
    alias = dice.name("t")
    names = f"({listed(relation.columns)})" if relation.sql.startswith("(VALUES") else ""
    columns = [Value(f"{alias}.{column.sql}", column.type) for column in relation.columns]
    return f"{relation.sql} {alias}{names}", columns


def named(dice: Dice, values: Sequence[Value]) -> tuple[str, list[Value]]:
    """A select list that gives each value a new name, and the columns that it makes."""
    columns = [Value(dice.name("c"), value.type) for value in values]
    items = (f"{value.sql} AS {column.sql}" for value, column in zip(values, columns, strict=True))
    return ", ".join(items), columns


def subquery(*clauses: str) -> str:
    lines = "\n".join(clause for clause in clauses if clause)
    return "(\n  " + lines.replace("\n", "\n  ") + "\n)"


def select(dice: Dice, values: Sequence[Value], *clauses: str, size: int) -> Relation:
    items, columns = named(dice, values)
    return Relation(subquery(f"SELECT {items}", *clauses), columns, size)


def either(spark: str, duckdb: str) -> str:
    """Text that differs between the dialects. It cannot be nested."""
    return f"«{spark}¦{duckdb}»"


EITHER = re.compile("«(.*?)¦(.*?)»", re.DOTALL)


def for_spark(sql: str) -> str:
    return EITHER.sub(r"\1", sql)


def for_duckdb(sql: str) -> str:
    return EITHER.sub(r"\2", sql)
