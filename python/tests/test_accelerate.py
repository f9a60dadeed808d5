"""`sortie.accelerate` under the real `datafusion` package."""

import contextlib
import gc
import io
import logging
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import datafusion
import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import sortie
from datafusion import SessionConfig, SessionContext, col, functions, udf
from datafusion.object_store import LocalFileSystem

SORT = "SELECT id, n, s FROM t ORDER BY s DESC NULLS LAST, n NULLS LAST, id"

# Under this placement a query fails unless sortie takes it, and its sinks run on the GPU.
REQUIRE = {"gpu.placement": "require"}
ALWAYS = {"gpu.placement": "always"}
# The GPU has too little memory for any sink under these options.
NO_ROOM = {**REQUIRE, "gpu.memory_limit": "1K"}


@pytest.fixture(autouse=True)
def files(in_an_empty_folder: None, rows: pa.Table) -> None:
    pq.write_table(rows, "t.parquet")
    Path("parts").mkdir()
    for part in range(30):
        pq.write_table(rows[100 * part :][:100], f"parts/{part:02}.parquet")


def context(options: dict[str, str] | None, config: SessionConfig | None = None) -> SessionContext:
    """A context with the table `t`. It is accelerated unless there are no `options`."""
    ctx = SessionContext(config)
    ctx.register_parquet("t", "t.parquet")
    if options is not None:
        sortie.accelerate(ctx, options)
    return ctx


def by_duckdb(sql: str) -> list[dict]:
    return duckdb.read_parquet("t.parquet").query("t", sql).to_arrow_table().to_pylist()


def printed(call: Callable[[], object]) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as out:
        call()
    return out.getvalue()


def assert_on_the_gpu(frame: datafusion.DataFrame, *operators: str) -> None:
    plan = printed(lambda: frame.explain(analyze=True))
    assert all(operator in plan for operator in operators) and "moved_to_cpu" not in plan, plan


@pytest.mark.parametrize(
    ("sql", "operator"),
    [
        (SORT, "GpuSortExec"),
        (f"{SORT} LIMIT 5 OFFSET 2", "GpuSortExec"),
        ("SELECT s, count(*) AS c FROM t GROUP BY s ORDER BY s", "GpuAggregateExec"),
        ("SELECT id, rank() OVER (ORDER BY n) AS r FROM t ORDER BY id", "GpuWindowExec"),
        ("SELECT a.id, b.s FROM t a JOIN t b ON a.n = b.id ORDER BY a.id", "GpuHashJoinExec"),
        ("SELECT id FROM t WHERE id IN (SELECT n FROM t) ORDER BY id", "GpuHashJoinExec"),
        ("SELECT n FROM t UNION ALL SELECT id FROM t ORDER BY n NULLS LAST", "GpuUnionExec"),
        ("SELECT id FROM t WHERE x > (SELECT avg(x) FROM t) ORDER BY id", "GpuSortExec"),
    ],
)
def test_sql_runs_on_the_gpu(sql: str, operator: str) -> None:
    frame = context(REQUIRE).sql(sql)
    assert frame.to_pylist() == by_duckdb(sql)
    assert frame.to_arrow_table().schema == context(None).sql(sql).to_arrow_table().schema
    assert_on_the_gpu(frame, operator, "GpuParquetExec")


def test_dataframes_run_on_the_gpu() -> None:
    ctx = context(REQUIRE)
    totals = ctx.table("t").aggregate([col("n")], [functions.sum(col("id")).alias("total")])
    frame = ctx.read_parquet("parts").filter(col("id") < 500).join(totals, on="n")
    frame = frame.sort(col("id"))["id", "total"]
    assert frame.to_pylist() == by_duckdb(
        "SELECT id, total FROM t JOIN (SELECT n, sum(id) AS total FROM t GROUP BY n) USING (n)"
        "WHERE id < 500 ORDER BY id"
    )
    assert_on_the_gpu(frame, "GpuSortExec", "GpuHashJoinExec", "GpuAggregateExec", "GpuParquetExec")


