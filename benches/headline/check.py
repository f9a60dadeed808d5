"""Compares results that may differ in the order of rows that tie, and in how floats round."""

import functools
import math
import re
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROUNDING = 1e-10


class Digest(NamedTuple):
    """Two digests agree if the results have the same rows, and the same keys at each position."""

    rows: int
    exact: str
    """A hash of all the columns that are not floats."""
    floats: dict[str, float]
    """The sum of each column of floats, each value weighted by a hash of the rest of its row."""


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


def without_ties(sql: str) -> str:
    """The query to check in place of `sql`. A ROWS frame over lines of one order that tie may add
    them up in any order, so there the line number decides."""
    return sql.replace("l_orderkey ROWS", "l_orderkey, l_linenumber ROWS")


def with_total_order(sql: str, columns: int, direction: str = "ASC") -> str:
    """Adds all of the result's columns to the outermost ORDER BY, so that only equal rows tie."""
    query, limit = re.split(r"(?= LIMIT \d+$)|$", sql, maxsplit=1, flags=re.IGNORECASE)
    keys = ", ".join(f"{number} {direction}" for number in range(1, columns + 1))
    return f"{query}{',' if final_order(sql) else ' ORDER BY'} {keys}{limit}"


def may_cut_a_tie(sql: str, rows: int) -> bool:
    """Whether so many rows fill the query's LIMIT, which may then have chosen among tied ones."""
    return sql.upper().endswith(f" LIMIT {rows}")


@functools.cache
def database() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"enable_external_file_cache": False})
    connection.execute("SET enable_progress_bar = false")
    return connection


def digest(result: pa.Table, sql: str) -> Digest:
    keys = key_columns(sql, result.column_names)
    numbered = result.rename_columns([f"c{index}" for index in range(result.num_columns)])
    if keys:
        numbered = numbered.append_column("position", pa.array(np.arange(result.num_rows)))
    with database().cursor() as cursor:
        return summarize(cursor.from_arrow(numbered), result.schema, keys)


def digest_files(files: list[Path], sql: str) -> Digest:
    """The rows of these Parquet files, in this order, are the result."""
    schema, scans, offset = pq.read_schema(files[0]), [], 0
    columns = ", ".join(f'"{name}" AS c{index}' for index, name in enumerate(schema.names))
    for file in files:
        source = f"read_parquet({quoted(file)}, file_row_number = true)"
        scans.append(f"SELECT {columns}, file_row_number + {offset} AS position FROM {source}")
        offset += pq.read_metadata(file).num_rows
    with database().cursor() as cursor:
        rows = cursor.sql(" UNION ALL ".join(scans))
        return summarize(rows, schema, key_columns(sql, schema.names))


def quoted(path: Path | str) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def summarize(rows: duckdb.DuckDBPyRelation, schema: pa.Schema, keys: list[int]) -> Digest:
    """The columns of `rows` are c0, c1 and so on, and `position` if there are keys."""

    def common_form(index: int) -> str:
        kind = schema.field(index).type
        if pa.types.is_timestamp(kind):
            return f"epoch_us(c{index})"
        is_number = pa.types.is_integer(kind) or pa.types.is_decimal(kind)
        return f"CAST(c{index} AS DOUBLE)" if is_number else f"c{index}"

    def hashed(first: str, indices: list[int]) -> str:
        return f"hash({', '.join([first, *(common_form(i) for i in indices if i not in floats)])})"

    floats = [index for index, kind in enumerate(schema.types) if pa.types.is_floating(kind)]
    row = hashed("0", list(range(len(schema))))
    sums = ["count(*)", f"sum({row})", f"sum({hashed('position', keys)})" if keys else "0"]
    sums += [f"coalesce(fsum(c{index}::DOUBLE * (1 + {row} % 1000)), 0)" for index in floats]
    count, content, order, *totals = rows.aggregate(", ".join(sums)).fetchall()[0]
    if not count:
        return Digest(0, "", {})
    rounded = {str(index): float(f"{x:.12e}") for index, x in zip(floats, totals, strict=True)}
    return Digest(count, f"{(content + order) % 2**64:x}", rounded)


def are_comparable(found: Digest, expected: Digest) -> bool:
    """DuckDB divides decimals as floats, so a column may be exact in only one of two results."""
    return found.rows != expected.rows or found.floats.keys() == expected.floats.keys()


def agree(found: Digest, expected: Digest) -> bool:
    def is_close(a: float, b: float) -> bool:
        return math.isclose(a, b, rel_tol=ROUNDING) or (math.isnan(a) and math.isnan(b))

    return (
        (found.rows, found.exact) == (expected.rows, expected.exact)
        and found.floats.keys() == expected.floats.keys()
        and all(map(is_close, found.floats.values(), expected.floats.values()))
    )
