"""Writes the files of a test, and reads tables as plain values."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sortie


def write(name: str, contents: str | bytes | pa.Table) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(contents, pa.Table):
        pq.write_table(contents, name)
    else:
        Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)


def read(con: sortie.Connection, table: str) -> Any:
    return con.sql(f"SELECT * FROM {table} ORDER BY 1").to_arrow().to_pylist()


def values(con: sortie.Connection, query: str) -> Any:
    """The first column of the result."""
    return con.sql(query).to_arrow().column(0).to_pylist()
