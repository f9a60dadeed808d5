"""The host's DataFrame, with methods that read its rows from sortie if they can."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import wraps
from itertools import islice
from typing import Any

import pyarrow
from datafusion import DataFrame, SessionContext, functions

from .. import _sortie
from .._reader import Reader
from . import plans
from .session import LOGGER, Session

_Method = Callable[..., Any]


def _to_polars(table: pyarrow.Table) -> Any:
    import polars

    return polars.DataFrame(table)


# These methods return all rows at once, so the host can start afresh after any failure.
_FROM_A_TABLE: dict[str, Callable[[pyarrow.Table], Any]] = {
    "collect": lambda table: table.to_batches(),
    "to_arrow_table": lambda table: table,
    "to_pandas": lambda table: table.to_pandas(),
    "to_polars": _to_polars,
    "to_pydict": lambda table: table.to_pydict(),
    "to_pylist": lambda table: table.to_pylist(),
}

# The host runs these methods over a stream of sortie's rows.
_FROM_A_STREAM = [
    "__arrow_c_stream__",
    "__repr__",
    "_repr_html_",
    "cache",
    "execute_stream",
    "write_csv",
    "write_json",
    "write_parquet",
    "write_parquet_with_options",
    "write_table",
]


class Frame(DataFrame):  # type: ignore[misc]
    """A DataFrame of an accelerated context. So are all that are made from it."""

    def __init__(self, df: Any, session: Session) -> None:
        super().__init__(df)
        self._host, self._session = DataFrame(df), session

    def count(self) -> int:
        """The number of rows."""
        if not plans.is_query(self._host):
            return int(self._host.count())
        return int(self.aggregate([], functions.count_star()).to_arrow_table()[0][0].as_py())

    def show(self, num: int = 20) -> None:
        """Prints the first `num` rows."""
        (self.limit(num)._as_stream() if plans.is_query(self._host) else self._host).show(num)

    def explain(
        self, verbose: bool = False, analyze: bool = False, *args: Any, **more: Any
    ) -> None:
        """Prints sortie's plan, or else why the query is left to the host, and the host's plan."""
        if plans.has_work_for_the_gpu(self._host):
            try:
                return print(self._start()[0].explain(analyze))
            except Exception as reason:
                print(f"datafusion runs this query itself: {reason}")
        self._host.explain(verbose, analyze, *args, **more)

    def _start(self) -> tuple[_sortie.Query, Reader]:
        query = plans.translate(self._host, self._session)
        reader = Reader(query, shows_progress=False, views=True)
        if not plans.may_give(self._host, reader.schema, self._session):
            raise _sortie.NotSupportedError("sortie would give its columns other names or types")
        return query, reader

    def _reader(self) -> Reader | None:
        """A run of the query that has been planned, or None if the query is left to the host."""
        try:
            return self._start()[1] if plans.has_work_for_the_gpu(self._host) else None
        except Exception as reason:
            message = f"datafusion runs this query itself: {reason}"
            if self._session.is_required:
                message = f"gpu.placement is require, but sortie cannot take the query: {reason}"
                raise _sortie.NotSupportedError(message) from None
            LOGGER.info(message)
            return None

    def _unless_failed(self, read: Callable[[], Any]) -> Any:
        """What `read` gives, or None if sortie fails and the host must take over.

        For a value that cannot be computed, the host would fail too, or give a wrong answer.
        """
        try:
            return read()
        except _sortie.Error as reason:
            if self._session.is_required or isinstance(reason, _sortie.DataError):
                raise
            LOGGER.warning("datafusion runs this query itself, since sortie failed: %s", reason)
            return None

    def _as_stream(self) -> Any:
        """A frame of the host's with the same rows, which can be read once."""
        names = self.schema().names
        # A table cannot have two columns of one name.
        if len(set(names)) < len(names) or (reader := self._reader()) is None:
            return self._host

        def produce(columns: list[int]) -> Iterator[object]:
            batches = reader.batches()
            first = self._unless_failed(lambda: list(islice(batches, 1)))
            if first is None:
                first, batches = [], (batch.to_pyarrow() for batch in self._host.execute_stream())
            yield from (batch.select(columns) for batch in first)
            yield from (batch.select(columns) for batch in batches)

        like = pyarrow.Table.from_batches([], reader.schema).__arrow_c_stream__()
        return SessionContext.read_table(self._session.context, _sortie.Table(produce, like))


def frame_makers(host_class: type) -> list[str]:
    """The names of the methods that return a DataFrame."""
    methods = vars(host_class).items()
    return [
        n for n, it in methods if getattr(it, "__annotations__", {}).get("return") == "DataFrame"
    ]


def _from_a_table(method: _Method) -> _Method:
    @wraps(method)
    def read(self: Frame) -> Any:
        reader = self._reader()
        table = self._unless_failed(reader.whole_table) if reader else None
        return method(self) if table is None else _FROM_A_TABLE[method.__name__](table)

    return read


def _from_a_stream(method: _Method) -> _Method:
    @wraps(method)
    def read(self: Frame, *args: Any, **kwargs: Any) -> Any:
        return method(self._as_stream(), *args, **kwargs)

    return read


def _passing_the_session_on(method: _Method) -> _Method:
    @wraps(method)
    def make(self: Frame, *args: Any, **kwargs: Any) -> Any:
        made = method(self, *args, **kwargs)
        return Frame(made.df, self._session) if type(made) is DataFrame else made

    return make


for _names, _wrap in [
    (list(_FROM_A_TABLE), _from_a_table),
    (_FROM_A_STREAM, _from_a_stream),
    (frame_makers(DataFrame), _passing_the_session_on),
]:
    for _name in _names:
        setattr(Frame, _name, _wrap(getattr(Frame, _name)))
