"""Composes stages into a query."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from expressions import constant
from groups import group, grouping_sets, having_subquery, tumbling_window
from joins import cross_join, join_on, join_using
from over import over, top_n
from relations import Dice, Relation, Type, Value
from selections import distinct, filter_by_subquery, limit, projection, select_subquery, union

# Each stage, with its weight.
OF_ONE_INPUT: dict[Callable[[Dice, Relation], Relation], int] = {
    projection: 2,
    group: 6,
    grouping_sets: 1,
    tumbling_window: 2,
    distinct: 1,
    limit: 1,
    over: 4,
    top_n: 2,
}
OF_TWO_INPUTS: dict[Callable[[Dice, Relation, Relation], Relation], int] = {
    union: 2,
    join_on: 6,
    join_using: 1,
    cross_join: 1,
    filter_by_subquery: 3,
    select_subquery: 2,
    having_subquery: 1,
}


def compose(dice: Dice, streams: Sequence[Relation], table: Relation, depth: int) -> Relation:
    """A query whose longest way from a source passes `depth` stages."""
    if depth == 0:
        return dice.choice(streams)
    rows = compose(dice, streams, table, depth - 1)
    if dice.chance(0.55):
        return dice.weighted(OF_ONE_INPUT)(dice, rows)
    stage = dice.weighted(OF_TWO_INPUTS)
    if stage not in (union, cross_join) and dice.chance(0.25):
        return stage(dice, rows, static(dice, table))
    other_depth = min(depth - 1, dice.choice([0, 0, 1, 1, 2]))
    return stage(dice, rows, compose(dice, streams, table, other_depth))


def static(dice: Dice, table: Relation) -> Relation:
    rows = table if dice.chance(0.6) else values(dice)
    if dice.chance(0.4):
        rows = dice.choice([projection, group, group, distinct])(dice, rows)
    return replace(rows, is_static=True)


def values(dice: Dice) -> Relation:
    columns = [Value(dice.name("c"), of) for of in [Type.INT, Type.INT, Type.STRING]]

    def row(nulls: float) -> str:
        cells = ("NULL" if dice.chance(nulls) else constant(dice, it.type) for it in columns)
        return f"({', '.join(cells)})"

    # The first row gives each column its type.
    rows = [row(nulls=0), *(row(nulls=0.15) for _ in range(dice.randint(0, 3)))]
    return Relation(f"(VALUES {', '.join(rows)})", columns, len(rows))
