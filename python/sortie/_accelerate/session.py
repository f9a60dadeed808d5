"""A session of sortie's that has the host's options."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any

from datafusion import SessionContext

from .. import _sortie

LOGGER = logging.getLogger("sortie")

_Settings = dict[str, str | None]

# These name the host's catalogs, or size the caches that sortie manages by itself.
_NOT_COPIED = ("_catalog", "_schema", "_cache_limit", "_cache_ttl")


class Session:
    """sortie's connection, and the host's context and settings that it was made from."""

    def __init__(
        self, context: Any, settings: _Settings, options: Sequence[tuple[str, str]]
    ) -> None:
        changed = [
            (name, value)
            for name, value in settings.items()
            if name in _defaults() and value not in (None, _defaults()[name])
        ]
        copied = [
            (name, str(value))
            for name, value in changed
            if not name.startswith(("datafusion.catalog.", "datafusion.runtime."))
            or not name.endswith(_NOT_COPIED)
        ]
        self.context, self.settings = context, settings
        self.connection = _sortie.Connection([*copied, *options], [], None)
        self.is_required = dict(options).get("gpu.placement", "").lower() == "require"
        self.plain = SessionContext(context.copied_config()).with_python_udf_inlining(enabled=False)
        """A context of the host's that has only its built-in functions, and no tables."""


class Sessions:
    """Follows the options of a host's context, which `SET` may change."""

    def __init__(self, context: Any, options: Sequence[tuple[str, str]]) -> None:
        self._context, self._options = context, options
        self._latest = Session(context, _settings_of(context), options)

    def current(self) -> Session | None:
        """None if sortie cannot take the host's options, or cannot run in this process."""
        settings = _settings_of(self._context)
        if settings == (latest := self._latest).settings:
            return latest
        try:
            self._latest = latest = Session(self._context, settings, self._options)
        except _sortie.Error as reason:
            if latest.is_required:
                raise
            LOGGER.warning("datafusion runs this query itself: %s", reason)
            return None
        return latest


@cache
def _defaults() -> _Settings:
    return _settings_of(SessionContext())


def _settings_of(context: Any) -> _Settings:
    query = "SELECT name, value FROM information_schema.df_settings"
    try:
        frame = SessionContext.sql(context, query)
    except Exception:
        # The context has no information schema. This copy lacks only the options of its runtime.
        frame = SessionContext(context.copied_config().with_information_schema(True)).sql(query)
    return dict(zip(*frame.to_pydict().values(), strict=True))
