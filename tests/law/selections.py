"""Stages that filter, project, deduplicate, unite or limit."""

from expressions import condition, kept, kept_comparable, scalar, total_order
from relations import (
    Dice,
    Relation,
    Type,
    Value,
    aliased,
    listed,
    named,
    select,
    subquery,
)
from subqueries import scalar_subquery, subquery_condition


def projection(dice: Dice, rows: Relation) -> Relation:
    source, scope = aliased(dice, rows)
    values = kept(dice, scope) + [scalar(dice, scope) for _ in range(dice.randint(0, 2))]
    where = f"WHERE {condition(dice, scope)}" if dice.chance(0.7) else ""
    return select(dice, values, f"FROM {source}", where, size=rows.size)


def distinct(dice: Dice, rows: Relation) -> Relation:
    source, scope = aliased(dice, rows)
    items, columns = named(dice, kept_comparable(dice, scope)[: dice.randint(1, 3)])
    return Relation(subquery(f"SELECT DISTINCT {items}", f"FROM {source}"), columns, rows.size)


def limit(dice: Dice, rows: Relation) -> Relation:
    source, scope = aliased(dice, rows)
    items, columns = named(dice, kept_comparable(dice, scope))
    count = dice.randint(1, 5)
    order = f"{total_order(dice, columns)} LIMIT {count}"
    first = Relation(subquery(f"SELECT {items}", f"FROM {source}", order), columns, count)
    source, scope = aliased(dice, first)
    return select(dice, scope, f"FROM {source}", size=count)


def union(dice: Dice, rows: Relation, other: Relation) -> Relation:
    (left, left_scope), (right, right_scope) = aliased(dice, rows), aliased(dice, other)
    operator = dice.choice(["UNION", "UNION ALL"])
    types = {column.type for column in right_scope} - {Type.ARRAY}
    shared = [column for column in left_scope if column.type in types]
    values = kept_comparable(dice, shared) if operator == "UNION" else kept(dice, shared)
    items, columns = named(dice, values)
    matching = listed([dice.pick(right_scope, value.type) for value in values])
    sql = subquery(f"SELECT {items} FROM {left}", operator, f"SELECT {matching} FROM {right}")
    return Relation(sql, columns, rows.size + other.size)


def filter_by_subquery(dice: Dice, rows: Relation, other: Relation) -> Relation:
    source, scope = aliased(dice, rows)
    test = subquery_condition(dice, scope, scope, other)
    if dice.chance(0.5):
        is_nested = dice.chance(0.25)
        more = (
            subquery_condition(dice, scope, scope, other) if is_nested else condition(dice, scope)
        )
        test += f" {dice.choice(['OR', 'OR', 'AND'])} {more}"
    return select(dice, kept(dice, scope), f"FROM {source}", f"WHERE {test}", size=rows.size)


def select_subquery(dice: Dice, rows: Relation, other: Relation) -> Relation:
    source, scope = aliased(dice, rows)
    if dice.chance(0.5):
        value = scalar_subquery(dice, scope, other)
    else:
        # Here an unknown IN is NULL to DuckDB and false to Spark, which CASE does not tell apart.
        test = subquery_condition(dice, scope, scope, other)
        value = Value(f"CASE WHEN {test} THEN 1 ELSE 0 END", Type.INT)
    return select(dice, [*kept(dice, scope), value], f"FROM {source}", size=rows.size)
