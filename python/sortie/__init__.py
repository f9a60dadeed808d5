"""SQL over files and Arrow data with Apache DataFusion, on an NVIDIA GPU if there is one.

>>> import sortie
>>> con = sortie.connect()
>>> con.register("trips", "trips.parquet")
>>> con.sql("SELECT * FROM trips ORDER BY fare").to_arrow()
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol
from weakref import WeakSet

from . import _lazy, _parameters, _progress, _sortie
from ._cursor import Cursor
from ._dbapi import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Date,
    DateFromTicks,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
    Warning,
    apilevel,
    paramstyle,
    threadsafety,
)
from ._devices import Device, calibrate, devices, release_memory
from ._parameters import Parameters
from ._reader import Reader, Row
from ._sortie import (
    DatabaseError,
    DataError,
    DeviceColumn,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    __version__,
)

if TYPE_CHECKING:
    import datafusion
    import pandas
    import polars
    import pyarrow
    import pyarrow.dataset

__all__ = [
    "BINARY",
    "Binary",
    "Connection",
    "Cursor",
    "DATETIME",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Device",
    "DeviceColumn",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NUMBER",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "ROWID",
    "Result",
    "STRING",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Warning",
    "__version__",
    "accelerate",
    "apilevel",
    "calibrate",
    "connect",
    "devices",
    "paramstyle",
    "release_memory",
    "threadsafety",
]

_Path = str | os.PathLike[str]
_Value = str | int | float | bool
_PREVIEW_ROWS = 10


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


def connect(
    options: Mapping[str, _Value] | None = None,
    *,
    workers: Sequence[str] = (),
    token: str | None = None,
    progress: bool = True,
) -> Connection:
    """Starts a session. The options are those of `SET`, such as {"gpu.placement": "require"}.

    Large queries run on the `workers`, each given as "host:port". Their `token` defaults to the
    environment's SORTIE_TOKEN. With `progress`, long statements show theirs on a terminal or in a
    notebook.
    """
    settings = _settings(options)
    addresses = workers.split(",") if isinstance(workers, str) else list(workers)
    token = token or os.environ.get("SORTIE_TOKEN")
    return Connection(_sortie.Connection(settings, addresses, token), progress)


def accelerate(
    context: datafusion.SessionContext, options: Mapping[str, _Value] | None = None
) -> None:
    """Makes sortie run the SQL and the DataFrames that `context` gives from now on.

    A query that sortie cannot take, such as one with a Python function, runs as before. The
    options are those of `connect`, and are added to the context's own.
    """
    from . import _accelerate

    _accelerate.install(context, _settings(options))


class Connection:
    """Tables and options, from `connect`. Threads may share one, and it needs no closing."""

    def __init__(self, native: _sortie.Connection, progress: bool) -> None:
        self.progress = progress
        """Whether later statements show their progress on a terminal or in a notebook."""
        self._session: _sortie.Connection | None = native
        self._cursors: WeakSet[Cursor] = WeakSet()

    @property
    def _native(self) -> _sortie.Connection:
        if (session := self._session) is None:
            raise InterfaceError("the connection is closed")
        return session

    def register(
        self,
        name: str,
        source: _Path | Sequence[_Path] | _ArrowStream | pyarrow.dataset.Dataset | polars.LazyFrame,
        /,
        *,
        format: str | None = None,
        **options: _Value,
    ) -> None:
        """Makes `source` the table `name`, in place of any other.

        A path or URL names a file, a folder or a pattern, which each query reads anew, and a list
        names several. `format` is "parquet", "csv", "json" or "arrow" if the names do not tell, and
        `options` are that format's, such as `delimiter=";"`.

        A pyarrow Dataset or a Polars LazyFrame is streamed anew for each query.

        Anything else with `__arrow_c_stream__` is read to its end now. Its buffers are shared, not
        copied, so do not change them afterwards.
        """
        if isinstance(source, str | os.PathLike):
            source = [source]
        if isinstance(source, list | tuple):
            settings = _format_options(options)
            paths = [os.fspath(path) for path in source]
            self._native.register_files(name, paths, format and format.lower(), settings)
        elif format or options:
            raise TypeError("only files take a format or options")
        elif _lazy.is_lazy(source):
            _lazy.register(self._native, name, source)
        elif hasattr(source, "__arrow_c_stream__"):
            self._native.register_stream(name, source.__arrow_c_stream__())
        else:
            kinds = "a path, a Dataset, a LazyFrame or an object with __arrow_c_stream__"
            raise TypeError(f"expected {kinds}, not {type(source).__name__}")

    def sql(self, text: str, /, params: Parameters | None = None) -> Result:
        """Returns the result of the last statement in `text`.

        A final query is planned now, and runs when its result is read. All else runs now.
        `params` has the values of the last statement's `?`, `$1` or `$name`.
        """
        return Result(self._query(text, params), self.progress)

    def cursor(self) -> Cursor:
        """A cursor of PEP 249, on this connection's tables and options."""
        self._check_open()
        self._cursors.add(cursor := Cursor(self))
        return cursor

    def execute(self, text: str, /, parameters: Parameters | None = None) -> Cursor:
        """`Cursor.execute` on a new cursor."""
        return self.cursor().execute(text, parameters)

    def executemany(self, text: str, /, parameters: Iterable[Parameters]) -> Cursor:
        """`Cursor.executemany` on a new cursor."""
        return self.cursor().executemany(text, parameters)

    def commit(self) -> None:
        """Does nothing, since each statement takes effect at once."""
        self._check_open()

    def rollback(self) -> None:
        """Raises `NotSupportedError`."""
        raise NotSupportedError("there are no transactions: each statement takes effect at once")

    def close(self) -> None:
        """Lets go of the tables, and closes the cursors. The results of `sql` stay usable."""
        self._session = None
        while self._cursors:
            self._cursors.pop().close()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        _ = self._native

    def _query(self, text: str, parameters: Parameters | None) -> _sortie.Query:
        with _progress.shown(self.progress):
            return self._native.sql(text, _parameters.reduce_all(parameters))


