"""Tables in and results out, with the real pyarrow, Polars, pandas and DuckDB."""

import gc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sortie

SORT = "SELECT * FROM t ORDER BY s DESC NULLS LAST, n, id"
FAILS_LATE = "SELECT 1 / (value - 300000) FROM range(400000)"

PRODUCERS: dict[str, Callable[[pa.Table], Any]] = {
    "table": lambda rows: rows,
    "batch": lambda rows: rows.to_batches()[0],
    "chunks": lambda rows: pa.concat_tables([rows[:1], rows[1:1], rows[1:777], rows[777:]]),
    "reader": lambda rows: rows.to_reader(100),
    "polars": pl.DataFrame,
    "pandas": lambda rows: rows.to_pandas(types_mapper=pd.ArrowDtype),
    "duckdb": duckdb.from_arrow,
}

CONSUMERS: dict[str, Callable[[sortie.Result], Any]] = {
    "to_arrow": lambda result: result.to_arrow().to_pylist(),
    "to_polars": lambda result: result.to_polars().to_dicts(),
    "to_pandas": lambda result: pa.Table.from_pandas(result.to_pandas()).to_pylist(),
    "pyarrow": lambda result: pa.table(result).to_pylist(),
    "polars": lambda result: pl.DataFrame(result).to_dicts(),
    "duckdb": lambda result: duckdb.from_arrow(result).to_arrow_table().to_pylist(),
}


def by_duckdb(sql: str, rows: pa.Table) -> Any:
    return duckdb.from_arrow(rows).query("t", sql).to_arrow_table().to_pylist()


@pytest.mark.parametrize("producer", PRODUCERS)
def test_any_stream_is_a_table_for_many_queries(
    con: sortie.Connection, rows: pa.Table, producer: str
) -> None:
    con.register("t", PRODUCERS[producer](rows))
    window = "SELECT id, rank() OVER (PARTITION BY s ORDER BY n) AS r FROM t ORDER BY id"
    for sql, operator in [(SORT, "GpuSortExec"), (window, "GpuWindowExec")]:
        assert con.sql(sql).to_arrow().to_pylist() == by_duckdb(sql, rows)
        assert operator in con.sql(sql).explain()


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_any_consumer_takes_string_views_and_empty_results(
    con: sortie.Connection, rows: pa.Table, consumer: str
) -> None:
    pq.write_table(rows, "t.parquet")
    con.sql("SET datafusion.execution.batch_size = 700")
    con.register("t", Path("t.parquet"))
    assert pa.table(con.sql(SORT)).schema.field("s").type == pa.string_view()
    assert CONSUMERS[consumer](con.sql(SORT)) == by_duckdb(SORT, rows)
    assert CONSUMERS[consumer](con.sql("SELECT * FROM t WHERE id < 0")) == []


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_a_late_failure_is_never_a_short_result(con: sortie.Connection, consumer: str) -> None:
    expected = sortie.Error if consumer.startswith("to_") else BaseException
    with pytest.raises(expected, match="Divide by zero"):
        CONSUMERS[consumer](con.sql(FAILS_LATE))


def test_types_come_back_as_they_went_in(con: sortie.Connection) -> None:
    table = pa.table(
        {
            "k": [2, 1],
            "decimal": [Decimal("1.25"), None],
            "day": [date(2024, 2, 29), None],
            "time": [datetime(2024, 1, 1, tzinfo=UTC), None],
            "flag": [True, None],
            "bytes": [b"\0\xff", None],
            "list": [[1, None], []],
            "struct": [{"a": "x"}, None],
            "dictionary": pa.array(["b", "a"]).dictionary_encode(),
            "nothing": [None, None],
            "nothings": [[None], []],
        }
    )
    con.register("t", table)
    result = con.sql("SELECT * FROM t ORDER BY k").to_arrow()
    result.validate(full=True)
    assert result.schema == table.schema and result.to_pylist() == table.to_pylist()[::-1]
    con.register("t", pl.DataFrame(table))
    assert con.sql("SELECT * FROM t ORDER BY k").to_polars().to_dicts() == result.to_pylist()


def test_buffers_cross_both_ways_without_a_copy(con: sortie.Connection, rows: pa.Table) -> None:
    def addresses(table: pa.Table) -> list[int]:
        return [b.address for column in table.columns for b in column.chunk(0).buffers() if b]

    con.register("t", rows)
    assert addresses(con.sql("SELECT * FROM t").to_arrow()) == addresses(rows)


