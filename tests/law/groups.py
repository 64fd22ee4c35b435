"""Stages with GROUP BY."""

from collections.abc import Sequence
from dataclasses import replace

from expressions import aggregate, condition, scalar, whole_aggregate
from relations import Dice, Relation, Type, Value, aliased, comparable, either, listed, select
from subqueries import subquery_condition


def aggregates(dice: Dice, scope: Sequence[Value]) -> list[Value]:
    more = [aggregate(dice, scope) for _ in range(dice.randint(0, 2))]
    return [whole_aggregate(dice, scope), *more]


def having(dice: Dice, scope: Sequence[Value]) -> str:
    return f"HAVING {condition(dice, [whole_aggregate(dice, scope)])}" if dice.chance(0.25) else ""


def keyed(relation: Relation, keys: Sequence[Value]) -> Relation:
    return replace(relation, key=[column.sql for column in relation.columns[: len(keys)]])


def group(dice: Dice, rows: Relation) -> Relation:
    source, scope = aliased(dice, rows)
    keys = [] if dice.chance(0.15) else dice.some(comparable(scope), 1, 2)
    if keys and dice.chance(0.2):
        keys[0] = scalar(dice, scope)
    clauses = [f"FROM {source}", f"GROUP BY {listed(keys)}" if keys else "", having(dice, scope)]
    shown = keys[1:] if dice.chance(0.1) else keys
    size = min(rows.size, 5 ** len(keys))
    groups = select(dice, shown + aggregates(dice, scope), *clauses, size=size)
    return keyed(groups, keys) if shown == keys else groups


def having_subquery(dice: Dice, rows: Relation, other: Relation) -> Relation:
    source, scope = aliased(dice, rows)
    keys = [dice.pick(scope, Type.INT)]
    test = subquery_condition(dice, [*keys, whole_aggregate(dice, scope)], keys, other)
    clauses = [f"FROM {source}", f"GROUP BY {listed(keys)}", f"HAVING {test}"]
    return keyed(select(dice, keys + aggregates(dice, scope), *clauses, size=5), keys)


def grouping_sets(dice: Dice, rows: Relation) -> Relation:
    source, scope = aliased(dice, rows)
    keys = dice.some(comparable(scope), 1, 3)
    sets = [keys[:1], keys[1:], *dice.some([keys, keys[-1:], []], 0, 2)]
    spelled = ", ".join(dict.fromkeys(f"({listed(columns)})" for columns in sets))
    by = dice.choice(
        [f"ROLLUP ({listed(keys)})", f"CUBE ({listed(keys)})", f"GROUPING SETS ({spelled})"]
    )
    flags = [Value(f"grouping({key.sql})", Type.INT) for key in dice.some(keys, 0, 2)]
    values = keys + flags + aggregates(dice, scope)
    # Of no rows, DuckDB makes a grand total and Spark makes nothing.
    clauses = [f"FROM {source}", f"GROUP BY {by}{either('', ' HAVING count(*) > 0')}"]
    return select(dice, values, *clauses, size=rows.size * 2 * len(keys))


def tumbling_window(dice: Dice, rows: Relation) -> Relation:
    if all(column.type != Type.TIMESTAMP for column in rows.columns):
        return group(dice, rows)
    source, scope = aliased(dice, rows)
    time = dice.pick(scope, Type.TIMESTAMP).sql
    length = dice.choice(["'20 minutes'", "'30 minutes'", "'1 hour'"])
    start = f"time_bucket(INTERVAL {length}, {time})"
    window = Value(either(f"window({time}, {length})", start), Type.TIMESTAMP)
    bounds = [either("window.start", start), either("window.end", f"{start} + INTERVAL {length}")]
    keys = dice.some(comparable(scope), 0, 1)
    values = [Value(bound, Type.TIMESTAMP) for bound in dice.some(bounds, 1, 2)]
    clauses = [
        f"FROM {source}{either('', f' WHERE {time} IS NOT NULL')}",
        f"GROUP BY {listed([window, *keys])}",
        having(dice, scope),
    ]
    return select(dice, values + keys + aggregates(dice, scope), *clauses, size=rows.size)
