"""The cursor of PEP 249."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ._parameters import Parameters
from ._reader import Reader, Row
from ._sortie import InterfaceError, ProgrammingError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

    from . import Connection

    _Column = tuple[str, pyarrow.DataType, None, None, int | None, int | None, bool]


class Cursor:
    """Runs statements and reads their rows, each once. It is for one thread at a time."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        """How many rows `fetchmany` returns by default."""
        self.rowcount = -1
        """How many rows the last call wrote or changed. It is -1 after any other statement."""
        self._reader: Reader | None = None
        self._has_columns = False
        self._is_closed = False

    @property
    def description(self) -> list[_Column] | None:
        """Each column's name, Arrow type, None, None, precision, scale and nullability."""
        if self._reader is None or not self._has_columns:
            return None
        return [_describe(field) for field in self._reader.schema]

    def execute(self, text: str, /, parameters: Parameters | None = None) -> Cursor:
        """Like `Connection.sql`. A final query runs as its rows are fetched."""
        self._reset()
        _tell_polars()
        query = self.connection._query(text, parameters)
        self._reader, self._has_columns = Reader(query, self.connection.progress), query.has_columns
        self.rowcount = -1 if query.rows_changed is None else query.rows_changed
        return self

    def executemany(self, text: str, /, parameters: Iterable[Parameters]) -> Cursor:
        """Runs the statement with each of `parameters`. If one run fails, the earlier ones stay."""
        self._reset()
        counts = [self.connection._query(text, each).rows_changed for each in parameters]
        self.rowcount = -1 if None in counts else sum(filter(None, counts))
        return self

    def fetchone(self) -> Row | None:
        """The next row, or None after the last."""
        return self._unread().row()

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """The next `size` rows, or as many as are left."""
        return self._unread().rows(self.arraysize if size is None else size)

    def fetchall(self) -> list[Row]:
        """All rows that are left."""
        return self._unread().rows(None)

    def to_arrow(self, size: int | None = None) -> pyarrow.Table:
        """The next `size` rows, or all that are left."""
        return self._unread().table(size)

    def to_polars(self) -> polars.DataFrame:
        """All rows that are left. This needs no pyarrow."""
        return self._unread().frame()

    def to_pandas(self) -> pandas.DataFrame:
        """All rows that are left, as pyarrow converts them."""
        return self.to_arrow().to_pandas()

    def setinputsizes(self, sizes: object, /) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None, /) -> None:
        """Does nothing, as PEP 249 allows."""

    def close(self) -> None:
        """Cancels the query, if it still runs."""
        self._reader, self._is_closed = None, True

    def __enter__(self) -> Cursor:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Row]:
        return self

    def __next__(self) -> Row:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row

    def _reset(self) -> None:
        self._check_open()
        self._reader, self.rowcount = None, -1

    def _check_open(self) -> None:
        if self._is_closed:
            raise InterfaceError("the cursor is closed")

    def _unread(self) -> Reader:
        self._check_open()
        if self._reader is None:
            raise ProgrammingError("there are no rows to fetch: call execute() first")
        return self._reader

    def _polars_frames(self) -> list[polars.DataFrame]:
        return [self.to_polars()]


def _describe(field: pyarrow.Field) -> _Column:
    precision, scale = getattr(field.type, "precision", None), getattr(field.type, "scale", None)
    return field.name, field.type, None, None, precision, scale, field.nullable


def _tell_polars() -> None:
    """`polars.read_database` fetches Arrow data only from the drivers in a table of its own.

    That table is private. Where it is missing or has other keys, Polars fetches tuples instead.
    """
    module = sys.modules.get("polars.io.database._arrow_registry")
    drivers = getattr(module, "ARROW_DRIVER_REGISTRY", {})
    ours = {
        "fetch_all": "_polars_frames",
        "fetch_batches": "to_arrow",
        "exact_batch_size": True,
        "repeat_batch_calls": True,
        "minimum_version": None,
    }
    theirs = drivers.get("duckdb")
    if isinstance(theirs, list) and theirs[0].keys() == ours.keys():
        drivers.setdefault("sortie", [ours])
