"""Random expressions over the columns in scope. None of them can fail."""

from collections.abc import Sequence

from relations import DOMAINS, Dice, Type, Value, comparable, either, literal

# The lenient ones come more often, so that four filters in a row leave some rows.
COMPARISONS = ["=", "<", ">", "<=", "<=", ">=", ">=", "<>", "<>", "<>"]


def constant(dice: Dice, of: Type) -> str:
    return literal(dice.choice(DOMAINS[of]), of)


def kept(dice: Dice, scope: Sequence[Value]) -> list[Value]:
    """A few columns for the next stage, an INT first. Those that came last are the likeliest."""
    columns = [dice.pick(scope, Type.INT), *dice.some(scope, 1, 3), *dice.some(scope[-2:], 1, 2)]
    return list(dict.fromkeys(columns))


def pair(dice: Dice, left: Sequence[Value], right: Sequence[Value]) -> tuple[Value, Value]:
    """A column of each side, which can be compared with each other."""
    types = {column.type for column in right}
    first = dice.pick([column for column in left if column.type in types])
    return first, dice.pick(right, first.type)


def comparison(dice: Dice, left: Sequence[Value], right: Sequence[Value]) -> str:
    first, second = pair(dice, left, right)
    return f"{first.sql} {dice.choice(COMPARISONS)} {second.sql}"


def equality(dice: Dice, left: Sequence[Value], right: Sequence[Value]) -> str:
    first, second = pair(dice, left, right)
    return f"{first.sql} = {second.sql}"


def condition(dice: Dice, scope: Sequence[Value]) -> str:
    column = dice.pick(scope)
    others = [other for other in scope if other.type == column.type and other != column]
    operand = dice.choice([constant(dice, column.type), *(other.sql for other in others[:1])])
    compared = f"{column.sql} {dice.choice(COMPARISONS)} {operand}"
    if dice.chance(0.3):
        return f"({compared} OR {condition(dice, scope)})"
    constants = ", ".join(constant(dice, column.type) for _ in range(3))
    return dice.choice(
        [
            compared,
            compared,
            f"({compared} OR {column.sql} IS NULL)",
            f"{column.sql} IS NOT NULL",
            f"({column.sql} IS DISTINCT FROM {operand})",
            f"{column.sql} IN ({constants})",
        ]
    )


def scalar(dice: Dice, scope: Sequence[Value]) -> Value:
    column = dice.pick(scope)
    first, second = column.sql, dice.pick(scope, column.type).sql
    forms = [
        f"coalesce({first}, {constant(dice, column.type)})",
        f"nullif({first}, {constant(dice, column.type)})",
        f"CASE WHEN {condition(dice, scope)} THEN {first} ELSE {second} END",
    ]
    if column.type == Type.INT:
        forms += [f"({first} + {second})", f"({first} - 1)", f"({first} % 2)", f"abs({first})"]
    if column.type == Type.STRING:
        forms += [f"({first} || {second})"]
    return Value(dice.choice(forms), column.type)


def plain_aggregate(dice: Dice, scope: Sequence[Value]) -> Value:
    """An aggregate that OVER takes too."""
    number = dice.pick(scope, Type.INT, Type.DECIMAL, Type.DOUBLE)
    ordered = dice.choice([column for column in scope if column.type != Type.ARRAY])
    return dice.choice(
        [
            Value("count(*)", Type.INT),
            Value(f"count({ordered.sql})", Type.INT),
            Value(f"sum({number.sql})", number.type),
            Value(f"avg({dice.pick(scope, Type.INT, Type.DOUBLE).sql})", Type.DOUBLE),
            Value(f"min({ordered.sql})", ordered.type),
            Value(f"max({ordered.sql})", ordered.type),
        ]
    )


def whole_aggregate(dice: Dice, scope: Sequence[Value]) -> Value:
    """An aggregate that is an INT."""
    number = dice.pick(scope, Type.INT).sql
    calls = ["count(*)", f"count(DISTINCT {dice.pick(scope).sql})", f"sum(DISTINCT {number})"]
    calls += [f"{function}({number})" for function in ["count", "sum", "min", "max", "bit_xor"]]
    return filtered(dice, scope, Value(dice.choice(calls), Type.INT))


def aggregate(dice: Dice, scope: Sequence[Value]) -> Value:
    if dice.chance(0.2):
        return collected(dice, dice.pick(scope, Type.INT, Type.STRING))
    if dice.chance(0.15):
        return Value(f"median({dice.pick(scope, Type.INT, Type.DOUBLE).sql})", Type.DOUBLE)
    return filtered(dice, scope, plain_aggregate(dice, scope))


def filtered(dice: Dice, scope: Sequence[Value], call: Value) -> Value:
    if dice.chance(0.2):
        return Value(f"{call.sql} FILTER (WHERE {condition(dice, scope)})", call.type)
    return call


def collected(dice: Dice, column: Value) -> Value:
    function, distinct = dice.choice([("collect_list", ""), ("collect_set", "DISTINCT ")])
    items = f"list({distinct}{column.sql}) FILTER (WHERE {column.sql} IS NOT NULL)"
    sql = either(f"sort_array({function}({column.sql}))", f"coalesce(list_sort({items}), [])")
    return Value(sql, Type.ARRAY)


def order_by(dice: Dice, columns: Sequence[Value]) -> str:
    def sort_key(column: Value) -> str:
        return f"{column.sql} {dice.choice(['ASC', 'DESC'])} NULLS {dice.choice(['FIRST', 'LAST'])}"

    return "ORDER BY " + ", ".join(map(sort_key, columns))


def kept_comparable(dice: Dice, scope: Sequence[Value]) -> list[Value]:
    return kept(dice, comparable(scope))


def total_order(dice: Dice, columns: Sequence[Value]) -> str:
    """An order in which only rows that are equal in all of `columns` tie."""
    return order_by(dice, dice.sample(columns, len(columns)))
