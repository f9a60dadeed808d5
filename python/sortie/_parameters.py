"""Reduces parameters to the few forms that the native half takes.

Those are None, bool, a 64-bit int, float, str, bytes, a list of forms, an Arrow stream of one
value, and a pair of a plain value and the Arrow type to cast it to.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

from ._sortie import ProgrammingError

Parameters = Sequence[Any] | Mapping[str, Any]

_EPOCH = datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=timezone.utc)  # noqa: UP017 (Python 3.10 has no UTC.)
_MICROSECOND = timedelta(microseconds=1)


def reduce_all(parameters: Parameters | None) -> list[object] | dict[str, object]:
    if parameters is None:
        return []
    if isinstance(parameters, Mapping):
        return {str(name): _reduce_named(name, value) for name, value in parameters.items()}
    if isinstance(parameters, str | bytes | bytearray) or not (
        isinstance(parameters, Sequence) or _is_numpy_array(parameters)
    ):
        kind = type(parameters).__name__
        raise ProgrammingError(f"parameters come in a sequence or a mapping, not as {kind}")
    return [_reduce_named(number, value) for number, value in enumerate(parameters, 1)]


def _reduce_named(name: object, value: object) -> object:
    try:
        return _reduce(value)
    except (ValueError, RecursionError) as cause:
        raise ProgrammingError(f"cannot bind the parameter ${name}: {cause}") from None


def _reduce(value: Any) -> object:
    # A value can be of a library's type only if that library has been imported.
    numpy, pandas, pyarrow = map(sys.modules.get, ["numpy", "pandas", "pyarrow"])
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    match value:
        case None | bool() | float() | str():
            return value
        case int():
            return value if -(2**63) <= value < 2**63 else _decimal(Decimal(value))
        case Decimal():
            return _decimal(value)
        case bytes() | bytearray() | memoryview():
            return bytes(value)
        case datetime():
            return _timestamp(value)
        case date():
            return (value - _EPOCH.date()).days, "Date32"
        case time():
            if value.tzinfo:
                raise ValueError("SQL has no time of day with a time zone")
            return (datetime.combine(_EPOCH, value) - _EPOCH) // _MICROSECOND, "Time64(µs)"
        case timedelta():
            count, unit = _ticks(value)
            return count, f"Duration({unit})"
    if isinstance(value, list | tuple) or _is_numpy_array(value):
        return [_reduce(item) for item in value]
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return _numpy_scalar(value)
    if pyarrow and isinstance(value, pyarrow.Scalar):
        return pyarrow.table({"value": pyarrow.repeat(value, 1)}).__arrow_c_stream__()
    raise ValueError(f"values of type {type(value).__name__} are not supported")


def _is_numpy_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray) and value.ndim > 0


def _decimal(value: Decimal) -> tuple[str, str]:
    _, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int):
        raise ValueError(f"SQL has no decimal {value}")
    scale = max(-exponent, 0)
    precision = max(len(digits) + max(exponent, 0), scale)
    if precision > 76:
        raise ValueError(f"it has {precision} digits, and a decimal at most 76")
    return format(value, "f"), f"Decimal{128 if precision <= 38 else 256}({precision}, {scale})"


def _timestamp(value: datetime) -> tuple[int, str]:
    is_aware = value.utcoffset() is not None
    count, unit = _ticks(value - (_EPOCH_IN_UTC if is_aware else _EPOCH))
    return count, f'Timestamp({unit}, "UTC")' if is_aware else f"Timestamp({unit})"


def _ticks(span: timedelta) -> tuple[int, str]:
    """`span` as a count of microseconds, or of nanoseconds if it is pandas's and has any."""
    count, nanoseconds = span // _MICROSECOND, getattr(span, "nanoseconds", 0)
    if abs(count) >= 2**63:
        raise ValueError(f"{span} is too long for 64 bits of microseconds")
    return (count * 1000 + nanoseconds, "ns") if nanoseconds else (count, "µs")


def _numpy_scalar(value: Any) -> object:
    plain, kind = value.item(), value.dtype.kind
    # NumPy gives a bare count for a time that Python's types cannot hold.
    is_count = kind in "Mm" and isinstance(plain, int)
    if is_count and value.dtype.name.endswith("[ns]"):
        return plain, "Timestamp(ns)" if kind == "M" else "Duration(ns)"
    if is_count or kind == "V" or type(plain) is type(value):
        raise ValueError(f"{value!r} has no equal in SQL")
    return _reduce(plain)
