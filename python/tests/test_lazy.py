"""Lists of files, pyarrow's Datasets and Polars's LazyFrames as tables."""

import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
import sortie
from polars.io.plugins import register_io_source

SORT = "SELECT * FROM t ORDER BY id"
FILES = ["data/k=1/a.parquet", "data/k=2/b [1].parquet"]


@pytest.fixture(autouse=True)
def files(rows, in_an_empty_folder):
    for name, part in zip(FILES, [rows[:1000], rows[1000:]], strict=True):
        Path(name).parent.mkdir(parents=True)
        pq.write_table(part, name, row_group_size=500)


def some_row_groups():
    whole = ds.dataset(FILES)
    parts = [it.subset(row_group_ids=[1]) for it in whole.get_fragments()]
    return ds.FileSystemDataset(parts, whole.schema, whole.format, whole.filesystem)


def in_csv():
    pyarrow.csv.write_csv(pq.read_table(FILES[0], columns=["id", "n"]), "a.csv")
    return ds.dataset("a.csv", format="csv")


def with_int96():
    table = pa.table({"id": [1], "at": pa.array([1], pa.timestamp("ns"))})
    pq.write_table(table, "old.parquet", use_deprecated_int96_timestamps=True)
    return ds.dataset("old.parquet")


STREAMED = {
    "filtered": lambda: ds.dataset(FILES).filter(ds.field("n") > 0),
    "partitioned": lambda: ds.dataset("data", partitioning="hive"),
    "other schema": lambda: ds.dataset(FILES, pa.schema({"id": pa.float64(), "new": pa.int8()})),
    "dictionaries": lambda: ds.dataset(
        FILES, format=ds.ParquetFileFormat(dictionary_columns=["s"])
    ),
    "some row groups": some_row_groups,
    "a file twice": lambda: ds.dataset([FILES[0], FILES[0]]),
    "no files": lambda: ds.dataset([], pa.schema({"id": pa.int64()}), format="parquet"),
    "subtree": lambda: ds.dataset(
        "k=1", filesystem=pyarrow.fs.SubTreeFileSystem("data", pyarrow.fs.LocalFileSystem())
    ),
    "union": lambda: ds.dataset([ds.dataset(name) for name in FILES]),
    "memory": lambda: ds.dataset(pa.table({"id": [2, 1], "a.b": [3, 4]})),
    "csv": in_csv,
    "int96": with_int96,
}


@pytest.mark.parametrize(
    "source",
    [lambda: FILES, lambda: tuple(map(Path, FILES)), lambda: ds.dataset("data")],
    ids=["list", "tuple", "dataset"],
)
def test_plain_files_are_decoded_on_the_gpu(con, rows, source):
    con.register("t", source())
    assert con.sql(SORT).fetchall() == duckdb.from_arrow(rows).query("t", SORT).fetchall()
    assert "GpuParquet" in con.sql(SORT).explain()


@pytest.mark.parametrize("kind", STREAMED)
def test_any_other_dataset_has_the_rows_that_pyarrow_gives(con, kind):
    dataset = STREAMED[kind]()
    con.register("t", dataset)
    expected = dataset.to_table().sort_by("id")
    assert con.sql(SORT).to_arrow().to_pylist() == expected.to_pylist()
    assert con.sql("SELECT count(*) FROM t").fetchone() == (len(expected),)
    assert "StreamingTableExec" in con.sql(SORT).explain()


@pytest.mark.parametrize(
    "source",
    [
        lambda: ds.dataset("t.parquet"),
        lambda: ds.dataset("t.parquet").filter(ds.field("n") > 0),
        lambda: pl.scan_parquet("t.parquet"),
    ],
    ids=["plain", "filtered", "polars"],
)
def test_each_query_reads_anew(con, source):
    pq.write_table(pa.table({"n": [1, 2]}), "t.parquet")
    con.register("t", source())
    result = con.sql("SELECT sum(n) FROM t")
    assert result.fetchall() == [(3,)]
    pq.write_table(pa.table({"n": [3, 4]}), "t.parquet")
    assert result.fetchall() == [(7,)]
    Path("t.parquet").unlink()
    with pytest.raises(sortie.Error, match="t.parquet"):
        result.fetchall()


def test_a_lazy_frame_serves_any_query(con):
    frame = pl.scan_parquet(FILES, glob=False).filter(pl.col("n") > 0).rename({"x": "^x.*$"})
    con.register("t", frame)
    con.sql("SET gpu.placement = always")
    for sql in [
        SORT,
        "SELECT count(*) FROM t",
        'SELECT s, "^x.*$" FROM t ORDER BY id LIMIT 5',
        "SELECT a.id, b.s FROM t a JOIN t b ON a.id = b.n ORDER BY a.id, b.id",
    ]:
        expected = duckdb.from_arrow(frame.collect().to_arrow()).query("t", sql).fetchall()
        assert con.sql(sql).fetchall() == expected
        assert duckdb.from_arrow(con.sql(sql)).fetchall() == expected


def test_a_lazy_frame_keeps_its_types(con):
    frame = pl.DataFrame(
        {
            "id": [1, 2],
            "decimal": [Decimal("1.25"), None],
            "day": [date(2024, 2, 29), None],
            "time": [datetime(2024, 1, 1, tzinfo=UTC), None],
            "list": [["a", None], []],
            "struct": [{"a": "x"}, None],
            "category": pl.Series(["b", "a"], dtype=pl.Categorical),
            "enum": pl.Series(["b", None], dtype=pl.Enum(["b", "a"])),
            "nothing": [None, None],
        }
    )
    con.register("t", frame.lazy())
    assert con.sql(SORT).to_polars().rows() == frame.rows()


def test_a_lazy_frame_is_streamed_and_asked_only_for_the_needed_columns(con):
    asked = []

    def endless(columns, *_):
        asked.append(columns)
        while True:
            yield pl.DataFrame({"a": range(10_000), "b": 7}, schema).select(columns)

    schema = {"a": pl.Int64, "b": pl.Int64}
    con.register("t", register_io_source(endless, schema=schema))
    result = con.sql("SELECT b FROM t LIMIT 2")
    assert result.schema.names == ["b"] and result.explain() and not asked
    assert result.fetchall() == [(7,), (7,)] and asked == [["b"]]


def test_a_failing_source_is_an_error(con):
    con.register("t", pl.LazyFrame({"s": ["1", "a"]}).cast(pl.Int64))
    with pytest.raises(sortie.OperationalError, match="conversion from `str` to `i64` failed"):
        con.sql("SELECT * FROM t").to_arrow()
    Path("t.csv").write_text("n\n1\n")
    with pytest.raises(sortie.ProgrammingError, match="has no columns"):
        con.register("t", pl.LazyFrame())
    with pytest.raises(TypeError, match="only files"):
        con.register("t", pl.scan_csv("t.csv"), format="csv")


@pytest.mark.parametrize(
    "source", ["polars.LazyFrame(table)", "pyarrow.dataset.dataset([table] * 20)"]
)
def test_python_exits_while_a_source_is_read(source):
    script = f"""if True:
        import numpy, polars, pyarrow.dataset, sortie
        table = pyarrow.table({{"n": numpy.arange(5_000_000)}})
        con = sortie.connect()
        con.register("t", {source})
        cursor = con.execute("SELECT * FROM t")
        print(len(cursor.fetchone()))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"1\n", b"")
