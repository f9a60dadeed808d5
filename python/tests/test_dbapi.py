"""PEP 249, the libraries that build on it, and a result's schema and files."""

import os
from datetime import date
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sortie

SORT = "SELECT * FROM t ORDER BY id"
ENDLESS = "SELECT * FROM range(1000000000000000)"
FAILS_LATE = "SELECT 1 / (value - 300000) FROM range(400000)"


@pytest.fixture
def expected(con, rows):
    """The rows of SORT, whose table comes in several batches."""
    con.register("t", rows)
    con.sql("SET datafusion.execution.batch_size = 1300")
    return duckdb.from_arrow(rows).query("t", SORT).fetchall()


def test_the_module_has_what_the_pep_asks_for():
    assert (sortie.apilevel, sortie.threadsafety, sortie.paramstyle) == ("2.0", 2, "qmark")
    assert sortie.Error.__bases__ == sortie.Warning.__bases__ == (Exception,)
    assert sortie.InterfaceError.__bases__ == sortie.DatabaseError.__bases__ == (sortie.Error,)
    for kind in ["Data", "Operational", "Integrity", "Internal", "Programming", "NotSupported"]:
        assert getattr(sortie, f"{kind}Error").__bases__ == (sortie.DatabaseError,)
    moment = sortie.TimestampFromTicks(1e9)
    assert (sortie.DateFromTicks(1e9), sortie.TimeFromTicks(1e9)) == (moment.date(), moment.time())
    assert sortie.Date(2024, 2, 29) == date(2024, 2, 29) and sortie.Binary(b"a") == b"a"


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("SELEC 1", sortie.ProgrammingError),
        ("SELECT * FROM missing", sortie.ProgrammingError),
        ("SELECT missing", sortie.ProgrammingError),
        ("SELECT CAST('a' AS INT)", sortie.DataError),
        (FAILS_LATE, sortie.DataError),
        ("CREATE TABLE n (n INT NOT NULL); INSERT INTO n VALUES (NULL)", sortie.IntegrityError),
        ("CREATE TABLE n (n INT NOT NULL); INSERT INTO n SELECT NULL", sortie.IntegrityError),
        ("COPY (SELECT 1) TO 'file/a.csv'", sortie.OperationalError),
        ("ALTER TABLE t RENAME TO u", sortie.NotSupportedError),
    ],
)
def test_a_failure_has_its_class(con, sql, error):
    Path("file").touch()
    with pytest.raises(error):
        con.execute(sql).fetchall()
    with pytest.raises(error):
        con.sql(f"DROP TABLE IF EXISTS n; {sql}").to_arrow()


def test_each_row_is_fetched_once_in_any_form(con, expected):
    cursor = con.cursor()
    assert cursor.execute(SORT) is cursor and cursor.connection is con
    found = [cursor.fetchone(), *cursor.fetchmany(), *cursor.fetchmany(0), next(cursor)]
    cursor.arraysize = 1500
    found += cursor.fetchmany()
    found += pl.DataFrame(cursor.to_arrow(1200)).rows()
    assert found == expected[:2703]
    assert cursor.fetchone() == expected[2703] and cursor.to_polars().rows() == expected[2704:]
    assert (cursor.fetchone(), cursor.fetchmany(), cursor.fetchall()) == (None, [], [])
    assert list(cursor.execute(SORT)) == cursor.execute(SORT).fetchall() == expected
    assert cursor.execute(SORT).to_polars().rows() == expected
    assert cursor.to_polars().is_empty() and cursor.fetchall() == []
    assert list(cursor.execute(SORT).to_pandas()["id"]) == list(range(3000))
    with pytest.raises(sortie.ProgrammingError, match="cannot fetch -1 rows"):
        cursor.fetchmany(-1)


def test_a_result_can_be_fetched_too(con, expected):
    result = con.sql(SORT)
    assert [result.fetchone(), *result.fetchmany(2), *result.fetchall()] == expected
    assert result.fetchall() == expected


def test_fetching_streams_and_cursors_are_independent(con):
    first, second = con.execute(ENDLESS), con.execute(ENDLESS)
    assert first.fetchone() == (0,) and len(second.fetchmany(100_000)) == 100_000
    assert (first.fetchone(), second.fetchone()) == ((1,), (100_000,))


def test_a_cursor_reads_the_rows_of_when_it_executed(con):
    cursor = con.execute("CREATE TABLE t AS SELECT 1 AS n; SELECT * FROM t")
    con.execute("INSERT INTO t VALUES (2)")
    assert cursor.fetchall() == [(1,)]


def test_a_late_failure_is_never_the_end_of_the_rows(con):
    cursor = con.execute(FAILS_LATE)
    for fetch in [cursor.to_arrow, cursor.fetchone, cursor.fetchall, cursor.to_polars]:
        with pytest.raises(sortie.DataError, match="Divide by zero"):
            fetch()
    assert cursor.execute("SELECT 1").fetchall() == [(1,)]


