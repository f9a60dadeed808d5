"""Compares results that may differ in the order of rows that tie, and in how floats round."""

import math
import re

import duckdb
import numpy as np
import pyarrow as pa

Digest = list[int | float]

ROUNDING = 1e-10


def order_keys(sql: str, columns: list[str]) -> list[str]:
    """The columns of the query's final ORDER BY. One within a window has a parenthesis after it."""
    clause = re.search(r"ORDER BY ([^()]+?)(?: LIMIT \d+)?$", sql, re.IGNORECASE)
    keys = [key.split()[0] for key in clause[1].split(",")] if clause else []
    return [columns[int(key) - 1] if key.isdigit() else key for key in keys]


def reference_for(sql: str) -> str:
    """The engine whose result is right. Stock interpolates a percentile to only six digits."""
    return "duckdb" if "percentile_cont" in sql else "stock"


def without_ties(sql: str) -> str:
    """The query to check in place of `sql`. A ROWS frame over lines of one order that tie may add
    them up in any order, so there the line number decides."""
    return sql.replace("l_orderkey ROWS", "l_orderkey, l_linenumber ROWS")


def digest(result: pa.Table, sql: str) -> Digest:
    """The same for results that hold the same rows, and the same keys at each position. A column
    of floats is summed, each value weighted by a hash of the rest of its row."""

    def common_form(name: str) -> str:
        kind = result.schema.field(name).type
        if pa.types.is_timestamp(kind):
            return f'epoch_us("{name}")'
        is_number = pa.types.is_integer(kind) or pa.types.is_decimal(kind)
        return f'CAST("{name}" AS DOUBLE)' if is_number else f'"{name}"'

    floats = [field.name for field in result.schema if pa.types.is_floating(field.type)]
    exact = [common_form(name) for name in result.column_names if name not in floats]
    row = f"hash({', '.join(['0', *exact])})"
    placed_keys = ", ".join(["position", *map(common_form, order_keys(sql, result.column_names))])
    sums = ["count(*)", f"sum({row})", f"sum(hash({placed_keys}))"]
    sums += [f'coalesce(fsum("{name}" * (1 + {row} % 1000)), 0)' for name in floats]
    numbered = result.append_column("position", pa.array(np.arange(result.num_rows)))
    with duckdb.connect() as connection:
        return list(connection.from_arrow(numbered).aggregate(", ".join(sums)).fetchall()[0])


def agree(found: Digest, expected: Digest) -> bool:
    return len(found) == len(expected) and all(
        math.isclose(a, b, rel_tol=ROUNDING) if isinstance(a, float) else a == b
        for a, b in zip(found, expected, strict=True)
    )
