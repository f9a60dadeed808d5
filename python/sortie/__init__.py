"""SQL over files and Arrow data with Apache DataFusion, on an NVIDIA GPU if there is one.

>>> import sortie
>>> con = sortie.connect()
>>> con.register("trips", "trips.parquet")
>>> con.sql("SELECT * FROM trips ORDER BY fare").to_arrow()
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from . import _sortie
from ._sortie import Error, __version__

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

__all__ = ["Connection", "Error", "Result", "__version__", "connect"]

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
) -> Connection:
    """Starts a session. The options are those of `SET`, such as {"gpu.placement": "require"}.

    Large queries run on the `workers`, each given as "host:port". Their `token` defaults to the
    environment's SORTIE_TOKEN.
    """
    if not isinstance(options, Mapping | None):
        kind = type(options).__name__
        raise TypeError(f"expected a dict of options, not {kind}. Tables come from register()")
    settings = [(name, _text(value)) for name, value in (options or {}).items()]
    addresses = workers.split(",") if isinstance(workers, str) else list(workers)
    token = token or os.environ.get("SORTIE_TOKEN")
    return Connection(_sortie.Connection(settings, addresses, token))


class Connection:
    """Tables and options, from `connect`. Threads may share one, and it needs no closing."""

    def __init__(self, native: _sortie.Connection) -> None:
        self._native = native

    def register(
        self,
        name: str,
        source: _Path | Sequence[_Path] | _ArrowStream,
        /,
        *,
        format: str | None = None,
        **options: _Value,
    ) -> None:
        """Makes `source` the table `name`, in place of any other.

        A path or URL names a file, a folder or a pattern, which each query reads anew, and a list
        names several. `format` is "parquet", "csv", "json" or "arrow" if the names do not tell, and
        `options` are that format's, such as `delimiter=";"`.

        Anything with `__arrow_c_stream__` is read to its end now. Its buffers are shared, not
        copied, so do not change them afterwards.
        """
        if isinstance(source, str | os.PathLike):
            source = [source]
        if isinstance(source, list | tuple):
            settings = {f"format.{option}": _text(value) for option, value in options.items()}
            paths = [os.fspath(path) for path in source]
            self._native.register_files(name, paths, format and format.lower(), settings)
        elif not hasattr(source, "__arrow_c_stream__"):
            kind = type(source).__name__
            raise TypeError(f"expected a path or an object with __arrow_c_stream__, not {kind}")
        elif format or options:
            raise TypeError("only files take a format or options")
        else:
            self._native.register_stream(name, source.__arrow_c_stream__())

    def sql(self, text: str, /) -> Result:
        """Returns the result of the last statement in `text`.

        A final query is planned now, and runs when its result is read. All else runs now.
        """
        return Result(self._native.sql(text))


class Result:
    """A query, from `Connection.sql`. It runs each time that it is read, `repr` included."""

    def __init__(self, native: _sortie.Query) -> None:
        self._native = native

    def to_arrow(self) -> pyarrow.Table:
        """All rows, in the buffers that the query wrote them to."""
        import pyarrow

        return self._native.feed(lambda it: pyarrow.RecordBatchReader.from_stream(it).read_all())

    def to_polars(self) -> polars.DataFrame:
        """All rows. This needs no pyarrow."""
        import polars

        return self._native.feed(polars.DataFrame)

    def to_pandas(self) -> pandas.DataFrame:
        """All rows, as pyarrow converts them."""
        return self.to_arrow().to_pandas()

    def explain(self, *, analyze: bool = False) -> str:
        """The plan: what runs on the GPU, or why not. `analyze` runs it, and adds its metrics."""
        return self._native.explain(analyze)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The rows, as they come. Releasing the stream cancels the query."""
        return self._native.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return self._native.preview(_PREVIEW_ROWS)


def _text(value: _Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
