"""Folders, patterns, partitions, and the columns of a table's files."""

import gzip
from collections.abc import Callable
from datetime import date, datetime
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

from files import read, values, write


def test_folders_and_patterns_find_just_their_files(con: sortie.Connection) -> None:
    names = ["a.parquet", "b=1.PARQUET", "x/a.parquet", "x/y/b.parquet", "z/c.snappy.parquet"]
    for n, name in enumerate([*names, "_temporary/a.parquet", ".hidden.parquet"]):
        write(f"data/{name}", pa.table({"n": [n]}))
    for name, contents in [("_SUCCESS", ""), (".a.parquet.crc", "0"), ("README.md", "Trips")]:
        write(f"data/{name}", contents)
    for name, found in {
        "data": [0, 1, 2, 3, 4],
        "data/": [0, 1, 2, 3, 4],
        "data/x/../z": [4],
        "data/*": [0, 1],
        "data/*.parquet": [0],
        "data/[xz]/*.parquet": [2, 4],
        "d*/x/?.parquet": [2],
        "data/x/**/*.parquet": [2, 3],
        f"file://{Path.cwd()}/data/z/*": [4],
    }.items():
        assert [row["n"] for row in read(con, f"'{name}'")] == found, name
    assert "GpuParquetExec" in con.sql("SELECT * FROM 'data/' ORDER BY n").explain()
    con.sql("CREATE TABLE data AS SELECT * FROM 'data/z/'")
    assert read(con, "data") == [{"n": 4}]


def test_a_folder_with_a_plain_name_says_why_it_cannot_be_read(con: sortie.Connection) -> None:
    write("trips/cut.parquet", "PAR1")
    with pytest.raises(sortie.Error, match="cut.parquet"):
        read(con, "trips")
    assert values(con, 'WITH "trips" AS (SELECT 7) SELECT * FROM "trips"') == [7]


def test_bfs_takes_a_file_or_a_table_by_its_name(con: sortie.Connection) -> None:
    edges = pa.table({"a": [1, 2, 7], "b": [2, 3, 8]})
    pq.write_table(edges, "Edges.parquet")
    con.register("edges", edges)
    for name in ["Edges.parquet", Path("Edges.parquet").absolute(), "edges", "public.edges"]:
        found = con.sql(f"SELECT depth FROM bfs('{name}', 'a', 'b', 1) ORDER BY depth")
        assert found.fetchall() == [(0,), (1,), (2,)]
    with pytest.raises(sortie.Error, match="missing.parquet"):
        con.sql("SELECT * FROM bfs('missing.parquet', 'a', 'b', 1)")


def test_each_query_sees_the_files_that_are_there(con: sortie.Connection) -> None:
    write("data/a.csv", "n\n1\n")
    con.sql("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'data/'")
    con.register("one", "data/a.csv")
    write("data/b.csv", "n\n2\n")
    con.sql("INSERT INTO t VALUES (3)")
    Path("data/a.csv").unlink()
    assert read(con, "t") == [{"n": 2}, {"n": 3}]
    with pytest.raises(sortie.Error, match="no table or file 'data/a.csv'"):
        read(con, "one")


