"""Values for `?`, `$1` and `$name`, against DuckDB."""

import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sortie

HOSTILE = "'; DROP TABLE t; --"
NOON = datetime(2024, 2, 29, 12, 0, 0, 123456)
NANOSECOND = pd.Timestamp("1969-12-31 23:59:59.000000001")

PLAIN = [
    (None, pa.null()),
    (True, pa.bool_()),
    (-(2**63), pa.int64()),
    (2**63, pa.decimal128(19, 0)),
    (0.1, pa.float64()),
    (float("-inf"), pa.float64()),
    (Decimal("-12.340"), pa.decimal128(5, 3)),
    (Decimal("0.001"), pa.decimal128(3, 3)),
    (Decimal("1E+3"), pa.decimal128(4, 0)),
    (Decimal("9" * 50 + ".5"), pa.decimal256(51, 1)),
    ("é\0\\'\"?$1", pa.string()),
    (b"\0\xff", pa.binary()),
    (date(1, 1, 1), pa.date32()),
    (time(23, 59, 59, 999999), pa.time64("us")),
    (NOON, pa.timestamp("us")),
    (datetime.max, pa.timestamp("us")),
    (NOON.replace(tzinfo=timezone(timedelta(hours=-5.5))), pa.timestamp("us", "UTC")),
    (timedelta(days=-3, microseconds=1), pa.duration("us")),
    (NANOSECOND, pa.timestamp("ns")),
    (pd.Timedelta(-1, "ns"), pa.duration("ns")),
    ([], pa.list_(pa.null())),
    ([1, None, 2.5], pa.list_(pa.float64())),
    ([Decimal("10.5"), Decimal("0.25")], pa.list_(pa.decimal128(4, 2))),
    ([["a"], [], None], pa.list_(pa.list_(pa.string()))),
    ([NOON.date(), None], pa.list_(pa.date32())),
]