def written(write: Callable[[str], None], read: Callable[[str], Any]) -> Any:
    write("out.file")
    return read("out.file").to_pylist()


READERS: dict[str, Callable[[datafusion.DataFrame], Any]] = {
    "collect": lambda frame: pa.Table.from_batches(frame.collect()),
    "to_arrow_table": lambda frame: frame.to_arrow_table(),
    "to_pandas": lambda frame: frame.to_pandas().to_csv(),
    "to_polars": lambda frame: frame.to_polars().rows(),
    "to_pydict": lambda frame: frame.to_pydict(),
    "count": lambda frame: frame.limit(50).distinct().count(),
    "show": lambda frame: printed(lambda: frame.show(3)),
    "repr": lambda frame: repr(frame).splitlines()[:9],
    "cache": lambda frame: frame.cache().to_pylist(),
    "iter": lambda frame: pa.Table.from_batches(batch.to_pyarrow() for batch in frame),
    "pyarrow": pa.table,
    "duckdb": lambda frame: duckdb.from_arrow(frame).fetchall(),
    "write_parquet": lambda frame: written(frame.write_parquet, pq.read_table),
    "write_csv": lambda frame: written(frame.write_csv, pyarrow.csv.read_csv),
}


@pytest.mark.parametrize("reader", READERS)
def test_each_way_to_read_gets_the_gpus_rows(reader: str) -> None:
    read = READERS[reader]
    assert read(context(REQUIRE).sql(SORT)) == read(context(None).sql(SORT))
    with pytest.raises(Exception, match="cannot run on the GPU"):
        read(context(NO_ROOM).sql(SORT))


def test_a_result_is_written_to_a_table_of_the_context() -> None:
    ctx = context(REQUIRE)
    ctx.sql("CREATE TABLE copy AS SELECT id, n, s FROM t LIMIT 0")
    ctx.sql(SORT).write_table("copy")
    frame = ctx.sql(SORT.replace("FROM t", "FROM copy"))
    assert frame.to_pylist() == by_duckdb(SORT)
    assert_on_the_gpu(frame, "GpuSortExec")


def test_tables_in_memory_views_and_text_files_cross(rows: pa.Table) -> None:
    ctx = context(REQUIRE)
    ctx.from_pydict({"n": [1, 2], "name": ["one", "two"]}, "names")
    ctx.from_pydict({"n": [2, 1], "square": [4, 1]}, "squares")
    Path("cubes.csv").write_text("n;cube\n1;1\n2;8\n")
    ctx.register_csv("cubes", "cubes.csv", delimiter=";")
    ctx.sql("CREATE VIEW v AS SELECT id, n FROM t")
    frame = ctx.sql(
        "SELECT name, square, cubes.cube, count(*) FROM v JOIN names ON v.n = names.n "
        "JOIN squares ON v.n = squares.n JOIN cubes ON v.n = cubes.n GROUP BY 1, 2, 3 ORDER BY name"
    )
    count = rows["n"].to_pylist().count
    expected = [("one", 1, 1, count(1)), ("two", 4, 8, count(2))]
    assert [tuple(row.values()) for row in frame.to_pylist()] == expected
    assert_on_the_gpu(frame, "GpuHashJoinExec", "GpuParquetExec")


def test_partitions_and_patterns_that_match_a_whole_folder_cross(rows: pa.Table) -> None:
    pq.write_to_dataset(rows.append_column("p", pa.array(["a", "b", "c"] * 1000)), "hive", ["p"])
    ctx = context(REQUIRE)
    ctx.register_parquet("hive", "hive", [("p", pa.string())])
    ctx.register_parquet("parts", "parts/*.parquet")
    for source, ids in [
        (
            "hive WHERE p = 'b' AND id < date_part('epoch', now())::BIGINT",
            rows["id"].to_pylist()[1::3],
        ),
        ("parts", range(3000)),
    ]:
        frame = ctx.sql(f"SELECT id FROM {source} ORDER BY id")
        assert frame.to_pydict() == {"id": sorted(ids)}
        assert_on_the_gpu(frame, "GpuSortExec", "GpuParquetExec")


