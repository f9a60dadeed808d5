"""pyarrow gets strings and binaries with offsets, which it can compute with. Polars gets views."""

import re
from itertools import pairwise

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import sortie

BATCH_ROWS = 100

# Each query has the GPU operator that its rows come down from.
QUERIES = {
    "SELECT * FROM t ORDER BY id": "GpuSortExec",
    "SELECT s AS renamed, id, n + 1 AS m FROM t ORDER BY id": "GpuSortExec",
    "SELECT s, id FROM t ORDER BY id LIMIT 900 OFFSET 1": "GpuSortExec",
    "SELECT id, s, rank() OVER (PARTITION BY n ORDER BY x) AS r FROM t": "GpuWindowExec",
    "SELECT id, max(s) AS s FROM t GROUP BY id": "GpuAggregateExec",
    "SELECT a.id, b.s FROM t a LEFT JOIN t b ON a.id = b.id + 7": "GpuHashJoinExec",
}


@pytest.fixture
def con(con: sortie.Connection, rows: pa.Table) -> sortie.Connection:
    pq.write_table(rows.append_column("b", rows["s"].cast(pa.binary())), "t.parquet")
    con.sql(f"SET datafusion.execution.batch_size = {BATCH_ROWS}")
    con.register("t", "t.parquet")
    return con


def is_from_one_download(column: pa.ChunkedArray) -> bool:
    """A download has the offsets of its batches end to end, with no padding. A cast would give
    each batch a buffer of its own, which is aligned."""
    offsets = [chunk.buffers()[1].address for chunk in column.chunks]
    return any(b - a == 8 * (BATCH_ROWS + 1) for a, b in pairwise(offsets))


@pytest.mark.parametrize("sql", QUERIES)
def test_the_device_lays_out_the_offsets(con: sortie.Connection, sql: str) -> None:
    result = con.sql(sql)
    table = result.to_arrow()
    table.validate(full=True)
    expected = duckdb.read_parquet("t.parquet").query("t", sql).to_arrow_table()
    assert table.sort_by("id").to_pylist() == expected.sort_by("id").to_pylist()
    assert QUERIES[sql] in result.explain()
    strings = [it for it in table.columns if it.type in (pa.large_string(), pa.large_binary())]
    assert strings and all(map(is_from_one_download, strings)), result.explain()
    assert result.schema == table.schema


def test_a_merge_of_runs_lays_them_out_too(con: sortie.Connection, rows: pa.Table) -> None:
    con.sql("SET gpu.memory_limit = '128K'")
    result = con.sql("SELECT id, s FROM t ORDER BY id")
    assert re.search(" runs=[2-9]", result.explain(analyze=True))
    table = result.to_arrow()
    assert table["s"].to_pylist() == rows.sort_by("id")["s"].to_pylist()
    assert is_from_one_download(table["s"])


@pytest.mark.parametrize("placement", ["require", "never"])
def test_pyarrow_can_compute_with_them(
    con: sortie.Connection, rows: pa.Table, placement: str
) -> None:
    con.sql(f"SET gpu.placement = {placement}")
    result = con.sql("SELECT id, s, b, substr(s, 2) AS rest, length(s) AS size FROM t ORDER BY id")
    assert ("GpuSortExec" in result.explain()) == (placement == "require")
    table, words = result.to_arrow(), rows.sort_by("id")["s"].to_pylist()
    assert table.schema.types[1:4] == [pa.large_string(), pa.large_binary(), pa.large_string()]
    assert table.filter(pc.field("s") == "é").num_rows == words.count("é")
    assert table.take([5, 2])["s"].to_pylist() == [words[5], words[2]]
    assert table.join(table.select(["id", "s"]), ["id", "s"], join_type="inner").num_rows == sum(
        word is not None for word in words
    )
    pq.write_table(table, "out.parquet")
    assert pq.read_table("out.parquet") == table
    pyarrow.csv.write_csv(table, "out.csv")
    assert pyarrow.csv.read_csv("out.csv").num_rows == len(words)


@pytest.mark.parametrize("placement", ["require", "never"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, [s, 'x'] AS l, {k: s, l: [b]} AS r, MAP {'k': [s]} AS m FROM t ORDER BY id",
        "SELECT id, arrow_cast(s, 'Dictionary(Int32, Utf8View)') AS d FROM t ORDER BY id",
        "SELECT n, array_agg(s ORDER BY id) AS l FROM t GROUP BY n ORDER BY n",
        "SELECT n % 1 AS k, array_agg(s ORDER BY id) AS l FROM t WHERE n IS NOT NULL GROUP BY k",
    ],
)
def test_nested_types_and_dictionaries_have_no_views(
    con: sortie.Connection, sql: str, placement: str
) -> None:
    con.sql(f"SET gpu.placement = {placement}")
    table, with_views = con.sql(sql).to_arrow(), pa.table(con.sql(sql))
    assert ("Gpu" in con.sql(sql).explain()) == (placement == "require")
    assert "_view" in str(with_views.schema) and "_view" not in str(table.schema)
    assert table.to_pylist() == with_views.to_pylist()
    assert table.take([0]).to_pylist() == with_views.to_pylist()[:1]


def test_only_streams_and_polars_get_views(con: sortie.Connection) -> None:
    sql = "SELECT s FROM t ORDER BY id"
    assert pa.table(con.sql(sql))["s"].type == pa.string_view()
    assert con.execute(sql).to_arrow()["s"].type == pa.large_string()
    assert con.execute(sql).description[0][1] == pa.large_string()
    assert con.sql(sql + " LIMIT 0").to_arrow()["s"].type == pa.large_string()
    for frame in [con.sql(sql).to_polars(), con.execute(sql).to_polars()]:
        assert frame["s"].to_list() == con.sql(sql).to_arrow()["s"].to_pylist()
