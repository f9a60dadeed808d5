"""What `COPY` and `INSERT` write, as other programs read it."""

import gzip
import json
import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import sortie

from files import read, values, write

KEYS = {
    "k": [0, None, 25, 0],
    "day": [date(2024, 1, 2), date(2023, 1, 1), None, None],
    "city": ["a/b=c %", None, "São Paulo", "R&D"],
    "at": [datetime(2024, 1, 2, 3, 4, 5), None, datetime(2024, 1, 2, 3, 4, 5, 678000), None],
}


@pytest.mark.parametrize("key", KEYS)
def test_others_read_our_partitions(con: sortie.Connection, key: str) -> None:
    table = pa.table({"n": range(4), key: KEYS[key]})
    con.register("t", table)
    con.sql(f"COPY t TO 'out/' STORED AS PARQUET PARTITIONED BY (\"{key}\")")
    hive = ds.partitioning(table.select([key]).schema, flavor="hive")
    readings = {
        "sortie": con.sql("SELECT * FROM 'out/'").to_arrow(),
        "pyarrow": ds.dataset("out", partitioning=hive).to_table(),
        "polars": pl.read_parquet("out", hive_partitioning=True).to_arrow(),
        "duckdb": pa.table(duckdb.read_parquet("out/*/*.parquet", hive_partitioning=True)),
    }
    for reader, found in readings.items():
        assert sorted(found.to_pylist(), key=lambda row: row["n"]) == table.to_pylist(), reader


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "tsv.zst", "csv.bz2", "json.xz", "json.gz"])
def test_others_read_our_text(con: sortie.Connection, ending: str) -> None:
    name, count = f"out.{ending}", 70_000  # More rows than one chunk has.
    level = "OPTIONS (compression_level 1)"
    con.sql(f"COPY (SELECT value AS n, 'a,\"b' AS s FROM range({count})) TO '{name}' {level}")
    if "json" in ending:
        frames = [pd.read_json(name, lines=True)]
    elif "zst" in ending:
        frames = [pl.read_csv(name, separator="\t").to_pandas()]
    else:
        frames = [pd.read_csv(name)]
    if ending.endswith(("csv", "gz", "zst")):
        frames.append(duckdb.sql(f"SELECT * FROM '{name}'").df())
    for frame in [*frames, con.sql(f"SELECT * FROM '{name}'").to_pandas()]:
        assert sorted(frame["n"]) == list(range(count)) and set(frame["s"]) == {'a,"b'}


def test_json_can_be_one_array(con: sortie.Connection) -> None:
    for count in [0, 70_000]:
        rows = f"SELECT value AS n FROM range({count})"
        con.sql(f"COPY ({rows}) TO 'out.json' OPTIONS (newline_delimited false)")
        assert sorted(row["n"] for row in json.loads(Path("out.json").read_text())) == [
            *range(count)
        ]


def test_sorting_columns_name_the_leaves(con: sortie.Connection) -> None:
    rows = "SELECT {a: 1, b: 2} AS s, value % 2 AS k, -value AS n FROM range(9) ORDER BY k, n DESC"
    con.sql(f"COPY ({rows}) TO 'out/' STORED AS PARQUET PARTITIONED BY (k)")
    footer = pq.read_metadata(next(Path("out/k=0").iterdir()))
    (key,) = footer.row_group(0).sorting_columns
    assert (footer.schema.column(key.column_index).name, key.descending) == ("n", True)


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("000000_0", pa.table({"n": [1], "s": ["a,b"]})),
        ("a.tsv", "n\ts\n1\ta,b\n"),
        ("a.csv.gz", gzip.compress(b"n;s\n1;a,b\n")),
        ("a.json", '[{"n": 1, "s": "a,b"}]'),
    ],
)
def test_insert_writes_the_table_s_format(con: sortie.Connection, name: str, contents: Any) -> None:
    write(f"d/{name}", contents)
    con.register("t", "d/")
    con.sql("INSERT INTO t VALUES (2, 'c,d')")
    assert read(con, "t") == read(con, "'d/'") == [{"n": 1, "s": "a,b"}, {"n": 2, "s": "c,d"}]
    con.sql("INSERT OVERWRITE t SELECT n * 10, s FROM t")
    assert values(con, "SELECT n FROM t ORDER BY n") == [10, 20]
    (file,) = Path("d").iterdir()
    if name == "a.csv.gz":
        assert gzip.decompress(file.read_bytes()).startswith(b"n;s\n")
    con.register("pattern", "d/*")
    with pytest.raises(sortie.Error, match="cannot insert into the pattern"):
        con.sql("INSERT INTO pattern VALUES (1, 'a')")


@pytest.mark.parametrize("other", ["d/load.py", "d/export.csv.py", "d/Makefile", "elsewhere/b.csv"])
def test_overwriting_removes_nothing_but_the_data(con: sortie.Connection, other: str) -> None:
    con.sql("CREATE EXTERNAL TABLE t (n INT) STORED AS CSV LOCATION 'd/'")
    con.sql("INSERT INTO t VALUES (1)")
    write(other, "n\n2\n")
    if other.startswith("elsewhere"):
        Path("d/link").symlink_to("../elsewhere")
    before = sorted(Path().rglob("*"))
    copy = "COPY (VALUES (3)) TO 'd/' STORED AS CSV OPTIONS (overwrite true)"
    for statement in ["INSERT OVERWRITE t VALUES (3)", copy]:
        with pytest.raises(sortie.Error, match="overwriting removes"):
            con.sql(statement)
    assert sorted(Path().rglob("*")) == before


def test_a_pipe_is_written_into_and_a_file_keeps_its_mode(con: sortie.Connection) -> None:
    os.mkfifo("pipe.csv")
    with ThreadPoolExecutor() as threads:
        received = threads.submit(Path("pipe.csv").read_text)
        con.sql("COPY (SELECT 1 AS n) TO 'pipe.csv'")
        assert received.result() == "n\n1\n" and Path("pipe.csv").is_fifo()
    Path("private.csv").touch(0o600)
    Path("link.csv").symlink_to("private.csv")
    con.sql("COPY (SELECT 1 AS n) TO 'link.csv'")
    assert stat.S_IMODE(os.stat("private.csv").st_mode) == 0o600
    assert Path("private.csv").read_text() == "n\n1\n"


def test_a_failed_write_gives_its_cause(con: sortie.Connection) -> None:
    with pytest.raises(sortie.Error, match="cannot write /dev/full: No space left"):
        con.sql("COPY (SELECT * FROM range(1000000)) TO '/dev/full' STORED AS CSV")


@pytest.mark.parametrize("order", ["ORDER BY day", ""])
def test_a_thousand_partitions_fit_into_little_memory(order: str) -> None:
    count, days = 365_000, 1095
    write("t.parquet", pa.table({"day": [n * 7 % days for n in range(count)], "n": range(count)}))
    copy = f"""COPY (SELECT *, n / 3.0 AS x FROM 't.parquet' {order}) TO 'out/' STORED AS PARQUET
        PARTITIONED BY (day)"""
    subprocess.run(["sortie", "-m300M", "-qc", f"SET gpu.placement = never; {copy}"], check=True)
    assert len(list(Path("out").glob("*/*"))) == days
    right = "SELECT count(*) FROM 'out/*/*.parquet' WHERE day = n * 7 % 1095"
    assert duckdb.sql(right).fetchall() == [(count,)]
