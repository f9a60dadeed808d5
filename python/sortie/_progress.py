"""A line on standard error that shows how far a long statement has come."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import _sortie

# Calls that end within this many seconds show no progress.
_PATIENCE = 1.0
_REDRAW = 0.2


@contextmanager
def shown(is_wanted: bool) -> Iterator[None]:
    """Shows the progress of what this thread waits for within the block, and then erases it."""
    if not (is_wanted and _is_watched()):
        yield
        return
    line, outer = _Line(), _sortie.listen(None)
    try:
        # Within another such block, that one's line goes on.
        _sortie.listen(outer or line.update)
        yield
    finally:
        _sortie.listen(outer)
        line.erase()


def _is_watched() -> bool:
    """Whether standard error is a notebook's cell or a terminal."""
    if type(sys.stderr).__module__.startswith("ipykernel."):
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        return False


class _Line:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._due = _PATIENCE
        self._width = 0

    def update(self, rows: int) -> None:
        seconds = time.monotonic() - self._started
        if seconds >= self._due:
            self._due = seconds + _REDRAW
            text = f"{rows:,} rows read in" if rows else "Running for"
            text = f"{text} {int(seconds)} s".ljust(self._width)
            self._width = len(text)
            _write(f"\r{text}")

    def erase(self) -> None:
        if self._width:
            _write(f"\r{' ' * self._width}\r")


def _write(text: str) -> None:
    # A terminal that has gone away must not fail the query.
    with suppress(OSError, ValueError):
        print(text, end="", file=sys.stderr, flush=True)
