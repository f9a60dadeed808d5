"""Runs the queries of the `datafusion` package, the *host*, in sortie.

The host's own hook, `set_query_planner`, fails every query whose plan it cannot serialize. So this
wraps the methods that make and read DataFrames, where such a query can still be left to the host.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import datafusion

from .._sortie import NotSupportedError
from .frames import Frame, frame_makers
from .session import Sessions


def install(context: Any, options: Sequence[tuple[str, str]]) -> None:
    if not isinstance(context, datafusion.SessionContext):
        raise TypeError(f"expected a datafusion.SessionContext, not {type(context).__name__}")
    if not datafusion.__version__.startswith("55."):
        raise NotSupportedError(f"sortie needs datafusion 55, not {datafusion.__version__}")
    sessions = Sessions(context, options)

    def accelerated(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def make(*args: Any, **kwargs: Any) -> Any:
            frame = method(*args, **kwargs)
            return Frame(frame.df, session) if (session := sessions.current()) else frame

        return make

    for name in frame_makers(datafusion.SessionContext):
        setattr(context, name, accelerated(getattr(type(context), name).__get__(context)))
