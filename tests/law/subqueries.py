"""Scalar, IN and EXISTS subqueries. Each may be correlated with the columns in `outer`."""

from collections.abc import Sequence

from expressions import (
    COMPARISONS,
    comparison,
    condition,
    equality,
    order_by,
    pair,
    whole_aggregate,
)
from relations import Dice, Relation, Type, Value, aliased, subquery


def where(conditions: Sequence[str]) -> str:
    return "WHERE " + " AND ".join(conditions) if conditions else ""


def scalar_subquery(dice: Dice, outer: Sequence[Value], inner: Relation) -> Value:
    source, scope = aliased(dice, inner)
    conditions = [condition(dice, scope)] if dice.chance(0.3) else []
    if dice.chance(0.15):
        column = dice.pick(scope, Type.INT)
        clauses = [f"FROM {source}", where(conditions), f"{order_by(dice, [column])} LIMIT 1"]
        return Value(subquery(f"SELECT {column.sql}", *clauses), Type.INT)
    if outer:
        conditions += [equality(dice, scope, outer) for _ in range(dice.choice([0, 0, 1, 1, 1, 2]))]
    call = whole_aggregate(dice, scope)
    return Value(subquery(f"SELECT {call.sql}", f"FROM {source}", where(conditions)), Type.INT)


def subquery_condition(
    dice: Dice, operands: Sequence[Value], outer: Sequence[Value], inner: Relation
) -> str:
    """A condition that compares one of `operands` with a subquery, or asks if it has rows."""
    if dice.chance(0.3):
        operand, value = dice.pick(operands, Type.INT), scalar_subquery(dice, outer, inner)
        return f"{operand.sql} {dice.choice(COMPARISONS)} {value.sql}"
    source, scope = aliased(dice, inner)
    is_exists = dice.chance(0.5)
    negation = dice.choice(["", "NOT "])
    conditions = [condition(dice, scope)] if dice.chance(0.4) else []
    if outer and dice.chance(0.85 if is_exists else 0.4):
        forms = dice.choice([[equality], [equality], [comparison], [equality, comparison]])
        conditions += [form(dice, scope, outer) for form in forms]
    if is_exists:
        return f"{negation}EXISTS {subquery('SELECT 1', f'FROM {source}', where(conditions))}"
    operand, column = pair(dice, operands, scope)
    # One NULL among the values leaves NOT IN no row.
    if negation and dice.chance(0.6):
        conditions.append(f"{column.sql} IS NOT NULL")
    values = subquery(f"SELECT {column.sql}", f"FROM {source}", where(conditions))
    return f"{operand.sql} {negation}IN {values}"
