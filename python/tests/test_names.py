"""A query means the same whether its table's names have capitals or not."""

import pyarrow as pa
import pytest
import sortie

ROWS = pa.table({"ID": [1, 2, 3], "Name": [*"cba"], "Amt": [30, 20, 10], "Value": [2, 9, 1]})


@pytest.mark.parametrize(
    "query",
    [
        "SELECT upper(Name) AS Name, count(*) FROM t GROUP BY Name HAVING Name = 'a'",
        "SELECT amt / 20 AS amt, count(*) FROM t GROUP BY amt HAVING amt > 5 ORDER BY 1",
        "SELECT id, amt * 2 AS amt FROM t QUALIFY rank() OVER (ORDER BY amt) > 0 AND amt > 25",
        "SELECT name, -amt AS amt FROM t ORDER BY coalesce(amt, 0)",
        "SELECT id FROM t WHERE t.value IN (SELECT value FROM range(3)) ORDER BY id",
        "SELECT id, amt * 2 AS amt FROM t UNION ALL BY NAME SELECT amt, id FROM t ORDER BY 2, 1",
        "FROM t |> SELECT -amt AS amt |> WHERE amt < -10 |> ORDER BY amt",
    ],
)
def test_capitals_change_no_result(query: str) -> None:
    results = []
    for table in [ROWS, ROWS.rename_columns([name.lower() for name in ROWS.column_names])]:
        con = sortie.connect()
        con.register("t", table)
        results.append(con.sql(query).to_polars().rows())
    assert results[0] == results[1] != []


def test_an_alias_does_not_hide_a_column_within_an_aggregate() -> None:
    con = sortie.connect()
    con.register("t", ROWS)
    query = "SELECT name, -sum(amt) AS amt FROM t GROUP BY name ORDER BY sum(amt)"
    assert con.sql(query).to_polars().rows() == [("a", -10), ("b", -20), ("c", -30)]
