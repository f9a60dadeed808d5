"""Random window calls whose values do not depend on the order of rows that tie."""

from .expressions import Expressions, Value
from .tables import Type


def window(of: Expressions) -> Value:
    random = of.random
    keys = ", ".join(value.sql for value in of.some(2))
    partition = f"PARTITION BY {keys} " if random.random() < 0.6 else ""
    call, order = random.choice([by_position, by_position, by_peers, by_range])(of)
    return Value(f"{call.sql} OVER ({partition}{order})", call.type)


def by_position(of: Expressions) -> tuple[Value, str]:
    random, value = of.random, of.value()
    order = f"ORDER BY {of.total_order(of.some(2))}"
    nulls = random.choice(["", " IGNORE NULLS"])
    kind = random.randrange(5)
    if kind == 0:
        return Value(
            random.choice(["row_number()", "row_number()", "ntile(3)"]), Type.INTEGER
        ), order
    if kind == 1:
        shift = (
            f"{random.choice(['lead', 'lag'])}({value.sql}, {random.choice([1, 1, 2, 5])}{nulls})"
        )
        return Value(shift, value.type), order
    order += frame(of, "ROWS", ["1", "2", "7"])
    if kind == 2:
        forms = ["first_value({}{})", "last_value({}{})", "nth_value({}, 2{})"]
        return Value(random.choice(forms).format(value.sql, nulls), value.type), order
    return of.aggregate(in_window=True), order


def by_peers(of: Expressions) -> tuple[Value, str]:
    random = of.random
    order = "ORDER BY " + ", ".join(f"{value.sql} {of.direction()}" for value in of.some(2))
    if random.random() < 0.4:
        return Value(random.choice(["rank()", "dense_rank()"]), Type.INTEGER), order
    return of.aggregate(in_window=True), random.choice(
        ["", order, order + frame(of, "GROUPS", ["1", "2"])]
    )


def by_range(of: Expressions) -> tuple[Value, str]:
    key = of.column(Type.INTEGER, Type.FLOAT, Type.TIMESTAMP)
    if not key:
        return by_peers(of)
    offsets = ["0", "1", "3"]
    if key.type is Type.TIMESTAMP:
        offsets = [f"INTERVAL '{length}'" for length in ["1 hour", "1 day", "1 month"]]
    order = f"ORDER BY {key.sql} {of.direction()}{frame(of, 'RANGE', offsets)}"
    return of.aggregate(in_window=True), order


def frame(of: Expressions, unit: str, offsets: list[str]) -> str:
    bounds = ["UNBOUNDED PRECEDING", *(f"{offset} PRECEDING" for offset in reversed(offsets))]
    bounds += ["CURRENT ROW", *(f"{offset} FOLLOWING" for offset in offsets), "UNBOUNDED FOLLOWING"]
    start = of.random.randrange(len(bounds) - 1)
    end = of.random.randrange(max(start, 1), len(bounds))
    return f" {unit} BETWEEN {bounds[start]} AND {bounds[end]}"