class Result:
    """A query, from `Connection.sql`. It runs each time that it is read, `repr` included."""

    def __init__(self, native: _sortie.Query, shows_progress: bool) -> None:
        self._native = native
        self._shows_progress = shows_progress
        self._reader: Reader | None = None

    @property
    def schema(self) -> pyarrow.Schema:
        """The columns of `to_arrow`. The query is planned for this, but does not run."""
        return Reader(self._native, False).schema

    def to_arrow(self) -> pyarrow.Table:
        """All rows, with `large_string` and `large_binary` where the query has views."""
        with _progress.shown(self._shows_progress):
            return Reader(self._native, False).whole_table()

    def to_polars(self) -> polars.DataFrame:
        """All rows. This needs no pyarrow."""
        with _progress.shown(self._shows_progress):
            return Reader(self._native, False).frame()

    def to_pandas(self) -> pandas.DataFrame:
        """All rows, as pyarrow converts them."""
        return self.to_arrow().to_pandas()

    def to_device(self) -> dict[str, DeviceColumn]:
        """All rows, left on the GPU, by column: for `torch.from_dlpack` or `cupy.from_dlpack`.

        Each column must hold integers or floats, and no nulls.
        """
        with _progress.shown(self._shows_progress):
            return dict(self._native.to_device())

    def fetchone(self) -> Row | None:
        """The next row of a run that the first fetch starts, or None after the last."""
        return self._unread().row()

    def fetchmany(self, size: int = 1) -> list[Row]:
        """The next `size` rows of a run that the first fetch starts."""
        return self._unread().rows(size)

    def fetchall(self) -> list[Row]:
        """All rows that have not been fetched. The next fetch runs the query anew."""
        reader, self._reader = self._unread(), None
        return reader.rows(None)

    def write_parquet(
        self, path: _Path, /, *, partition_by: str | Sequence[str] = (), **options: _Value
    ) -> int:
        """Writes all rows or none, as `COPY` does, and returns their number.

        `options` are those of `COPY`, such as `compression="snappy"` or `overwrite=True`.
        """
        keys = [partition_by] if isinstance(partition_by, str) else list(partition_by)
        with _progress.shown(self._shows_progress):
            return self._native.write_parquet(os.fspath(path), keys, _format_options(options)) or 0

    def explain(self, *, analyze: bool = False) -> str:
        """The plan: what runs on the GPU, or why not. `analyze` runs it, and adds its metrics."""
        with _progress.shown(self._shows_progress):
            return self._native.explain(analyze)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The rows, as they come and with their views. Releasing the stream cancels the query."""
        return self._native.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        with _progress.shown(self._shows_progress):
            return self._native.preview(_PREVIEW_ROWS)

    def _unread(self) -> Reader:
        self._reader = self._reader or Reader(self._native, self._shows_progress)
        return self._reader


def _settings(options: Mapping[str, _Value] | None) -> list[tuple[str, str]]:
    if not isinstance(options, Mapping | None):
        kind = type(options).__name__
        raise TypeError(f"expected a dict of options, not {kind}. Tables come from register()")
    return [(name, _text(value)) for name, value in (options or {}).items()]


def _format_options(options: Mapping[str, _Value]) -> dict[str, str]:
    return {f"format.{option}": _text(value) for option, value in options.items()}


def _text(value: _Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