def with_a_function(name: str) -> Callable[[SessionContext], datafusion.DataFrame]:
    def query(ctx: SessionContext) -> datafusion.DataFrame:
        ctx.register_udf(udf(pa.compute.negate, [pa.int64()], pa.int64(), "stable", name))
        return ctx.sql(f"SELECT {name}(id) AS m FROM t ORDER BY m")

    return query


def with_sparks_functions(ctx: SessionContext) -> datafusion.DataFrame:
    ctx.enable_spark_functions()
    return ctx.sql("SELECT concat(s, '!') FROM t ORDER BY id")


def with_a_pattern(sql: str) -> Callable[[SessionContext], datafusion.DataFrame]:
    def query(ctx: SessionContext) -> datafusion.DataFrame:
        ctx.register_parquet("most", "parts/[0-2][0-8].parquet")
        return ctx.sql(sql)

    return query


def in_a_store(scheme: str, host: str | None) -> Callable[[SessionContext], datafusion.DataFrame]:
    def query(ctx: SessionContext) -> datafusion.DataFrame:
        ctx.register_object_store(scheme, LocalFileSystem(str(Path.cwd())), host)
        return ctx.read_parquet(f"{scheme}{host or ''}/t.parquet").sort("id")

    return query


CANNOT_CROSS = {
    "function": with_a_function("negated"),
    "replaced function": with_a_function("abs"),
    "spark": with_sparks_functions,
    "pattern": with_a_pattern("SELECT id FROM most ORDER BY id"),
    "pattern counted": with_a_pattern("SELECT count(*) FROM most"),
    "pattern in a subquery": with_a_pattern("SELECT (SELECT sum(id) FROM most) FROM t"),
    "offset alone": lambda ctx: ctx.sql(f"{SORT} OFFSET 2990"),
    "dataset": lambda ctx: ctx.read_table(pyarrow.dataset.dataset("parts")).sort("id"),
    "table function": lambda ctx: ctx.sql("SELECT * FROM range(9) ORDER BY 1 DESC"),
    "store": in_a_store("mock://", "bucket"),
    "store with a root": in_a_store("file://", None),
}


@pytest.mark.parametrize("case", CANNOT_CROSS)
def test_what_cannot_cross_runs_as_before(case: str, caplog: pytest.LogCaptureFixture) -> None:
    query = CANNOT_CROSS[case]
    expected, frame = query(context(None)).to_arrow_table(), query(context(ALWAYS))
    with caplog.at_level(logging.INFO, "sortie"):
        assert frame.to_arrow_table() == expected == pa.table(frame)
    assert [record.levelname for record in caplog.records] == ["INFO", "INFO"]
    plan = printed(frame.explain)
    assert plan.startswith("datafusion runs this query itself: ") and "Gpu" not in plan
    with pytest.raises(sortie.NotSupportedError, match="sortie cannot take the query"):
        query(context(REQUIRE)).collect()


def test_a_plain_scan_is_left_to_datafusion_and_keeps_its_order() -> None:
    table = pa.table({"v": np.arange(300_000)})
    frame = context(REQUIRE).from_arrow(table)
    assert frame.to_arrow_table() == table
    assert "logical_plan" in printed(frame.explain)


