"""The GPUs of this process, whichever connection uses them."""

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


def release_memory() -> None:
    """Gives back the device memory and pinned memory that sortie keeps for later queries.

    That empties the cache of `gpu.cache_limit` too. Running queries and results keep theirs.
    """
    _sortie.release_memory()
