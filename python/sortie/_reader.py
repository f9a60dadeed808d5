"""One run of a query, read a few rows at a time."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from . import _progress, _sortie

if TYPE_CHECKING:
    import polars
    import pyarrow

Row = tuple[Any, ...]
_T = TypeVar("_T")

# So many rows become tuples at a time. One by one, that would cost far more for each.
_ROWS_AT_ONCE = 1024


class _Stream:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._capsule


class Reader:
    """Hands out each row once, as a tuple or in a table. Dropping it cancels the query."""

    def __init__(self, query: _sortie.Query, shows_progress: bool, views: bool = False) -> None:
        """pyarrow gets string and binary `views` only if they are asked for. Polars always does."""
        self._views = views
        self._run = query.start()
        # Once Polars has taken all rows, this is its frame with none.
        self._rest: object = None
        self._shows_progress = shows_progress
        self._batches: Any = None
        # The rows of `_batch` from `_position` on are unread, and `_rows` holds the first of them.
        self._batch: Any = ()
        self._position = 0
        self._rows: deque[Row] = deque()

    @property
    def schema(self) -> pyarrow.Schema:
        return self._opened().schema

    def row(self) -> Row | None:
        if not self._rows:
            if not self._has_rows():
                return None
            columns = self._batch.slice(self._position, _ROWS_AT_ONCE).columns
            self._rows.extend(zip(*(column.to_pylist() for column in columns), strict=True))
        self._position += 1
        return self._rows.popleft()

    def rows(self, size: int | None) -> list[Row]:
        """The next `size` rows, or all that are left."""
        wanted, rows = _limit(size), list[Row]()
        with _progress.shown(self._shows_progress):
            while len(rows) < wanted and (row := self.row()) is not None:
                rows.append(row)
        return rows

    def table(self, size: int | None) -> pyarrow.Table:
        """The next `size` rows, or all that are left."""
        import pyarrow

        wanted, batches = _limit(size), []
        self._rows.clear()
        with _progress.shown(self._shows_progress):
            while wanted and self._has_rows():
                batches.append(self._batch.slice(self._position, min(wanted, len(self._batch))))
                self._position += len(batches[-1])
                wanted -= len(batches[-1])
        return pyarrow.Table.from_batches(batches, self.schema)

    def frame(self) -> polars.DataFrame:
        """All rows that are left. This needs pyarrow only if that has read some."""
        import polars

        if self._batches is not None:
            return polars.DataFrame(self.table(None))
        frame = self._guard(lambda: polars.DataFrame(self._stream(views=True)))
        self._rest = frame.clear()
        return frame

    def whole_table(self) -> pyarrow.Table:
        """All rows, of which none has been read."""
        return self._guard(lambda: self._opened().read_all())

    def batches(self) -> Iterator[pyarrow.RecordBatch]:
        """All rows, of which none has been read."""
        while (batch := self._next_batch()) is not None:
            yield batch

    def _next_batch(self) -> pyarrow.RecordBatch | None:
        return self._guard(lambda: next(self._opened(), None))

    def _stream(self, views: bool) -> Any:
        return _Stream(self._run.stream(views)) if self._rest is None else self._rest

    def _has_rows(self) -> bool:
        while self._position == len(self._batch):
            batch = self._next_batch()
            if batch is None:
                return False
            self._batch, self._position = batch, 0
        return True

    def _opened(self) -> Any:
        if self._batches is None:
            import pyarrow

            self._batches = pyarrow.RecordBatchReader.from_stream(self._stream(self._views))
        return self._batches

    def _guard(self, read: Callable[[], _T]) -> _T:
        with _progress.shown(self._shows_progress):
            return self._run.guard(read)


def _limit(size: int | None) -> float:
    if size is not None and size < 0:
        raise _sortie.ProgrammingError(f"cannot fetch {size} rows")
    return math.inf if size is None else size
