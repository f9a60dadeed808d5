"""Compares results that may differ in the order of rows that tie, and in how floats round."""

import math
import re

import duckdb
import numpy as np
import pyarrow as pa

Digest = list[int | float]

ROUNDING = 1e-10


def final_order(sql: str) -> list[str]:
    """The keys of the outermost ORDER BY, in lower case, with `?` for what is in parentheses."""
    outermost, replaced = sql.lower(), 1
    while replaced:
        outermost, replaced = re.subn(r"\([^()]*\)", "?", outermost)
    clause = re.search(r"order by (.+?)(?: limit \d+)?$", outermost)
    return [key.strip() for key in clause[1].split(",")] if clause else []


def key_columns(sql: str, columns: list[str]) -> list[int]:
    """The indices of the result's columns that the outermost ORDER BY names or numbers."""
    names = [column.lower() for column in columns]
    keys = [re.sub(r"( asc| desc)?( nulls \w+)?$", "", key) for key in final_order(sql)]
    return [
        int(key) - 1 if key.isdigit() else names.index(key)
        for key in keys
        if key.isdigit() or names.count(key) == 1
    ]


def reference_for(sql: str) -> str:
    """The engine whose result is right. Stock interpolates a percentile to only six digits."""
    return "duckdb" if "percentile_cont" in sql else "stock"


def without_ties(sql: str) -> str:
    """The query to check in place of `sql`. A ROWS frame over lines of one order that tie may add
    them up in any order, so there the line number decides."""
    return sql.replace("l_orderkey ROWS", "l_orderkey, l_linenumber ROWS")


def with_total_order(sql: str, columns: int, direction: str = "ASC") -> str:
    """Adds all of the result's columns to the outermost ORDER BY, so that only equal rows tie."""
    query, limit = re.split(r"(?= LIMIT \d+$)|$", sql, maxsplit=1, flags=re.IGNORECASE)
    keys = ", ".join(f"{number} {direction}" for number in range(1, columns + 1))
    return f"{query}{',' if final_order(sql) else ' ORDER BY'} {keys}{limit}"


def may_cut_a_tie(sql: str, result: pa.Table) -> bool:
    """Whether the result fills the query's LIMIT, which may then have chosen among tied rows."""
    return sql.upper().endswith(f" LIMIT {result.num_rows}")


def digest(result: pa.Table, sql: str) -> Digest:
    """The same for results that hold the same rows, and the same keys at each position. A column
    of floats is summed, each value weighted by a hash of the rest of its row."""
    if not result.num_rows:
        return [0]
    keys = [f"c{index}" for index in key_columns(sql, result.column_names)]
    # The query's own names may repeat.
    result = result.rename_columns([f"c{index}" for index in range(result.num_columns)])

    def common_form(name: str) -> str:
        kind = result.schema.field(name).type
        if pa.types.is_timestamp(kind):
            return f'epoch_us("{name}")'
        is_number = pa.types.is_integer(kind) or pa.types.is_decimal(kind)
        return f'CAST("{name}" AS DOUBLE)' if is_number else f'"{name}"'

    floats = [field.name for field in result.schema if pa.types.is_floating(field.type)]
    exact = [common_form(name) for name in result.column_names if name not in floats]
    row = f"hash({', '.join(['0', *exact])})"
    placed_keys = ", ".join(["position", *(common_form(key) for key in keys if key not in floats)])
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