def test_description_and_rowcount(con):
    cursor = con.cursor()
    assert (cursor.description, cursor.rowcount) == (None, -1)
    with pytest.raises(sortie.ProgrammingError, match="call execute"):
        cursor.fetchone()
    cursor.execute("CREATE TABLE t (n DECIMAL(5, 2) NOT NULL, s TEXT, d DATE, b BYTEA)")
    assert (cursor.description, cursor.rowcount, cursor.fetchall()) == (None, -1, [])
    insert = "INSERT INTO t (n, s) VALUES (?, ?)"
    assert cursor.executemany(insert, ((n, str(n)) for n in range(5))).rowcount == 5
    assert cursor.executemany(insert, []).rowcount == 0
    assert cursor.execute("UPDATE t SET s = NULL WHERE n < ?", [2]).rowcount == 2
    assert cursor.execute("DELETE FROM t WHERE n = $n", {"n": 4}).rowcount == 1
    assert cursor.execute("COPY t TO 't.parquet'").rowcount == 4
    assert cursor.execute("SELECT * FROM t").rowcount == -1
    assert cursor.description[0] == ("n", pa.decimal128(5, 2), None, None, 5, 2, False)
    kinds = [sortie.NUMBER, sortie.STRING, sortie.DATETIME, sortie.BINARY, sortie.ROWID]
    for column, kind in zip(cursor.description, kinds, strict=False):
        assert [it for it in kinds if column[1] == it] == [kind]


def test_with_closes(expected, con):
    with con as same:
        with same.cursor() as closed:
            closed.execute(ENDLESS).fetchone()
        left_open, result = con.execute(ENDLESS), con.sql(SORT)
        con.commit()
        with pytest.raises(sortie.NotSupportedError, match="no transactions"):
            con.rollback()
        with pytest.raises(sortie.InterfaceError, match="cursor is closed"):
            closed.execute("SELECT 1")
    con.close()
    for use in [con.cursor, con.commit, left_open.fetchone, lambda: con.sql("SELECT 1")]:
        with pytest.raises(sortie.InterfaceError, match="is closed"):
            use()
    assert result.fetchall() == expected


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_pandas_read_sql(con, rows, expected):
    peer = duckdb.connect()
    peer.from_arrow(rows).create("t")
    for limit in [2500, 0]:
        sql, values = "SELECT * FROM t WHERE id < ? ORDER BY id", [limit]
        found = pd.read_sql(sql, con, params=values)
        pd.testing.assert_frame_equal(found, pd.read_sql(sql, peer, params=values))
    assert [len(chunk) for chunk in pd.read_sql(SORT, con, chunksize=2000)] == [2000, 1000]


def test_polars_read_database_fetches_no_tuples(con, expected, monkeypatch):
    for method in ["fetchall", "fetchmany"]:
        monkeypatch.delattr(sortie.Cursor, method)
    options = {"parameters": [2500]}
    for source in [con, con.cursor()]:
        frame = pl.read_database(f"{SORT} LIMIT ?", source, execute_options=options)
        assert frame.rows() == expected[:2500] and frame.schema["n"] == pl.Int32
    assert pl.read_database(f"{SORT} LIMIT 0", con).schema == frame.schema
    frames = list(pl.read_database(SORT, con, iter_batches=True, batch_size=2000))
    assert [it.rows() for it in frames] == [expected[:2000], expected[2000:]]


def test_polars_fetches_tuples_if_its_table_of_drivers_changes(con, expected, monkeypatch):
    drivers = pl.io.database._arrow_registry.ARROW_DRIVER_REGISTRY
    monkeypatch.delitem(drivers, "sortie", raising=False)
    monkeypatch.setitem(drivers, "duckdb", [{"other": "keys"}])
    assert pl.read_database(SORT, con).rows() == expected and "sortie" not in drivers


def test_a_schema_is_known_without_a_run(con, expected):
    assert con.sql(f"SELECT count(*) AS n FROM ({ENDLESS}) WHERE value % 7 = 0").schema.names == [
        "n"
    ]
    assert con.sql(FAILS_LATE).schema.types == [pa.int64()]
    for sql in [SORT, "SELECT n FROM t UNION ALL SELECT x FROM t"]:
        assert con.sql(sql).schema == con.sql(sql).to_arrow().schema


def test_write_parquet(con, expected, monkeypatch):
    path = Path("it's'; DROP TABLE t; --.csv")
    assert con.sql(SORT).write_parquet(path, compression="snappy") == 3000
    assert pl.DataFrame(pq.read_table(path)).rows() == expected
    assert pq.read_metadata(path).row_group(0).column(0).compression == "SNAPPY"

    monkeypatch.setenv("HOME", os.getcwd())
    result = con.sql('SELECT id, id % ? AS "Key" FROM t', [2])
    result.write_parquet("~/parts/", partition_by="Key")
    with pytest.raises(sortie.Error, match="overwrite"):
        result.write_parquet("parts/", partition_by=["Key"])
    result.write_parquet("parts/", partition_by=["Key"], overwrite=True)
    counts = duckdb.sql("SELECT Key, count(*) FROM 'parts/*/*.parquet' GROUP BY 1 ORDER BY 1")
    assert counts.fetchall() == [(0, 1500), (1, 1500)]


def test_write_parquet_writes_all_or_nothing(con):
    Path("old.parquet").write_text("old")
    for path in ["old.parquet", "new.parquet"]:
        with pytest.raises(sortie.DataError, match="Divide by zero"):
            con.sql(FAILS_LATE).write_parquet(path)
    for options, cause in [({"speed": 1}, "speed"), ({"partition_by": "nope"}, "nope")]:
        with pytest.raises(sortie.ProgrammingError, match=cause):
            con.sql("SELECT 1").write_parquet("new.parquet", **options)
    assert Path("old.parquet").read_text() == "old" and not Path("new.parquet").exists()