WRITERS: dict[str, Callable[[pa.Table, list[str]], object]] = {
    "pyarrow": lambda table, keys: pq.write_to_dataset(table, "hive", partition_cols=keys),
    "polars": lambda table, keys: pl.DataFrame(table).write_parquet("hive", partition_by=keys),
    "duckdb": lambda table, keys: duckdb.from_arrow(table).to_parquet("hive", partition_by=keys),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_hive_partitions_are_typed_columns(con: sortie.Connection, writer: str) -> None:
    table = pa.table(
        {
            "n": [0, 1, 2],
            "Month": [9, 10, None],
            "day": [date(2024, 1, 2), date(2023, 12, 31), date(2024, 1, 2)],
            "code": ["07", "10", "10"],
            "city": ["São Paulo", "a/b=c", "x"],
        }
    )
    WRITERS[writer](table, table.column_names[1:])
    for name in ["hive", "hive/**/*.parquet", "hive/Month=*/*/*/*/*"]:
        assert read(con, f"'{name}'") == table.to_pylist()
    pruned = con.sql("SELECT n, city FROM 'hive/' WHERE Month > 9 ORDER BY n")
    assert pruned.to_arrow().to_pylist() == [{"n": 1, "city": "a/b=c"}]
    assert "Month=9" not in pruned.explain()
    for row in table.to_pylist():
        found = con.sql(f"SELECT n FROM 'hive/' WHERE city = '{row['city']}'")
        assert found.to_polars().rows() == [(row["n"],)]


def test_a_filter_finds_a_partition_whose_name_is_escaped(con: sortie.Connection) -> None:
    values = ["R&D", "10:30", "a@b.com", "C++"]
    pq.write_to_dataset(pa.table({"c": values, "n": range(4)}), "hive", partition_cols=["c"])
    for n, value in enumerate(values):
        assert con.sql(f"SELECT n FROM 'hive/' WHERE c = '{value}'").to_polars().rows() == [(n,)]


def test_a_declared_table_finds_all_its_files(con: sortie.Connection) -> None:
    write("d/2024/c=R%26D/a.parquet", pa.table({"N": [1]}))
    write("d/2025/01/c=x/b", pa.table({"n": [2]}))
    con.sql("""CREATE EXTERNAL TABLE t (n BIGINT, c VARCHAR) STORED AS PARQUET
        PARTITIONED BY (c) LOCATION 'd/'""")
    assert read(con, "t") == [{"n": 1, "c": "R&D"}, {"n": 2, "c": "x"}]
    assert values(con, "SELECT n FROM t WHERE c = 'R&D' AND n = 1") == [1]


def test_a_folder_means_all_its_data_files(con: sortie.Connection) -> None:
    for n, name in enumerate(["a.parquet", "b.parquet.snappy", "c.parquet.gzip", "000000_0"]):
        write(f"mixed/{name}", pa.table({"n": [n]}))
    for name in ["mixed/", "mixed/*"]:
        assert values(con, f"SELECT n FROM '{name}' ORDER BY n") == [0, 1, 2, 3]
    write("rot/log.csv", "n\n1\n")
    write("rot/log.csv.bak", "n\n1\n")
    write("rot/log.csv.1", "n\n2\n")
    write("rot/log.csv.2.gz", gzip.compress(b"n\n3\n"))
    assert values(con, "SELECT n FROM 'rot/log.csv*' ORDER BY n") == [1, 2, 3]


def test_a_list_of_files_is_a_table(con: sortie.Connection) -> None:
    for n in range(3):
        write(f"{n}.parquet", pa.table({"n": [n]}))
    con.register("t", ["0.parquet", Path("2.parquet"), "0.parquet"])
    con.sql("CREATE EXTERNAL TABLE u STORED AS PARQUET LOCATION ('0.parquet', '2.parquet')")
    for table in ["t", "u", "read_parquet(['0.parquet', '2.parquet'])"]:
        assert values(con, f"SELECT n FROM {table} ORDER BY n") == [0, 2]
    write("a.txt", "1;2\n")
    query = "SELECT column_2 FROM read_csv('a.txt', delimiter => ';', has_header = false)"
    assert values(con, query) == [2]
    with pytest.raises(sortie.Error, match="no table or file '3.parquet'"):
        con.register("t", ["0.parquet", "3.parquet"])


MOMENT = datetime(2024, 1, 2, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([1], pa.int32()), pa.array([2**40])),
        (pa.array([-1], pa.int8()), pa.array([2**32 - 1], pa.uint32())),
        (pa.array([-1]), pa.array([2**64 - 1], pa.uint64())),
        (pa.array([2]), pa.array([2.75])),
        (pa.array([1.5], pa.float32()), pa.array([2.1])),
        (pa.array([Decimal("1.25")]), pa.array([Decimal("1000.5")])),
        (pa.array([7]), pa.array([Decimal("7.001")])),
        (pa.array(["a"]), pa.array(["b"], pa.large_string())),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"])),
        (pa.array([MOMENT]), pa.array([MOMENT.replace(year=2025)], pa.timestamp("ns"))),
        (pa.array([MOMENT], pa.timestamp("ns")), pa.array([MOMENT.replace(year=2025)])),
    ],
    ids=lambda array: str(array.type),
)
def test_types_are_widened_without_loss(con: sortie.Connection, first: Any, second: Any) -> None:
    write("d/a.parquet", pa.table({"x": first}))
    write("d/b.parquet", pa.table({"x": second}))
    least, greatest = first[0].as_py(), second[0].as_py()
    assert values(con, "SELECT x FROM 'd/' ORDER BY x") == [least, greatest]
    assert values(con, "SELECT min(x) FROM 'd/'") == [least]
    assert values(con, "SELECT max(x) FROM 'd/'") == [greatest]
    for value in [least, greatest]:
        assert values(con, f"SELECT x FROM 'd/' WHERE x = '{value}'") == [value]


def test_columns_are_united_by_name(con: sortie.Connection) -> None:
    required = pa.schema([pa.field("id", pa.int64(), False), pa.field("n", pa.int64(), False)])
    write("d/a.parquet", pa.table({"ID": [1], "s": [{"a": 1}]}))
    write("d/b.parquet", pa.table({"n": [7], "id": [2]}).select(["id", "n"]).cast(required))
    write("d/c.parquet", pa.table({"s": [{"b": "x", "a": 2**40}], "Id": [3]}))
    assert read(con, "'d/'") == [
        {"ID": 1, "s": {"a": 1, "b": None}, "n": None},
        {"ID": 2, "s": None, "n": 7},
        {"ID": 3, "s": {"a": 2**40, "b": "x"}, "n": None},
    ]
    assert values(con, "SELECT n FROM 'd/' WHERE id = 2") == [7]
    assert values(con, "SELECT count(id) * 10 + max(id) FROM 'd/'") == [33]


