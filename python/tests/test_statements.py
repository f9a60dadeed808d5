"""Options, names, what runs when, and what the user is shown."""

from pathlib import Path

import pyarrow as pa
import pytest
import sortie


def test_all_but_a_final_query_runs_at_once_and_once(con: sortie.Connection) -> None:
    assert repr(con.sql("CREATE TABLE t (n INT); INSERT INTO t VALUES (1); SET gpu.chunk_rows = 9"))
    inserted = con.sql("INSERT INTO t VALUES (2), (3)")
    assert inserted.to_arrow().to_pylist() == inserted.to_polars().to_dicts() == [{"count": 2}]
    con.sql("COPY (SELECT * FROM t ORDER BY n DESC) TO 't.csv'")
    assert Path("t.csv").read_text() == "n\n3\n2\n1\n"
    assert con.sql("SHOW gpu.chunk_rows").to_polars()["value"].item() == "9"
    assert con.sql("DROP TABLE t").to_polars().is_empty()


def test_options_take_any_plain_value() -> None:
    options: dict[str, str | int] = {
        "gpu.chunk_rows": 5,
        "datafusion.execution.coalesce_batches": False,
        "datafusion.runtime.memory_limit": "1G",
    }
    con = sortie.connect(options)
    shown = [con.sql(f"SHOW {name}").to_polars()["value"].item() for name in options]
    assert shown == ["5", "false", "1G"]
    for bad, cause in [({"gpu.placement": "fast"}, "not 'fast'"), ({"gpu.speed": "1"}, "speed")]:
        with pytest.raises(sortie.Error, match=cause):
            sortie.connect(bad)
    with pytest.raises(TypeError, match="dict of options"):
        sortie.connect("my.db")  # type: ignore[arg-type]


def test_names_and_paths_are_never_sql(con: sortie.Connection) -> None:
    path = Path("it's 100% [a] #1?; --.csv")
    path.write_text("n\n1\n")
    con.register('a.b"; DROP', path)
    con.register("Trips", pa.table({"VendorID": [2, 1], "fare": [3, 4]}))
    assert con.sql('SELECT n FROM "a.b""; DROP"').to_polars().item() == 1
    for sql in [
        "SELECT VendorID FROM Trips WHERE fare > 0 ORDER BY VendorID",
        'SELECT "VendorID" FROM "Trips" WHERE FARE > 0 ORDER BY 1',
        "select t.VendorID from Trips t group by VendorID having COUNT(*) = 1 order by 1",
    ]:
        assert con.sql(sql).to_arrow().to_pydict() == {"VendorID": [1, 2]}
    with pytest.raises(sortie.Error, match="No field named vendorid.*VendorID"):
        con.sql('SELECT "vendorid" FROM Trips')
    with pytest.raises(sortie.Error, match="No field named nope"):
        con.sql("SELECT VendorID, nope FROM Trips")


def test_bad_input_is_an_exception(con: sortie.Connection) -> None:
    for sql, cause in [
        ("SELEC 1", "SELEC"),
        (" -- nothing", "no statement"),
        ("SELECT * FROM missing", "no table or file 'missing'"),
        ("SELECT CAST(s AS INT) FROM (VALUES ('1'), (chr(0))) v(s)", "Cannot cast"),
        ("SELECT approx_distinct(value) OVER () FROM range(9)", "cannot run on the GPU"),
    ]:
        with pytest.raises(sortie.Error, match=cause):
            con.sql(sql).to_arrow()
    for source, kind in [([1, 2], "int"), ({"n": [1]}, "dict")]:
        with pytest.raises(TypeError, match=f"not {kind}"):
            con.register("t", source)  # type: ignore[arg-type]
    with pytest.raises(TypeError, match="only files"):
        con.register("t", pa.table({"n": [1]}), delimiter=";")
    with pytest.raises(sortie.Error, match="as a table"):
        con.register("t", pa.chunked_array([[1]]))


def test_a_result_shows_its_first_rows_and_its_plan(con: sortie.Connection) -> None:
    result = con.sql("SELECT value AS n, NULLIF('x', 'x') AS s FROM range(2) ORDER BY -n")
    assert repr(result).splitlines() == [
        "+-------+------+",
        "| n     | s    |",
        "| Int64 | Utf8 |",
        "+-------+------+",
        "| 1     | NULL |",
        "| 0     | NULL |",
        "+-------+------+",
    ]
    assert "GpuSortExec" in result.explain() and "bytes_uploaded" not in result.explain()
    assert "bytes_uploaded" in result.explain(analyze=True)
    assert repr(con.sql("SELECT * FROM range(1000000000000)")).endswith("(the first 10 rows)")


def test_a_name_in_mixed_case_means_one_table(con: sortie.Connection) -> None:
    con.sql("CREATE TABLE Trips AS SELECT 1 AS x")
    con.register("Trips", pa.table({"VendorID": [2]}))
    assert con.sql("SELECT * FROM Trips").to_polars().rows() == [(2,)]
    con.sql("CREATE TABLE Top AS SELECT 1 AS x")
    con.sql("CREATE OR REPLACE TABLE Top AS SELECT VendorID FROM Trips")
    for columns in ["*", "VendorID"]:
        assert con.sql(f"SELECT {columns} FROM Top").to_polars().rows() == [(2,)]
    con.sql("DROP TABLE Trips; DROP TABLE Top")
    for name in ["Trips", "Top"]:
        with pytest.raises(sortie.Error, match="no table"):
            con.sql(f"SELECT * FROM {name}")