@pytest.mark.parametrize(("value", "data_type"), PLAIN, ids=repr)
def test_a_value_comes_back_with_its_type(con, value, data_type):
    column = con.sql("SELECT ?", [value]).to_arrow()["$1"]
    assert (column.to_pylist(), column.type) == ([value], data_type)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.int8(-3), pa.scalar(-3)),
        (np.uint64(2**64 - 1), pa.scalar(Decimal(2**64 - 1))),
        (np.float32(0.5), pa.scalar(0.5)),
        (np.float64(0.1), pa.scalar(0.1)),
        (np.bool_(True), pa.scalar(True)),
        (np.str_("a"), pa.scalar("a")),
        (np.datetime64("2024-02-29"), pa.scalar(NOON.date())),
        (np.datetime64(1, "ns"), pa.scalar(1, pa.timestamp("ns"))),
        (np.timedelta64(2, "h"), pa.scalar(timedelta(hours=2))),
        (np.datetime64("NaT"), pa.scalar(None)),
        (np.arange(3), pa.scalar([0, 1, 2])),
        (pd.NA, pa.scalar(None)),
        (pd.NaT, pa.scalar(None)),
        (bytearray(b"a"), pa.scalar(b"a")),
        ((1, 2), pa.scalar([1, 2])),
        *[
            (scalar, scalar)
            for scalar in [
                pa.scalar(7, pa.uint8()),
                pa.scalar(None, pa.int16()),
                pa.scalar(1, pa.timestamp("s", "Asia/Tokyo")),
                pa.scalar({"a": [1]}),
                pa.scalar((1, 2, 3), pa.month_day_nano_interval()),
            ]
        ],
    ],
    ids=repr,
)
def test_scalars_of_other_libraries(con, value, expected):
    assert con.sql("SELECT $v AS v", {"v": value}).to_arrow()["v"][0].equals(expected)


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("SELECT id FROM t WHERE n > ? AND s = ? ORDER BY id LIMIT ? OFFSET ?", [3, "é", 9, 2]),
        ("SELECT id, n * $2 FROM t WHERE n BETWEEN $1 AND $1 + $2 ORDER BY id", (-3, 2)),
        ("SELECT id FROM t WHERE s LIKE $p OR x > $x ORDER BY id", {"x": 1.5, "p": "sh%"}),
        ("SELECT ?, ?, ? + 1, '?', ? /* ? */ -- ?", [1, 1, 1, "1"]),
        ("SELECT id FROM t WHERE n > ? ORDER BY id", [48.5]),
        ("SELECT id FROM t WHERE n IN (?, ?, ?) ORDER BY id", [1, None, 2]),
        ("SELECT id FROM t WHERE n = ANY(?) ORDER BY id", [[1, 2]]),
        ("SELECT id FROM t WHERE n IN (SELECT unnest(?)) ORDER BY id", [[1, 2]]),
        ("SELECT id FROM t WHERE n IS NOT DISTINCT FROM ? AND id < ? ORDER BY id", [None, 99]),
        ("SELECT ? AS v UNION ALL SELECT ? ORDER BY v", [2, 1.5]),
        ("SELECT * FROM (VALUES (?, ?), (?, ?)) v(a, b) ORDER BY a", [2, None, 1.5, "x"]),
        ("WITH c AS (SELECT ? AS a) SELECT ?, a, (SELECT ?) FROM c", [1, 2, 3]),
        ("FROM (SELECT ? AS a) SELECT ?, a", [1, 2]),
        ("SELECT CASE WHEN ? THEN ? ELSE ? END, [?, ?]", [False, "a", "b", 1, 2]),
        ("SELECT n % $1 AS k, count(*) FROM t GROUP BY n % $1 ORDER BY k", [7]),
        ("SELECT lag(n, ?, ?) OVER (ORDER BY id) FROM t ORDER BY id", [2, 0]),
        ("SELECT count(n) OVER (ORDER BY id ROWS ? PRECEDING) FROM t ORDER BY id", [3]),
        ("SELECT * FROM range(?)", [3]),
        (
            "SELECT (?)[?], trim(?), substring(? FROM ? FOR ?), -?",
            [[4, 5], 2, " a", "abc", 2, 1, 3],
        ),
        ("SELECT extract(day FROM ?), position(? IN ?), ?::INT", [NOON, "b", "abc", "7"]),
        ("SELECT date_part(?, ?), ? + ?", ["year", NOON, NOON, timedelta(hours=13)]),
        ("SELECT $1 + $2, $2 + $1, $1 - $2", [NOON.date(), timedelta(hours=25)]),
        ("SELECT $1 - $2 > $3", [NOON, NOON - timedelta(days=2), timedelta(days=1)]),
        (
            "SELECT count(*) OVER (ORDER BY d RANGE $3 PRECEDING) AS n "
            "FROM (VALUES ($1), ($1 + $3), ($2)) v(d) ORDER BY d",
            [NOON, NOON + timedelta(days=5), timedelta(days=2)],
        ),
        ("SELECT ? = TIMESTAMPTZ '2024-02-29 13:00:00.123456+01:00'", [NOON.replace(tzinfo=UTC)]),
    ],
)
def test_parameters_mean_what_they_do_in_duckdb(rows, sql, values):
    con, peer = sortie.connect({"gpu.placement": "always"}), duckdb.connect()
    con.register("t", rows)
    peer.register("t", rows)
    assert con.sql(sql, values).fetchall() == peer.execute(sql, values).fetchall()


def test_a_query_with_parameters_runs_on_the_gpu(con, rows):
    pq.write_table(rows, "t.parquet")
    sql = "SELECT id FROM 't.parquet' WHERE n > {} ORDER BY x, id LIMIT {}"
    plan = con.sql(sql.format("?", "?"), [3, 2000]).explain()
    assert "GpuSortExec" in plan and plan == con.sql(sql.format(3, 2000)).explain()
    assert "n@0 > 3" in str(
        con.sql("EXPLAIN SELECT n FROM 't.parquet' WHERE n > ?", [3]).fetchall()
    )


def test_a_value_is_never_sql(con):
    con.sql("CREATE TABLE t (n INT, s TEXT); INSERT INTO t VALUES (?, ?)", [1, HOSTILE])
    con.sql("INSERT INTO t (s, n) SELECT $s || s, $n FROM t WHERE s = $s", {"n": 2, "s": HOSTILE})
    con.sql("UPDATE t SET n = ? WHERE s = ?", [3, HOSTILE])
    con.sql("DELETE FROM t WHERE s = ?", ["' OR '' = '"])
    con.sql("CREATE TABLE u AS SELECT *, ? AS c FROM t", [HOSTILE])
    con.sql("COPY (SELECT *, ? AS d FROM u ORDER BY n) TO 'u.parquet'", [HOSTILE])
    assert duckdb.sql("FROM 'u.parquet'").fetchall() == [
        (2, HOSTILE * 2, HOSTILE, HOSTILE),
        (3, HOSTILE, HOSTILE, HOSTILE),
    ]
    assert con.sql("SELECT count(*) FROM t").fetchone() == (2,)


