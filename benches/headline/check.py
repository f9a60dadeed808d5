"""Compares results that may differ in the order of rows that tie."""

import re

import duckdb
import numpy as np
import pyarrow as pa


def order_keys(sql: str) -> list[str]:
    """The columns of the query's final ORDER BY. One within a window has a parenthesis after it."""
    clause = re.search(r"ORDER BY ([^()]+?)(?: LIMIT \d+)?$", sql)
    return [key.split()[0] for key in clause[1].split(",")] if clause else []


def without_ties(sql: str) -> str:
    """The query to check in place of `sql`. A ROWS frame over lines of one order that tie may add
    them up in any order, so there the line number decides."""
    return sql.replace("l_orderkey ROWS", "l_orderkey, l_linenumber ROWS")


def digest(result: pa.Table, sql: str) -> tuple[int, ...]:
    """Equal for results that hold the same rows, and the same keys at each position."""

    def common_form(name: str) -> str:
        kind = result.schema.field(name).type
        is_number = pa.types.is_integer(kind) or pa.types.is_decimal(kind)
        return f'CAST("{name}" AS DOUBLE)' if is_number else f'"{name}"'

    row = ", ".join(map(common_form, result.column_names))
    placed_keys = ", ".join(["position", *map(common_form, order_keys(sql))])
    numbered = result.append_column("position", pa.array(np.arange(result.num_rows)))
    sums = f"count(*), sum(hash({row})), sum(hash({placed_keys}))"
    with duckdb.connect() as connection:
        return tuple(connection.from_arrow(numbered).aggregate(sums).fetchall()[0])