def test_a_producer_may_run_python_or_fail(con: sortie.Connection, rows: pa.Table) -> None:
    def batches(fails: bool) -> Iterator[pa.RecordBatch]:
        yield from rows.to_batches(500)
        if fails:
            raise ValueError("the source ran dry")

    con.register("t", pa.RecordBatchReader.from_batches(rows.schema, batches(False)))
    with pytest.raises(sortie.Error, match="the source ran dry"):
        con.register("t", pa.RecordBatchReader.from_batches(rows.schema, batches(True)))
    con.register("t", con.sql(SORT))
    assert con.sql("SELECT * FROM t").to_arrow().to_pylist() == by_duckdb(SORT, rows)


def test_results_outlive_their_connection_and_its_tables(rows: pa.Table) -> None:
    con = sortie.connect({"gpu.placement": "require"})
    con.register("t", pa.table(rows.to_pydict(), rows.schema))
    table, unread = con.sql(SORT).to_arrow(), con.sql(SORT)
    reader = pa.RecordBatchReader.from_stream(con.sql(SORT))
    con.register("t", rows[:1000])
    con.sql("SELECT * FROM t ORDER BY id").to_arrow()  # It would reuse memory that was given up.
    del con
    gc.collect()
    for result in [table, unread.to_arrow(), reader.read_all()]:
        assert result.to_pylist() == by_duckdb(SORT, rows)


def test_threads_share_a_connection(con: sortie.Connection, rows: pa.Table) -> None:
    def work(i: int) -> None:
        con.register(f"t{i}", rows[: 100 * i])
        con.sql(f"SET datafusion.execution.batch_size = {100 + i}")
        con.sql(f"CREATE VIEW v{i} AS SELECT id FROM t{i} ORDER BY id")
        found = con.sql(f"SELECT * FROM v{i} ORDER BY id").to_polars()["id"].to_list()
        assert found == sorted(rows["id"][: 100 * i].to_pylist())

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(1, 9)))


def test_a_slice_of_nested_structs_keeps_its_rows(con: sortie.Connection) -> None:
    values = [{"a": {"b": i}, "l": [{"c": {"d": i}}]} if i != 2 else None for i in range(5)]
    table = pa.table({"s": values}).slice(1)
    con.register("t", table)
    assert con.sql("SELECT * FROM t").to_arrow().to_pylist() == table.to_pylist()
    with pytest.raises(sortie.Error, match="a whole row of it is null"):
        con.register("t", table["s"])


def test_slices_of_any_nesting_keep_their_rows(con: sortie.Connection) -> None:
    structs = pa.array([{"a": {"b": i}} if i != 5 else None for i in range(13)])[1:]
    pairs = pa.FixedSizeListArray.from_arrays(structs, 2)
    kinds = pa.array([0, 1] * 3, pa.int8())
    table = pa.table(
        {
            "pairs": pairs,
            "in_struct": pa.StructArray.from_arrays([pairs], ["p"]),
            "in_list": pa.ListArray.from_arrays([0, 0, 1, 1, 3, 4, 5], pairs[1:]),
            "union": pa.UnionArray.from_sparse(kinds, [structs[6:], pairs]),
        }
    )[2:5]
    con.register("t", table)
    assert con.sql("SELECT * FROM t").to_arrow().to_pylist() == table.to_pylist()


@pytest.mark.parametrize("placement", ["require", "never"])
def test_null_slots_may_hold_garbage(con: sortie.Connection, placement: str) -> None:
    long = "longer than the twelve bytes of a view"
    validity, views, text = pa.array([long, None, "a"], pa.string_view()).buffers()
    garbage = pa.py_buffer(views[:16].to_pybytes() + b"\x7f" * 16 + views[32:48].to_pybytes())
    column = pa.Array.from_buffers(pa.string_view(), 3, [validity, garbage, text])
    con.register("t", pa.table({"s": column}))
    con.sql(f"SET gpu.placement = {placement}")
    result = con.sql("SELECT s FROM t WHERE s IS NULL OR s || s > '' ORDER BY s")
    assert result.to_arrow()["s"].to_pylist() == ["a", long, None]


@pytest.mark.parametrize("placement", ["require", "never"])
def test_ordered_categories_stay(con: sortie.Connection, placement: str) -> None:
    sizes = ["tiny", "small", "medium", "large"]
    column = pd.Categorical(["medium", "large", None, "small"] * 3, sizes, ordered=True)
    con.register("t", pd.DataFrame({"id": range(12), "size": column}))
    con.sql(f"SET gpu.placement = {placement}")
    found = con.sql("SELECT * FROM t ORDER BY -id LIMIT 11").to_pandas()["size"]
    assert found.cat.ordered and list(found.cat.categories) == sizes
    assert list(found.cat.codes) == list(column.codes[:0:-1])


def test_threads_replace_one_table(con: sortie.Connection, rows: pa.Table) -> None:
    def work(_: int) -> None:
        for _ in range(20):
            con.register("t", rows[:3])
            assert con.sql("SELECT id FROM t").to_arrow().num_rows == 3

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
