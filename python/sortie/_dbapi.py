"""The globals, type objects and constructors that PEP 249 asks of a module."""

from __future__ import annotations

from datetime import date, datetime, time

apilevel = "2.0"
# Threads may share a connection, but not a cursor.
threadsafety = 2
paramstyle = "qmark"


class Warning(Exception):
    """Nothing raises this. Warnings go to the logger `sortie`."""


class _TypeObject:
    """Equals each Arrow type that passes one of these tests of `pyarrow.types`."""

    def __init__(self, *tests: str) -> None:
        self._tests = tests

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _TypeObject):
            return self is other
        import pyarrow

        if isinstance(other, pyarrow.DictionaryType):
            other = other.value_type
        tests = (getattr(pyarrow.types, f"is_{test}") for test in self._tests)
        return isinstance(other, pyarrow.DataType) and any(test(other) for test in tests)

    def __hash__(self) -> int:
        return hash(self._tests)


STRING = _TypeObject("string", "large_string", "string_view")
BINARY = _TypeObject("binary", "large_binary", "binary_view", "fixed_size_binary")
NUMBER = _TypeObject("integer", "floating", "decimal")
DATETIME = _TypeObject("temporal")
ROWID = _TypeObject()

Binary = bytes
Date = date
Time = time
Timestamp = datetime
DateFromTicks = date.fromtimestamp
TimestampFromTicks = datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> time:
    return datetime.fromtimestamp(ticks).time()