def test_parameters_name_files_and_their_options(con):
    names = [f"{HOSTILE}.csv", "b.csv"]
    for name in names:
        Path(name).write_text("1;2\n")
    sql = "SELECT * FROM read_csv(?, delimiter => ?, has_header => ?)"
    assert con.sql(sql, [names[0], ";", False]).fetchall() == [(1, 2)]
    assert con.sql(sql, [names, ";", False]).fetchall() == [(1, 2)] * 2


def test_parameters_stand_where_datafusion_takes_only_literals(con):
    con.sql("SET gpu.chunk_rows = ?", [9])
    assert con.sql("SHOW gpu.chunk_rows").fetchall() == [("gpu.chunk_rows", "9")]
    sql = "SELECT $t + INTERVAL $n DAY, date_bin(INTERVAL $span, $t), $t AT TIME ZONE $zone"
    values = {"t": NOON, "n": -2, "span": timedelta(days=1), "zone": "UTC", "unused": 0}
    expected = NOON - timedelta(days=2), datetime(2024, 2, 29), NOON.replace(tzinfo=UTC)
    assert con.sql(sql, values).fetchone() == expected


def test_prepare_keeps_its_own_placeholders(con):
    con.sql("PREPARE twice(BIGINT) AS SELECT $1 * 2")
    assert con.sql("EXECUTE twice(?)", [4]).fetchall() == [(8,)]


@pytest.mark.parametrize(
    ("sql", "values", "cause"),
    [
        ("SELECT ?", None, r"takes 1 parameter\(s\), but got 0"),
        ("SELECT ?, ?", [1, 2, 3], r"takes 2 parameter\(s\), but got 3"),
        ("SELECT $2", [1], r"takes 2 parameter\(s\), but got 1"),
        ("SELECT 1", [1], r"takes 0 parameter\(s\), but got 1"),
        ("SELECT $0", [], r"no value for the parameter \$0"),
        ("SELECT $a, $b", {"a": 1}, r"no value for the parameter \$b"),
        ("SELECT $a", [1], r"\$a needs its value in a mapping"),
        ("SELECT ?, $1", [1], r"both \? and \$1"),
        ("SELECT ?; SELECT ?", [1], "only the last statement"),
        ("CREATE VIEW v AS SELECT ?", [1], "a view cannot have parameters"),
        ("SELECT 1 AS n ORDER BY ?", ["n"], "cannot name a column to ORDER BY"),
        ("SELECT 1 AS n GROUP BY ?", [1], "cannot name a column to GROUP BY"),
        ("SELECT ?", "a", "a sequence or a mapping, not as str"),
        ("SELECT ?", {1}, "a sequence or a mapping, not as set"),
        ("SELECT ?, ?", [1, object()], r"\$2: values of type object are not supported"),
        ("SELECT $a", {"a": [1j]}, r"\$a: values of type complex"),
        ("SELECT ?", [[1, "2"]], "mixes strings with other values"),
        ("SELECT ?", [[True, NOON]], "mixes Boolean and Timestamp"),
        ("SELECT ?", [Decimal("NaN")], "no decimal NaN"),
        ("SELECT ?", [10**76], "77 digits"),
        ("SELECT ?", [time(1, tzinfo=UTC)], "time zone"),
        ("SELECT ?", [timedelta.max], "too long"),
        ("SELECT ?", [np.timedelta64(1, "M")], "no equal in SQL"),
        ("SELECT ?", ["\ud800"], r"\$1: .*surrogates"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(con, sql, values, cause):
    with pytest.raises(sortie.ProgrammingError, match=cause):
        con.sql(f"CREATE TABLE first (n INT); {sql}", values)
    with pytest.raises(sortie.ProgrammingError, match="no table"):
        con.sql("FROM first")


def test_parameters_and_cursors_need_no_pyarrow():
    script = """if True:
        import datetime, decimal, sys
        sys.modules["pyarrow"] = None
        import polars, sortie
        con = sortie.connect()
        con.execute("CREATE TABLE t (d DATE, n DECIMAL(3, 1))")
        row = datetime.date(2024, 2, 29), decimal.Decimal("1.5")
        assert con.executemany("INSERT INTO t VALUES (?, ?)", [row, row]).rowcount == 2
        assert con.sql("FROM t").write_parquet("t.parquet") == 2
        con.register("lazy", polars.scan_parquet("t.parquet"))
        assert polars.read_database("SELECT * FROM lazy", con).rows() == [row, row]
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
