"""Stages that join."""

from collections.abc import Sequence

from expressions import comparison, condition, equality, kept, pair
from relations import Dice, Relation, Type, Value, aliased, either, select, subquery

SEMI = either("LEFT SEMI", "SEMI")
ANTI = either("LEFT ANTI", "ANTI")
MAX_PAIRS = 600


def join_type(dice: Dice, rows: Relation, other: Relation) -> str:
    if rows.size * other.size > MAX_PAIRS:
        return dice.choice([SEMI, ANTI])
    of_streams = [] if other.is_static else ["RIGHT", "FULL", "FULL"]
    return dice.choice(["INNER", "LEFT", "LEFT", SEMI, ANTI, *of_streams])


def join_condition(dice: Dice, left: Sequence[Value], right: Sequence[Value]) -> str:
    first, second = pair(dice, left, right)
    operator = "IS NOT DISTINCT FROM" if dice.chance(0.1) else "="
    key = f"({first.sql} {operator} {second.sql})"
    if dice.chance(0.55):
        return key
    extras = [equality(dice, left, right), comparison(dice, left, right)]
    extras += [condition(dice, scope) for scope in [left, right, [*left, *right]]]
    return f"{key} AND {dice.choice(extras)}"


def range_condition(dice: Dice, left: Sequence[Value], right: Sequence[Value]) -> str:
    value = dice.pick(left, Type.INT).sql
    low, high = dice.pick(right, Type.INT).sql, dice.pick(right, Type.INT).sql
    bounds = dice.choice(
        [f"{value} BETWEEN {low} AND {high} + 1", f"{value} >= {low} AND {value} < {high} + 2"]
    )
    return f"{equality(dice, left, right)} AND {bounds}" if dice.chance(0.3) else bounds


def joined(
    dice: Dice, kind: str, left: Sequence[Value], right: Sequence[Value], sql: str, size: int
) -> Relation:
    values = kept(dice, left)
    if kind not in (SEMI, ANTI):
        values += dice.some(right, 1, 3)
    return select(dice, values, f"FROM {sql}", size=size)


def size_of(kind: str, rows: Relation, other: Relation) -> int:
    return rows.size if kind in (SEMI, ANTI) else max(rows.size, rows.size * other.size // 3)


def join_on(dice: Dice, rows: Relation, other: Relation) -> Relation:
    if not other.is_static and dice.chance(0.3):
        rows, other = other, rows
    (left, left_scope), (right, right_scope) = aliased(dice, rows), aliased(dice, other)
    kind = join_type(dice, rows, other)
    form = range_condition if other.is_static and dice.chance(0.4) else join_condition
    sql = f"{left}\n{kind} JOIN {right} ON {form(dice, left_scope, right_scope)}"
    return joined(dice, kind, left_scope, right_scope, sql, size_of(kind, rows, other))


def join_using(dice: Dice, rows: Relation, other: Relation) -> Relation:
    key, match = pair(dice, rows.columns, other.columns)
    source, _ = aliased(dice, other)
    extra = dice.choice(other.columns)
    renamed = Value(dice.name("c"), extra.type)
    items = f"{match.sql} AS {key.sql}, {extra.sql} AS {renamed.sql}"
    left, _ = aliased(dice, rows)
    right = f"{subquery(f'SELECT {items}', f'FROM {source}')} {dice.name('t')}"
    kind = join_type(dice, rows, other)
    sql = f"{left}\n{kind} JOIN {right} USING ({key.sql})"
    # Without an alias, the key is that of whichever side has the row.
    scope = [column for column in rows.columns if column != key] + [key]
    return joined(dice, kind, scope, [renamed], sql, size_of(kind, rows, other))


def cross_join(dice: Dice, rows: Relation, other: Relation) -> Relation:
    pairs = rows.size * other.size
    if pairs > MAX_PAIRS:
        return join_on(dice, rows, other)
    (left, left_scope), (right, right_scope) = aliased(dice, rows), aliased(dice, other)
    sql = f"{left}{dice.choice([',', ' CROSS JOIN'])} {right}"
    if dice.chance(0.7):
        form = dice.choice([join_condition, join_condition, comparison])
        sql += f"\nWHERE {form(dice, left_scope, right_scope)}"
    return joined(dice, "CROSS", left_scope, right_scope, sql, pairs)
