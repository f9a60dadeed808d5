"""Folders, patterns, partitions, CSV and JSON."""

import bz2
import gzip
import json
import lzma
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sortie

CSV = 'n,s\n2,"b, c"\n1,é\n'
ROWS = [{"n": 1, "s": "é"}, {"n": 2, "s": "b, c"}]


def write(name: str, contents: str | bytes | pa.Table) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(contents, pa.Table):
        pq.write_table(contents, name)
    else:
        Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)


def read(con: sortie.Connection, table: str) -> Any:
    return con.sql(f"SELECT * FROM {table} ORDER BY 1").to_arrow().to_pylist()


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


def test_each_query_sees_the_files_that_are_there(con: sortie.Connection) -> None:
    write("data/a.csv", "n\n1\n")
    con.sql("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'data/'")
    con.register("one", "data/a.csv")
    write("data/b.csv", "n\n2\n")
    con.sql("INSERT INTO t VALUES (3)")
    Path("data/a.csv").unlink()
    assert read(con, "t") == [{"n": 2}, {"n": 3}]
    with pytest.raises(sortie.Error, match="no file at 'data/a.csv' any more"):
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


def test_every_csv_file_of_a_table_is_looked_at(con: sortie.Connection) -> None:
    write("d/1.csv", "n,s\n1,a\n")
    write("d/2.csv", 'n,s\n007,"' + "5,b\n" * 300 + '"\n')
    con.sql("SET datafusion.optimizer.repartition_file_min_size = 1")
    assert [row["n"] for row in read(con, "'d/'")] == ["007", "1"]
    con.register("t", "d/*.csv")
    with pytest.raises(sortie.Error, match="cannot insert into the pattern"):
        con.sql("INSERT INTO t VALUES ('1', 'a')")
    write("d/3.csv", "s,n\n1,2\n")
    with pytest.raises(sortie.Error, match="3.csv.*another header"):
        read(con, "t")


@pytest.mark.parametrize(
    ("name", "contents"),
    {
        "t.csv": CSV,
        "excel.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
        "t.tsv": "n\ts\n2\tb, c\n1\té",
        "t.csv.gz": gzip.compress(CSV.encode()),
        "t.csv.bz2": bz2.compress(CSV.encode()),
        "t.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
        "t.jsonl": "\n".join(map(json.dumps, ROWS)),
        "t.ndjson.xz": lzma.compress("\n".join(map(json.dumps, ROWS)).encode()),
        "array.json": json.dumps(ROWS, indent=2),
        "no_ending": pa.Table.from_pylist(ROWS),
    }.items(),
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_the_name_tells_the_format(con: sortie.Connection, name: str, contents: Any) -> None:
    write(name, contents)
    assert read(con, f"'{name}'") == ROWS


@pytest.mark.parametrize(
    ("contents", "option", "value", "expected"),
    [
        ("n;s\n2;b, c\n1;é\n", "delimiter", ";", ROWS),
        ("n\ts\n2\tb, c\n1\té\n", "delimiter", r"\t", ROWS),
        ("2,b\n2,b\n", "has_header", "false", [{"column_1": 2, "column_2": "b"}] * 2),
        ("n,s\n1\n2,b\n", "truncated_rows", "true", [{"n": 1, "s": None}, {"n": 2, "s": "b"}]),
    ],
)
def test_the_option_that_an_error_names_reads_the_file(
    con: sortie.Connection, contents: str, option: str, value: str, expected: Any
) -> None:
    write("t.csv", contents)
    table = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv'"
    for sql in ["SELECT * FROM 't.csv'", table]:
        with pytest.raises(sortie.Error) as error:
            con.sql(sql)
        assert f"OPTIONS ({option} '{value}')" in str(error.value)
    con.sql(f"{table} OPTIONS ({option} '{value}')")
    con.register("u", "t.csv", **{option: value})
    assert read(con, "t") == read(con, "u") == expected


def test_a_note_says_why_numbers_are_text(
    con: sortie.Connection, caplog: pytest.LogCaptureFixture
) -> None:
    write("t.csv", "n,s\n9,a\nn/a,b\n10,3\n")
    assert [row["n"] for row in read(con, "'t.csv'")] == ["10", "9", "n/a"]
    assert caplog.messages == ['the CSV column "n" is text, since "n/a" is no number']


def test_no_value_is_lost_to_a_guessed_type(con: sortie.Connection) -> None:
    write("t.csv", "n,zip,late\n" + "1,02134,\n" * 20_001 + "0,10001,here\n")
    first = con.sql("SELECT * FROM 't.csv' WHERE n = 0 OR zip = '02134' ORDER BY n LIMIT 2")
    assert first.to_polars().rows() == [(0, "10001", "here"), (1, "02134", None)]
    write("t.json", '{"n": 1}\n' * 2000 + '{"n": 0.5, "late": true}\n')
    assert read(con, "'t.json'")[0] == {"n": 0.5, "late": True}

    write("u.json", json.dumps([{"n": 1, "s": "]" * 1000}] * 2000 + [{"n": 0.5}], indent=1))
    assert read(con, "'u.json'")[0] == {"n": 0.5, "s": None}

    write("u.csv", "n\n" + "1\n" * 20_001 + "0.5\n")
    with pytest.raises(sortie.Error, match="schema_infer_max_rec"):
        read(con, "'u.csv'")
    con.register("u", "u.csv", schema_infer_max_rec=10**9)
    assert read(con, "u")[0] == {"n": 0.5}


@pytest.mark.parametrize(
    ("files", "name", "cause"),
    [
        ({}, "none/*.csv", "no table or file 'none/\\*.csv'"),
        ({}, "a[.csv", "cannot read 'a\\[.csv'"),
        ({}, "ftp://host/t.csv", "only s3://"),
        ({"t.csv": ""}, "t.csv", "is empty"),
        ({"t.txt": CSV}, "t.txt", "STORED AS CSV"),
        ({"t.csv": CSV.encode("utf-16")}, "t.csv", "not UTF-8"),
        ({"t.csv": CSV.encode("latin-1")}, "t.csv", "not UTF-8"),
        ({"t.csv": "Sales\n" + CSV}, "t.csv", "line 2 has 2 field.*title"),
        ({"t.csv": "n,n\na,b\n"}, "t.csv", 'two columns are named "n"'),
        ({"t.csv": 'n,s\n1,"5 inch\n2,b\n'}, "t.csv", "quote on line 2 is never closed"),
        ({"t.csv": "name;price, eur\nx;1,5\n"}, "t.csv", "separated by ';'"),
        ({"t.csv.gz": CSV}, "t.csv.gz", "cannot read 't.csv.gz'"),
        ({"t.json": json.dumps(ROWS[0], indent=2)}, "t.json", "a line of its own"),
        ({"t.json": json.dumps(ROWS)[:-1]}, "t.json", "does not end"),
        ({"t.json": "[1, 2]"}, "t.json", "to be an object"),
        ({"d/a.csv": CSV, "d/b.csv": "s,n\n3,4\n"}, "d/", "b.csv in 'd/'.*header differs"),
        ({"d/a.csv": CSV, "d/b.json": "{}"}, "d/", "another kind"),
        ({"d/a.csv": CSV, "d/k=1/b.csv": CSV}, "d/", "partition columns"),
    ],
)
def test_what_would_be_garbage_is_an_error(
    con: sortie.Connection, files: dict[str, Any], name: str, cause: str
) -> None:
    for path, contents in files.items():
        write(path, contents)
    with pytest.raises(sortie.Error, match=cause):
        read(con, f"'{name}'")
