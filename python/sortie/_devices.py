"""The GPUs of this process, whichever connection uses them."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from . import _sortie


class Device(NamedTuple):
    """A GPU, from `devices`."""

    number: int
    """Its number in `gpu.devices`."""
    model: str
    memory: int
    """All its memory in bytes, in use or not."""
    objection: str | None
    """Why sortie cannot use it, if it cannot."""


def devices() -> list[Device]:
    """The GPUs that this process sees. If there is none, an `OperationalError` says why."""
    return [Device(*fields) for fields in _sortie.devices()]


def calibrate(path: str | PathLike[str] | None = None, *, device: int = 0) -> Path:
    """Measures this machine for the cost model, and returns where its profile was saved.

    It takes a few seconds, during which the machine should be idle. With no `path`, the profile
    goes to the user's cache folder, where this process and all later ones find it.
    """
    return _sortie.calibrate(path, device)


def release_memory() -> None:
    """Gives back the device memory and pinned memory that sortie keeps for later queries.

    That empties the cache of `gpu.cache_limit` too. Running queries and results keep theirs.
    """
    _sortie.release_memory()
