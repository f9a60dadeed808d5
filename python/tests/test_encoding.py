"""Parquet that the GPU encodes, as pyarrow, DuckDB and Polars read it."""

import re
import subprocess
import sysconfig
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import sortie

Values = Callable[[np.random.Generator, int], pa.Array]


def integers(kind: str, as_type: pa.DataType | None = None) -> Values:
    def values(random: np.random.Generator, count: int) -> pa.Array:
        limits = np.iinfo(kind)
        low, high = (-50_000, 50_000) if as_type else (limits.min, limits.max)
        array = pa.array(random.integers(low, high, count, dtype=kind, endpoint=True))
        return array.cast(as_type) if as_type else array

    return values


def floats(kind: str) -> Values:
    def values(random: np.random.Generator, count: int) -> pa.Array:
        odd = random.choice([np.nan, np.inf, -np.inf, -0.0, 0.0], count)
        return pa.array(np.where(random.random(count) < 0.02, odd, random.normal(size=count)), kind)

    return values


def decimals(precision: int) -> Values:
    def values(random: np.random.Generator, count: int) -> pa.Array:
        digits = random.integers(0, 10, (count, precision))
        signs = random.integers(0, 2, count).tolist()
        numbers = [
            Decimal((sign, row, -2)) for sign, row in zip(signs, digits.tolist(), strict=True)
        ]
        return pa.array(numbers, pa.decimal128(precision, 2))

    return values


def strings(random: np.random.Generator, count: int) -> pa.Array:
    starts = random.choice(["", "é", "\U0010ffff", "a shared beginning " * 5], count)
    return pa.array([f"{start}{random.integers(999) or ''}" for start in starts])


def binaries(random: np.random.Generator, count: int) -> pa.Array:
    return pa.array([random.bytes(random.choice([0, 3, 20, 90])) for _ in range(count)])


INTEGER_ENCODINGS = ["plain", "delta_binary_packed"]
FLOAT_ENCODINGS = ["plain", "byte_stream_split"]
TEXT_ENCODINGS = ["plain", "delta_length_byte_array", "delta_byte_array"]

# Each column has the encodings that all three readers know for its type.
COLUMNS: dict[str, tuple[Values, list[str]]] = {
    **{kind: (integers(kind), INTEGER_ENCODINGS) for kind in ["int8", "int32", "int64"]},
    **{kind: (integers(kind), INTEGER_ENCODINGS) for kind in ["uint16", "uint32", "uint64"]},
    **{kind: (floats(kind), FLOAT_ENCODINGS) for kind in ["float32", "float64"]},
    "day": (integers("int32", pa.date32()), INTEGER_ENCODINGS),
    "instant": (integers("int64", pa.timestamp("us")), INTEGER_ENCODINGS),
    "price": (decimals(15), INTEGER_ENCODINGS),
    "fortune": (decimals(38), ["plain"]),
    "flag": (lambda random, count: pa.array(random.random(count) < 0.1), ["plain", "rle"]),
    "text": (strings, TEXT_ENCODINGS),
    "bytes": (binaries, TEXT_ENCODINGS),
}


def random_table(random: np.random.Generator) -> pa.Table:
    count = int(random.choice([1, 40, 700, 2500]) + random.integers(9))
    columns = {"id": pa.array(random.permutation(count))}
    for name in random.choice(list(COLUMNS), 5, replace=False).tolist():
        distinct = COLUMNS[name][0](random, int(random.choice([1, 7, count])))
        is_null = random.random(count) < random.choice([0, 0.1, 0.9, 1], p=[0.3, 0.5, 0.1, 0.1])
        columns[name] = distinct.take(
            pa.array(random.integers(0, len(distinct), count), mask=is_null)
        )
    return pa.table(columns)


def random_options(random: np.random.Generator, table: pa.Table) -> str:
    options = [
        f"writer_version '{random.choice(['1.0', '2.0'])}'",
        f"compression '{random.choice(['zstd(3)', 'snappy', 'uncompressed', 'gzip(1)'])}'",
        f"max_row_group_size {random.choice([len(table) // 3 + 1, 1 << 20])}",
        f"data_page_row_count_limit {random.choice([len(table) // 7 + 1, 20_000])}",
        f"dictionary_enabled {random.random() < 0.6}",
        f"bloom_filter_on_write {random.random() < 0.3}, bloom_filter_ndv 3000",
    ]
    named = table.column_names[1:]
    options += [f"'encoding::{name}' '{random.choice(COLUMNS[name][1])}'" for name in named]
    return ", ".join(options)


