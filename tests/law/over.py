"""Stages with OVER.

A function that tells tied rows apart gets an order by all the columns that the stage keeps. Only
equal rows then tie, and the answer is the same whichever of them comes first.
"""

from collections.abc import Sequence

from expressions import constant, kept, kept_comparable, order_by, plain_aggregate, total_order
from relations import Dice, Relation, Type, Value, aliased, comparable, listed, select


def partition_by(dice: Dice, scope: Sequence[Value]) -> str:
    keys = dice.sample(comparable(scope), 1) if dice.chance(0.6) else []
    if keys and dice.chance(0.2):
        keys = dice.some(comparable(scope), 2, 2)
    return f"PARTITION BY {listed(keys)} " if keys else ""


def frame(dice: Dice, unit: str, distances: Sequence[str]) -> str:
    """Any frame whose start is not after its end. `distances` are in rising order."""
    bounds = [f"{distance} PRECEDING" for distance in ["UNBOUNDED", *reversed(distances)]]
    bounds += ["CURRENT ROW", *(f"{distance} FOLLOWING" for distance in [*distances, "UNBOUNDED"])]
    start, end = sorted([dice.randrange(len(bounds) - 1), dice.randrange(1, len(bounds))])
    if bounds[end] == "CURRENT ROW" and dice.chance(0.5):
        return f"{unit} {bounds[start]}"
    return f"{unit} BETWEEN {bounds[start]} AND {bounds[end]}"


def rank(dice: Dice, scope: Sequence[Value]) -> Value:
    spec = partition_by(dice, scope) + order_by(dice, dice.some(comparable(scope), 1, 2))
    return Value(f"{dice.choice(['rank', 'dense_rank'])}() OVER ({spec})", Type.INT)


def over_peers(dice: Dice, scope: Sequence[Value]) -> Value:
    """A function that gives tied rows the same value."""
    if dice.chance(0.25):
        return rank(dice, scope)
    if dice.chance(0.15):
        spec = partition_by(dice, scope) + order_by(dice, dice.some(comparable(scope), 1, 2))
        return Value(f"{dice.choice(['percent_rank', 'cume_dist'])}() OVER ({spec})", Type.DOUBLE)
    call, spec = plain_aggregate(dice, scope), partition_by(dice, scope)
    if dice.chance(0.5):
        key = dice.pick(scope, Type.INT, Type.TIMESTAMP)
        times = ["INTERVAL 10 MINUTES", "INTERVAL 30 MINUTES"]
        distances = ["1", "2"] if key.type == Type.INT else times
        spec += f"{order_by(dice, [key])} {frame(dice, 'RANGE', distances)}"
        if dice.chance(0.2):
            call = Value(f"{dice.choice(['first_value', 'last_value'])}({key.sql})", key.type)
    elif dice.chance(0.7):
        spec += order_by(dice, dice.some(comparable(scope), 1, 2))
        spec += dice.choice(["", f" {frame(dice, 'RANGE', [])}"])
    return Value(f"{call.sql} OVER ({spec.strip()})", call.type)


def over_rows(dice: Dice, columns: Sequence[Value], spec: str) -> Value:
    """A function that tells tied rows apart."""
    column = dice.pick(columns)
    if dice.chance(0.15):
        number = dice.choice(["row_number()", f"ntile({dice.randint(1, 7)})"])
        return Value(f"{number} OVER ({spec})", Type.INT)
    if dice.chance(0.35):
        arguments = [column.sql, str(dice.randint(1, 3)), constant(dice, column.type)]
        shift = f"{dice.choice(['lag', 'lead'])}({', '.join(arguments[: dice.randint(1, 3)])})"
        return Value(f"{shift} OVER ({spec})", column.type)
    edge = Value(f"{dice.choice(['first_value', 'last_value'])}({column.sql})", column.type)
    call = edge if dice.chance(0.35) else plain_aggregate(dice, columns)
    if dice.chance(0.85):
        spec += f" {frame(dice, 'ROWS', ['1', '2'])}"
    return Value(f"{call.sql} OVER ({spec})", call.type)


def over(dice: Dice, rows: Relation) -> Relation:
    source, scope = aliased(dice, rows)
    if dice.chance(0.4):
        values = kept(dice, scope) + [over_peers(dice, scope) for _ in range(dice.randint(1, 2))]
    else:
        columns = kept_comparable(dice, scope)
        # Two such orders could each put another of two equal rows first.
        spec = partition_by(dice, columns) + total_order(dice, columns)
        values = columns + [over_rows(dice, columns, spec) for _ in range(dice.randint(1, 2))]
        values += [over_peers(dice, columns)] if dice.chance(0.2) else []
    return select(dice, values, f"FROM {source}", size=rows.size)


def top_n(dice: Dice, rows: Relation) -> Relation:
    source, scope = aliased(dice, rows)
    if dice.chance(0.5):
        values, place = kept(dice, scope), rank(dice, scope)
    else:
        values = kept_comparable(dice, scope)
        spec = partition_by(dice, values) + total_order(dice, values)
        place = Value(f"row_number() OVER ({spec})", Type.INT)
    bound = dice.choice(["= 1", "= 1", "<= 1", "<= 2", "<= 3", "< 3", "= 2"])
    shown = len(values) + dice.randint(0, 1)
    if dice.chance(0.5):
        clauses = [f"FROM {source}", f"QUALIFY {place.sql} {bound}"]
        return select(dice, [*values, place][:shown], *clauses, size=rows.size)
    source, scope = aliased(dice, select(dice, [*values, place], f"FROM {source}", size=rows.size))
    clauses = [f"FROM {source}", f"WHERE {scope[-1].sql} {bound}"]
    return select(dice, scope[:shown], *clauses, size=rows.size)
