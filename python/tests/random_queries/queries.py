"""Random nested queries, each of which has one right multiset of rows."""

from dataclasses import dataclass
from itertools import count
from random import Random

from .expressions import COMPARISONS, Expressions, Value
from .tables import COLUMNS, ROWS, Type
from .windows import window

MOST_PAIRS = 20_000
"""A join or a correlated subquery is left out if its sides could make more pairs of rows."""


@dataclass(frozen=True)
class Query:
    sql: str
    columns: list[Value]
    most_rows: int
    order: tuple[int, ...] = ()
    """The positions of the columns that the rows are sorted by."""


class Generator:
    def __init__(self, random: Random) -> None:
        self.random, self.numbers = random, count()
        self.parts: list[Query] = []
        """Every query made so far, each after those within it."""

    def ordered(self, depth: int) -> Query:
        """A query that is most often sorted by some of its columns."""
        random, query = self.random, self.query(depth)
        if random.random() < 0.2:
            return query
        positions = range(len(query.columns))
        order = random.sample(positions, random.randint(1, min(3, len(positions))))
        keys = ", ".join(self.over(query).keys([query.columns[it] for it in order]))
        sql = f"SELECT * FROM {self.relation(query)} ORDER BY {keys}"
        self.parts.append(Query(sql, query.columns, query.most_rows, tuple(order)))
        return self.parts[-1]

    def query(self, depth: int) -> Query:
        layers = [self.filter, self.subquery, self.limit, self.group, self.window, self.join] * 2
        layers += [self.project, self.distinct, self.set_operation]
        made = self.random.choice(layers)(self.query(depth - 1), depth) if depth else self.scan()
        self.parts.append(made)
        return made

    def beside(self, query: Query, depth: int) -> Query:
        """A second input, which is small enough to be paired with `query`."""
        other = self.query(self.random.randrange(depth))
        return other if other.most_rows * query.most_rows <= MOST_PAIRS else self.scan("tiny")

    def over(self, *queries: Query) -> Expressions:
        return Expressions(self.random, [column for it in queries for column in it.columns])

    def relation(self, query: Query) -> str:
        return f"({query.sql}) AS r{next(self.numbers)}"

    def select(self, values: list[Value], rest: str, most_rows: int, how: str = "") -> Query:
        columns = [Value(f"c{next(self.numbers)}_", value.type) for value in values]
        outputs = ", ".join(f"{it.sql} AS {to.sql}" for it, to in zip(values, columns, strict=True))
        return Query(f"SELECT {how}{outputs} FROM {rest}", columns, most_rows)

    def kept(self, *queries: Query) -> list[Value]:
        columns = self.over(*queries).columns
        return self.random.sample(columns, self.random.randint(1, min(4, len(columns))))

    def scan(self, table: str | None = None) -> Query:
        table = table or self.random.choice(list(ROWS))
        names = self.random.sample(list(COLUMNS), self.random.randint(2, 5))
        return self.select([Value(name, COLUMNS[name]) for name in names], table, ROWS[table])

    def project(self, query: Query, _depth: int) -> Query:
        values = self.kept(query) + [self.over(query).value(2) for _ in range(2)]
        return self.select(values, self.relation(query), query.most_rows)

    def filter(self, query: Query, _depth: int) -> Query:
        rest = f"{self.relation(query)} WHERE {self.over(query).predicate()}"
        return self.select(self.kept(query), rest, query.most_rows)

    def subquery(self, query: Query, depth: int) -> Query:
        random, other = self.random, self.beside(query, depth)
        outer, inner = self.over(query), self.over(other)
        source = self.relation(other)
        if random.random() < 0.6:
            source += f" WHERE {self.match(query, other)}"
        item = inner.aggregate() if (is_scalar := random.random() < 0.3) else inner.value()
        rows, negation = f"(SELECT {item.sql} FROM {source})", random.choice(["", "NOT "])
        if is_scalar and random.random() < 0.5:
            values = [*self.kept(query), Value(rows, item.type)]
            return self.select(values, self.relation(query), query.most_rows)
        tests = [f"{negation}EXISTS {rows}"]
        if subject := outer.column(item.type):
            quantifier = "" if is_scalar else random.choice(["ANY ", "ALL "])
            tests += [f"{subject.sql} {negation}IN {rows}"] * 2
            tests.append(f"{subject.sql} {random.choice(COMPARISONS)} {quantifier}{rows}")
        test = f"({random.choice(tests)})"
        if random.random() < 0.4:
            test = outer.combine(test, outer.predicate(0))
        return self.select(
            self.kept(query), f"{self.relation(query)} WHERE {test}", query.most_rows
        )

    def match(self, left: Query, right: Query) -> str:
        """A condition on both queries, which most often is an equality."""
        random, both = self.random, self.over(left, right)
        pairs = [(a, b) for a in left.columns for b in right.columns if a.type is b.type]
        if not pairs:
            return both.predicate(1)
        a, b = random.choice(pairs)
        condition = f"({a.sql} {random.choice(['='] * 6 + ['<', 'IS NOT DISTINCT FROM'])} {b.sql})"
        return f"{condition} AND {both.predicate(1)}" if random.random() < 0.3 else condition

    def join(self, query: Query, depth: int) -> Query:
        other = self.beside(query, depth)
        kind = self.random.choice(["INNER", "INNER", "LEFT", "RIGHT", "FULL"])
        rest = f"{self.relation(query)} {kind} JOIN {self.relation(other)}"
        most_rows = (query.most_rows + 1) * (other.most_rows + 1)
        values = self.kept(query)[:2] + self.kept(other)[:2]
        return self.select(values, f"{rest} ON {self.match(query, other)}", most_rows)

    def limit(self, query: Query, _depth: int) -> Query:
        random, over = self.random, self.over(query)
        fetch, skip = random.choice([1, 3, 8, 30]), random.choice([1, 2, 11])
        cut = random.choice([f"LIMIT {fetch}", f"LIMIT {fetch} OFFSET {skip}", f"OFFSET {skip}"])
        rest = f"{self.relation(query)} ORDER BY {over.total_order(over.some(2))} {cut}"
        return self.select(self.kept(query), rest, fetch if "LIMIT" in cut else query.most_rows)

    def group(self, query: Query, _depth: int) -> Query:
        random, over = self.random, self.over(query)
        aggregates = [over.aggregate() for _ in range(random.randint(1, 3))]
        if random.random() < 0.2:
            return self.select(aggregates, self.relation(query), 1)
        keys = self.kept(query)[: random.randint(1, 3)]
        listed = ", ".join(key.sql for key in keys)
        grouping = random.choice([listed] * 5 + [f"ROLLUP ({listed})", f"CUBE ({listed})"])
        rest = f"{self.relation(query)} GROUP BY {grouping}"
        if random.random() < 0.2:
            rest += f" HAVING {Expressions(random, keys + aggregates).predicate(0)}"
        sets = 1 if grouping == listed else 2 ** len(keys)
        return self.select(keys + aggregates, rest, query.most_rows * sets)

    def distinct(self, query: Query, _depth: int) -> Query:
        over, rest = self.over(query), self.relation(query)
        if self.random.random() < 0.6:
            return self.select(self.kept(query), rest, query.most_rows, "DISTINCT ")
        key = over.column(*(it for it in Type if it is not Type.FLOAT))
        if not key:
            return query
        rest += f" ORDER BY {over.total_order([key])}"
        return self.select(self.kept(query), rest, query.most_rows, f"DISTINCT ON ({key.sql}) ")

    def window(self, query: Query, _depth: int) -> Query:
        call, rest = window(self.over(query)), self.relation(query)
        if call.type is Type.INTEGER and self.random.random() < 0.25:
            rest += f" QUALIFY {call.sql} <= {self.random.choice([1, 3])}"
        return self.select([*self.kept(query), call], rest, query.most_rows)

    def set_operation(self, query: Query, depth: int) -> Query:
        other = self.query(self.random.randrange(depth))
        pairs = [(it, self.over(other).column(it.type)) for it in self.kept(query)]
        pairs = [(left, right) for left, right in pairs if right]
        if self.random.random() < 0.3 or not pairs:
            pairs.append((Value("0", Type.INTEGER), Value(self.random.choice("01"), Type.INTEGER)))
        left, right = (
            self.select(list(values), self.relation(side), side.most_rows)
            for values, side in zip(zip(*pairs, strict=True), [query, other], strict=True)
        )
        operator = self.random.choice(["UNION", "UNION", "INTERSECT", "EXCEPT"])
        sql = f"({left.sql}) {operator}{self.random.choice(['', ' ALL'])} ({right.sql})"
        return Query(sql, left.columns, left.most_rows + right.most_rows)
