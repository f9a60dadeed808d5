"""Delta Lake tables, as the `deltalake` package writes them."""

import json
import struct
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
import sortie
from deltalake import DeltaTable, write_deltalake

from files import read, values

TABLE = pa.table({"id": [1, 2, 3], "n": [10, 20, 30]})


def decodes_on_the_gpu(con: sortie.Connection, table: str, columns: int) -> bool:
    plan = con.sql(f"SELECT * FROM {table} ORDER BY 1").explain(analyze=True)
    return f"gpu_columns={columns}" in plan


def test_each_query_reads_the_latest_version(con: sortie.Connection) -> None:
    write_deltalake("d", TABLE)
    con.register("t", "d")
    DeltaTable("d").delete("id = 3")
    DeltaTable("d").create_checkpoint()
    DeltaTable("d").update({"n": "11"}, predicate="id = 1")
    con.sql("CREATE EXTERNAL TABLE u STORED AS DELTA LOCATION 'd/'")
    for table in ["t", "u", "'d/'", "d"]:
        assert read(con, table) == [{"id": 1, "n": 11}, {"id": 2, "n": 20}]
    assert decodes_on_the_gpu(con, "t", 2)

    write_deltalake("d", pa.table({"id": [4], "s": ["new"]}), mode="append", schema_mode="merge")
    assert values(con, "SELECT s FROM 'd/' ORDER BY id") == [None, None, "new"]
    with pytest.raises(sortie.Error, match="Define it anew"):
        read(con, "t")


def test_partition_values_come_from_the_log(con: sortie.Connection) -> None:
    keys = {
        "city": ["São Paulo", "a/b=c %", None],
        "day": [date(2024, 1, 2), None, date(2023, 1, 1)],
        "at": [datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)] * 3,
        "price": [Decimal("1.50")] * 3,
    }
    table = pa.table({"id": [1, 2, 3], **keys, "s": [{"a": [1]}, None, {"a": []}]})
    write_deltalake("d", table, partition_by=list(keys))
    assert read(con, "'d/'") == table.to_pylist()
    assert values(con, "SELECT id FROM 'd/' WHERE city IS NULL") == [3]
    assert "2023-01-01" not in con.sql("SELECT id FROM 'd/' WHERE day > '2024-01-01'").explain()


@pytest.mark.parametrize("mode", ["name", "id"])
def test_columns_are_mapped(con: sortie.Connection, mode: str) -> None:
    nested = [{"a": 1, "b": [{"c": "x"}]}, {"a": 2, "b": None}]
    table = pa.table({"id": [1, 2], "Key": [7, 8], "s": nested})
    settings = {"delta.columnMapping.mode": mode}
    write_deltalake("d", table, partition_by=["Key"], configuration=settings)
    assert "col-" in Path(f"d/_delta_log/{0:020}.json").read_text()
    assert read(con, "'d/'") == table.to_pylist()
    assert values(con, "SELECT s.a FROM 'd/' WHERE id = 2 AND key = 8") == [2]
    assert decodes_on_the_gpu(con, "(SELECT id FROM 'd/')", 1)


def delete_by_vector(folder: str, rows: list[int]) -> None:
    """Commits a deletion vector for the table's first file, as the protocol lays one out. The
    package reads these, but writes none."""
    log = Path(folder, "_delta_log")
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    add = next(action["add"] for action in actions if "add" in action)
    bitmap = struct.pack(f"<IIHHI{len(rows)}H", 12346, 1, 0, len(rows) - 1, 16, *rows)
    vector = struct.pack("<IQI", 1681511377, 1, 0) + bitmap
    file = Path(folder, "vector.bin").absolute()
    sizes = [struct.pack(">I", number) for number in [len(vector), zlib.crc32(vector)]]
    file.write_bytes(b"\1" + sizes[0] + vector + sizes[1])
    descriptor = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1}
    descriptor |= {"sizeInBytes": len(vector), "cardinality": len(rows)}
    commit: list[Any] = [
        {"remove": {"path": add["path"], "dataChange": True, "deletionTimestamp": 0}},
        {"add": add | {"deletionVector": descriptor}},
    ]
    version = DeltaTable(folder).version() + 1
    (log / f"{version:020}.json").write_text("\n".join(map(json.dumps, commit)))


def test_deletion_vectors_hide_their_rows(con: sortie.Connection) -> None:
    settings = {"delta.enableDeletionVectors": "true"}
    write_deltalake("d", pa.table({"id": range(5000)}), configuration=settings)
    write_deltalake("d", pa.table({"id": range(5000, 5010)}), mode="append")
    deleted = [0, 1, 7, 4000, 4999]
    delete_by_vector("d", deleted)
    live = [row for row in range(5010) if row not in deleted]
    assert values(con, "SELECT id FROM 'd/' ORDER BY id") == live
    assert values(con, "SELECT id FROM 'd/' ORDER BY id LIMIT 2") == live[:2]
    assert values(con, "SELECT id FROM 'd/' WHERE id BETWEEN 3999 AND 4001") == [3999, 4001]
    assert values(con, "SELECT count(*) FROM 'd/'") == [len(live)]
    assert values(con, "SELECT min(id) FROM 'd/'") == [2]
    assert len(values(con, "SELECT id FROM 'd/' LIMIT 5004")) == 5004
    assert decodes_on_the_gpu(con, "'d/'", 1)


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM 'lake/d/**/*.parquet'",
        "SELECT * FROM 'lake/d/id=1/'",
        "SELECT * FROM 'lake/'",
        "COPY (SELECT 1 AS n) TO 'lake/d/' STORED AS PARQUET OPTIONS (append true)",
        "COPY (SELECT 1 AS n) TO 'lake/d/id=1/' STORED AS PARQUET OPTIONS (overwrite true)",
        "INSERT INTO 'lake/d/' VALUES (1, 2)",
        "COPY (SELECT 1 AS n) TO 'lake/' STORED AS PARQUET OPTIONS (overwrite true)",
    ],
)
def test_nothing_goes_round_the_log(con: sortie.Connection, statement: str) -> None:
    write_deltalake("lake/d", TABLE, partition_by=["id"])
    with pytest.raises(sortie.Error, match="a Delta Lake table"):
        con.sql(statement)
