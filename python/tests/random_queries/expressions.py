"""Random scalar expressions that mean the same in DataFusion's dialect and in DuckDB's."""

from dataclasses import dataclass
from random import Random

from .tables import WORDS, Type

COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]
NUMBERS = [Type.INTEGER, Type.DECIMAL, Type.FLOAT]


@dataclass(frozen=True)
class Value:
    sql: str
    type: Type


class Expressions:
    def __init__(self, random: Random, columns: list[Value]) -> None:
        self.random, self.columns = random, columns

    def column(self, *types: Type) -> Value | None:
        fitting = [column for column in self.columns if not types or column.type in types]
        return self.random.choice(fitting) if fitting else None

    def literal(self, of: Value) -> str:
        random = self.random
        if of.type is Type.TIMESTAMP:
            return self.column(Type.TIMESTAMP).sql  # The dialects read such literals differently.
        texts = {
            Type.INTEGER: [0, 1, 1, 2, 3, 5, 12, -4],
            Type.TEXT: WORDS,
            Type.DECIMAL: [0, 0.25, -1, 1.5],
            Type.BOOLEAN: ["true", "false"],
            Type.FLOAT: [0, 0, 1, 4.5, 100, "NaN"],
        }
        text = "NULL" if random.random() < 0.05 else f"'{random.choice(texts[of.type])}'"
        return f"CAST({text} AS {of.type.value})"

    def like(self, value: Value) -> str:
        """A column or a literal of the type of `value`."""
        column = self.random.random() < 0.35 and self.column(value.type)
        return column.sql if column else self.literal(value)

    def value(self, depth: int = 1) -> Value:
        random, column = self.random, self.column()
        if depth == 0 or random.random() < 0.55:
            return column
        if random.random() < 0.15:
            return Value(self.predicate(depth - 1), Type.BOOLEAN)
        sql, other = column.sql, self.like(column)
        forms = [
            other,
            f"coalesce({sql}, {other})",
            f"nullif({sql}, {other})",
            f"CASE WHEN {self.predicate(0)} THEN {sql} ELSE {other} END",
            f"CASE {sql} WHEN {other} THEN {self.like(column)} END",
        ]
        forms += {
            Type.INTEGER: [f"(-{sql})", f"({sql} + {other})", f"({sql} % 3)", f"({sql} * 0)"],
            Type.TEXT: [f"left({sql}, 1)", f"({sql} || {other})"],
            Type.DECIMAL: [f"(-{sql})", f"abs({sql})"],
            Type.BOOLEAN: [f"(NOT {sql})"],
            Type.TIMESTAMP: [f"date_trunc('{unit}', {sql})" for unit in ["day", "month"]],
            Type.FLOAT: [f"({sql} + {other})", f"floor({sql})", f"abs({sql})"],
        }[column.type]
        return Value(random.choice(forms), column.type)

    def predicate(self, depth: int = 2) -> str:
        random = self.random
        if depth > 0 and random.random() < 0.4:
            left, right = self.predicate(depth - 1), self.predicate(depth - 1)
            return self.combine(left, right)
        value = self.value(min(depth, 1))
        sql, negation = value.sql, random.choice(["", "NOT "])
        items = ", ".join(self.literal(value) for _ in range(random.choice([1, 2, 5])))
        forms = [f"{sql} {random.choice(COMPARISONS)} {self.like(value)}"] * 4 + [
            f"{sql} IS {negation}NULL",
            f"{sql} {negation}IN ({items})",
            f"{sql} IS {negation}DISTINCT FROM {self.like(value)}",
            f"{sql} {negation}BETWEEN {self.like(value)} AND {self.like(value)}",
        ]
        if value.type is Type.INTEGER:
            forms.append(f"TRY_CAST({sql} * 20 AS TINYINT) > 10")
        return f"({random.choice(forms)})"

    def combine(self, left: str, right: str) -> str:
        forms = [f"{left} AND {right}", f"{left} OR {right}", f"NOT ({left} OR {right})"]
        return f"({self.random.choice([*forms, f'({left} AND {right}) IS NOT TRUE'])})"

    def direction(self) -> str:
        random = self.random
        return f"{random.choice(['ASC', 'DESC'])} NULLS {random.choice(['FIRST', 'LAST'])}"

    def keys(self, values: list[Value]) -> list[str]:
        """Adding 0 makes -0 tie with +0, as it does in DuckDB's sorts."""
        sqls = (f"{it.sql} + 0" if it.type is Type.FLOAT else it.sql for it in values)
        return [f"{sql} {self.direction()}" for sql in dict.fromkeys(sqls)]

    def total_order(self, first: list[Value]) -> str:
        """Keys that begin with `first`, and under which only equal rows tie."""
        return ", ".join(self.keys(first + self.random.sample(self.columns, len(self.columns))))

    def some(self, most: int) -> list[Value]:
        """From one to `most` different values, each of which reads a column."""
        values = [self.value() for _ in range(self.random.randint(1, most))]
        varying = [it for it in values if any(column.sql in it.sql for column in self.columns)]
        return list(dict.fromkeys(varying)) or [self.column()]

    def aggregate(self, in_window: bool = False) -> Value:
        random, value = self.random, self.value()
        sql = value.sql
        calls = [Value("count(*)", Type.INTEGER), Value(f"count({sql})", Type.INTEGER)]
        calls += [Value(f"{name}({sql})", value.type) for name in ["min", "max"]]
        if value.type in NUMBERS:
            calls += [Value(f"sum({sql})", value.type)] * 3
        if value.type is Type.INTEGER:
            calls += [Value(f"bit_{name}({sql})", value.type) for name in ["or", "xor", "and"]]
        if value.type is Type.BOOLEAN:
            calls += [Value(f"bool_{name}({sql})", value.type) for name in ["or", "and"]]
        if not in_window:
            calls.append(Value(f"count(DISTINCT {sql})", Type.INTEGER))
        if not in_window and value.type is Type.INTEGER:
            calls += [Value(f"median(CAST({sql} AS DOUBLE))", Type.FLOAT)] * 3
            calls.append(Value(f"sum(DISTINCT {sql})", value.type))
        if not in_window and value.type is Type.TEXT:
            calls += [Value(f"string_agg({sql}, ',' ORDER BY {sql} DESC)", value.type)] * 2
        call = random.choice(calls)
        if random.random() < 0.15:
            return Value(f"{call.sql} FILTER (WHERE {self.predicate(1)})", call.type)
        return call