@pytest.mark.parametrize("other", [pa.array(["x"]), pa.array([0.5])])
def test_a_conflict_names_both_files(con: sortie.Connection, other: Any) -> None:
    write("d/a.parquet", pa.table({"x": [2**53 + 1]}))
    write("d/b.parquet", pa.table({"x": other}))
    with pytest.raises(sortie.Error, match="column x") as error:
        read(con, "'d/'")
    assert "a.parquet" in str(error.value) and "b.parquet" in str(error.value)


@pytest.mark.parametrize(
    ("name", "first", "later"),
    [
        ("parquet", pa.table({"n": [1]}), pa.table({"n": [2.75]})),
        ("csv", "n\n1\n", "n\n2.75\n"),
        ("csv", "n\n1\n", "n\n007\n"),
        ("json", '{"n": 1}', '{"n": 2.75}'),
        ("json", '{"n": [{"m": 1}]}', '{"n": [{"m": 2.75}]}'),
    ],
)
def test_a_later_file_must_fit(con: sortie.Connection, name: str, first: Any, later: Any) -> None:
    write(f"d/a.{name}", first)
    con.register("t", "d/")
    write(f"d/b.{name}", later)
    with pytest.raises(sortie.Error, match=f"b.{name}.*column n.*Define it anew"):
        con.sql("SELECT * FROM t").to_arrow()


def test_int96_keeps_its_whole_range(con: sortie.Connection) -> None:
    moments = [datetime(1, 1, 1), MOMENT, datetime(9999, 12, 31)]
    table = pa.table({"t": moments})
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert values(con, "SELECT t FROM 't.parquet' ORDER BY t") == moments
    assert values(con, "SELECT t FROM 't.parquet' WHERE t > '9000-01-01'") == moments[2:]


@pytest.mark.parametrize("query", ["SELECT sum(n) FROM t", "SELECT n FROM t ORDER BY n DESC"])
def test_a_damaged_page_fails_its_checksum(con: sortie.Connection, query: str) -> None:
    options = {"write_page_checksum": True, "compression": "none", "use_dictionary": False}
    pq.write_table(pa.table({"n": range(1000)}), "t.parquet", **options)
    con.register("t", "t.parquet")
    assert sum(values(con, query)) == 499_500
    damaged = bytearray(Path("t.parquet").read_bytes())
    damaged[4000] ^= 1
    write("t.parquet", bytes(damaged))
    with pytest.raises(sortie.Error, match="column n of .*t.parquet.*checksum"):
        values(con, query)


def test_the_index_of_pandas_does_not_outlive_its_rows(con: sortie.Connection) -> None:
    frame = pd.DataFrame({"id": [0, 1, 2], "n": [30, 10, 20]}).set_index("id")
    con.register("t", pa.Table.from_pandas(frame, preserve_index=True))
    con.register("ranged", pd.DataFrame({"n": [30, 10, 20]}, index=range(5, 8)))
    assert con.sql("SELECT * FROM t ORDER BY n").to_pandas()["id"].tolist() == [1, 2, 0]
    assert con.sql("SELECT * FROM ranged ORDER BY n").to_pandas().index.tolist() == [0, 1, 2]
    con.sql("COPY (SELECT * FROM ranged ORDER BY n) TO 'out.parquet'")
    assert pq.read_schema("out.parquet").pandas_metadata is None


ONE = pa.table({"n": [1]})


@pytest.mark.parametrize(
    ("files", "name", "cause"),
    [
        ({}, "none/*.csv", "no table or file 'none/\\*.csv'"),
        ({}, "a[.csv", "cannot read 'a\\[.csv'"),
        ({}, "ftp://host/t.csv", "only s3://"),
        ({"t.csv": ""}, "t.csv", "is empty"),
        ({"t.txt": "n,s\n1,a long line\n"}, "t.txt", "STORED AS CSV"),
        ({"d/a.parquet": ONE, "d/notes.txt": "Some notes on trips"}, "d/", "notes.txt in 'd/'"),
        ({"d/a.csv": "n\n1", "d/notes.txt": "Trips\nof May"}, "d/", "notes.txt.*none of the"),
        ({"d/a.parquet": ONE, "d/b.parquet": ""}, "d/", "b.parquet in 'd/': it is empty"),
        ({"d/a.csv": "n\n1", "d/b.json": "{}"}, "d/", "another kind"),
        ({"d/a.parquet": ONE, "d/k=1/b.parquet": ONE}, "d/", "partition columns"),
        ({"d/data/a.parquet": ONE, "d/metadata/v1.metadata.json": "{}"}, "d/", "Iceberg"),
        ({"d/a.parquet": ONE, "d/.hoodie/hoodie.properties": "a"}, "d/", "Hudi"),
        ({"d/a.parquet": ONE, "d/.hoodie/hoodie.properties": "a"}, "d/*.parquet", "Hudi"),
    ],
)
def test_what_would_be_garbage_is_an_error(
    con: sortie.Connection, files: dict[str, Any], name: str, cause: str
) -> None:
    for path, contents in files.items():
        write(path, contents)
    with pytest.raises(sortie.Error, match=cause):
        read(con, f"'{name}'")