def write_on_the_gpu(con: sortie.Connection, query: str, name: str, options: str = "") -> None:
    copy = f"COPY ({query}) TO '{name}' {options and f'OPTIONS ({options})'}"
    plan = con.sql(f"EXPLAIN ANALYZE {copy}").fetchall()[0][1]
    assert re.search(r"column_chunks_on_cpu=0, column_chunks_on_gpu=[1-9]", plan), plan


def texts(table: pa.Table) -> list[str]:
    """The rows in a form in which NaN equals itself, and -0 differs from +0."""
    return [repr(row) for row in table.to_pylist()]


@pytest.mark.parametrize("seed", range(40))
def test_others_read_the_rows_and_can_trust_the_statistics(
    con: sortie.Connection, seed: int
) -> None:
    random = np.random.default_rng(seed)
    table = random_table(random)
    con.register("t", table)
    write_on_the_gpu(con, "SELECT * FROM t ORDER BY id", "t.parquet", random_options(random, table))
    table = table.sort_by("id")
    readings = {
        "pyarrow": pq.read_table("t.parquet"),
        "duckdb": pa.table(duckdb.read_parquet("t.parquet")),
        "polars": pl.read_parquet("t.parquet").to_arrow(),
    }
    for reader, found in readings.items():
        assert texts(found) == texts(table), reader

    # A reader that prunes by wrong statistics or Bloom filters would miss an extreme value.
    for name in table.column_names:
        for value in filter(lambda it: it.is_valid, pc.min_max(table[name]).values()):
            expected = table.filter(pc.equal(table[name], value))["id"].to_pylist()
            if not expected:  # The column holds nothing but NaN.
                continue
            by_duckdb = duckdb.execute(
                f"SELECT id FROM 't.parquet' WHERE {name} = ?", [value.as_py()]
            )
            by_pyarrow = pq.read_table("t.parquet", filters=pc.field(name) == value)
            assert [row[0] for row in by_duckdb.fetchall()] == expected, name
            assert by_pyarrow["id"].to_pylist() == expected, name


@pytest.mark.parametrize("placement", ["require", "never"])
def test_pyarrow_can_filter_wide_values_of_a_fixed_length(placement: str) -> None:
    values = pa.array([bytes([byte]) * 70 for byte in range(9)], pa.binary(70))
    con = sortie.connect({"gpu.placement": placement})
    con.register("t", pa.table({"digest": values}))
    con.sql("COPY t TO 't.parquet'")
    assert not pq.read_metadata("t.parquet").row_group(0).column(0).is_stats_set
    assert len(pq.read_table("t.parquet", filters=pc.field("digest") == values[3])) == 1


def test_pages_of_version_2_suit_all_readers(con: sortie.Connection) -> None:
    columns = "CASE WHEN value = 0 THEN 1 END AS n, value::DECIMAL(38, 2) AS d"
    options = "writer_version '2.0', compression lz4, data_page_row_count_limit 7"
    options += ", 'dictionary_enabled::n' false, 'encoding::n' plain"
    write_on_the_gpu(con, f"SELECT {columns} FROM range(30)", "t.parquet", options)
    expected = [(None if row else 1, Decimal(row)) for row in range(30)]
    assert duckdb.read_parquet("t.parquet").order("d").fetchall() == expected
    write_on_the_gpu(con, f"SELECT {columns} FROM range(30)", "u.parquet", "writer_version '2.0'")
    assert pl.read_parquet("u.parquet").sort("d").rows() == expected


@pytest.mark.parametrize("codec", ["zstd(3)", "snappy"])
def test_sorted_line_items_are_at_most_a_tenth_larger_than_from_the_host(
    con: sortie.Connection, codec: str
) -> None:
    generator = Path(sysconfig.get_path("scripts"), "tpcgen-cli")
    options = ["--quiet", "--scale-factor=0.01", "--tables=lineitem"]
    subprocess.run([generator, "tpch", "parquet", *options], check=True)
    query = (
        "SELECT * FROM 'lineitem.parquet' ORDER BY l_shipdate, l_partkey, l_orderkey, l_linenumber"
    )
    write_on_the_gpu(con, query, "gpu.parquet", f"compression '{codec}'")
    cpu = sortie.connect({"gpu.placement": "never"})
    cpu.sql(f"COPY ({query}) TO 'cpu.parquet' OPTIONS (compression '{codec}')")
    assert pq.read_table("gpu.parquet") == pq.read_table("cpu.parquet")
    assert Path("gpu.parquet").stat().st_size <= 1.1 * Path("cpu.parquet").stat().st_size