def test_statements_run_once_and_as_before() -> None:
    ctx = context(REQUIRE)
    assert ctx.sql("CREATE TABLE m (n INT)").collect() == []
    assert ctx.sql("INSERT INTO m VALUES (1), (2)").to_pydict() == {"count": [2]}
    assert ctx.sql("SELECT * FROM m").count() == 2
    ctx.sql(f"COPY ({SORT}) TO 'out.parquet' OPTIONS (compression snappy)").collect()
    assert pq.read_metadata("out.parquet").row_group(0).column(0).compression == "SNAPPY"
    assert ctx.sql("DESCRIBE m").to_pydict()["column_name"] == ["n"]
    assert "SortExec" in printed(ctx.sql(f"EXPLAIN {SORT}").show)


@pytest.mark.parametrize("reader", ["to_arrow_table", "pyarrow"])
def test_datafusion_takes_over_if_sortie_fails(
    reader: str, caplog: pytest.LogCaptureFixture
) -> None:
    no_memory = {"gpu.placement": "never", "datafusion.runtime.memory_limit": "1K"}
    read = READERS[reader]
    assert read(context(no_memory).sql(SORT)) == read(context(None).sql(SORT))
    assert "since sortie failed" in caplog.text
    with pytest.raises(Exception, match="sum does not fit"):
        read(context(ALWAYS).sql("SELECT sum(id + 9000000000000000000) AS total FROM t"))
    with pytest.raises(Exception, match="Divide by zero"):
        read(context(ALWAYS).sql("SELECT 1 / id AS q FROM t ORDER BY q"))


@pytest.mark.parametrize("has_information_schema", [True, False])
def test_the_contexts_options_apply(has_information_schema: bool) -> None:
    ctx = context(REQUIRE, SessionConfig().with_information_schema(has_information_schema))
    ctx.sql("SET datafusion.execution.batch_size = 1000")
    assert [len(batch) for batch in ctx.sql(SORT).collect()] == [1000] * 3
    ctx.sql("SET TIME ZONE = '+05:00'")
    frame = ctx.sql("SELECT to_timestamp('1970-01-01 06:00:00') AS time FROM t ORDER BY id LIMIT 1")
    assert frame.to_arrow_table()["time"][0].value == 3600 * 10**9
    assert_on_the_gpu(frame, "GpuSortExec")


def test_corrections_apply() -> None:
    sql = "SELECT count(*) AS c FROM (SELECT s FROM t INTERSECT ALL SELECT 'short')"
    assert context(ALWAYS).sql(sql).to_pylist() == by_duckdb(sql) == [{"c": 1}]


def test_a_deep_plan_does_not_overflow_the_stack() -> None:
    frame = context(ALWAYS).table("t").select("id")
    for _ in range(5000):
        frame = frame.filter(col("id") >= 1000)
    assert frame.count() == 2000


def test_a_stream_that_is_dropped_ends_its_query() -> None:
    values = np.arange(200_000)
    ctx, reference = context(REQUIRE), weakref.ref(values)
    ctx.sql("SET datafusion.execution.batch_size = 100")
    table = ctx.from_arrow(pa.table({"v": values}), "big")
    stream = ctx.sql("SELECT v FROM big WHERE v > (SELECT avg(n) FROM t)").execute_stream()
    assert len(stream.next().to_pyarrow()) > 0
    del ctx, values, table, stream
    deadline = time.monotonic() + 30
    while reference() is not None:
        assert time.monotonic() < deadline
        gc.collect()


def test_no_table_outlives_its_context() -> None:
    values = np.arange(1000)
    ctx, reference = context(REQUIRE), weakref.ref(values)
    assert ctx.from_arrow(pa.table({"v": values})).sort("v").to_pydict()["v"] == [*range(1000)]
    del ctx, values
    gc.collect()
    assert reference() is None


def test_bad_arguments_are_refused() -> None:
    with pytest.raises(TypeError, match="expected a datafusion.SessionContext, not Connection"):
        sortie.accelerate(sortie.connect())
    with pytest.raises(sortie.Error, match="nonsense"):
        sortie.accelerate(SessionContext(), {"gpu.nonsense": 1})
