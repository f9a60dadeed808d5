"""Derives the figures of a suite from its measurements."""

import statistics
from dataclasses import dataclass

from results import Query, Results, fastest_peer, is_right
from suite import SUITES
from variants import VARIANTS, variant_of

# These are the bytes a second that PCIe 5 x16 moves to an H100, and from it.
LINK_UP, LINK_DOWN = 50e9, 54e9

# These stand for a time wherever an engine's label can.
FASTEST, FLOOR = "fastest CPU engine", "floor"


def seconds(query: Query, label: str) -> float | None:
    """An engine has no time if it failed, and sortie has none if its result is wrong.

    The floor is the compressed columns going up the link once, and the result coming down.
    """
    if label == FASTEST:
        return fastest_peer(query)
    if label == FLOOR:
        ours = query.get("sortie")
        if not ours or ours.bytes_read is None or ours.result_bytes is None:
            return None
        return ours.bytes_read / LINK_UP + ours.result_bytes / LINK_DOWN
    if label not in query or (variant_of(label).is_ours and is_right(query, label) is False):
        return None
    return query[label].seconds


@dataclass
class Figures:
    key: str
    queries: dict[str, Query]

    @property
    def title(self) -> str:
        name, scale = self.key.split("@")
        return SUITES[name].title + ("" if scale == "10" else f", scale {scale}")

    @property
    def labels(self) -> list[str]:
        found = {label for query in self.queries.values() for label in query}
        return sorted(found, key=lambda it: (list(VARIANTS).index(it.split(":")[0]), it))

    def ratios(self, label: str = "sortie", rival: str = FASTEST) -> dict[str, float]:
        """How many times as fast the engine is as its rival, on the queries that both answered."""
        pairs = {name: (seconds(q, label), seconds(q, rival)) for name, q in self.queries.items()}
        return {name: theirs / ours for name, (ours, theirs) in pairs.items() if ours and theirs}

    def mean(self, label: str, names: dict[str, float]) -> float:
        """The geometric mean of the engine's times over these queries."""
        times = (seconds(self.queries[name], label) for name in names)
        return statistics.geometric_mean(filter(None, times))

    def unanswered(self, label: str = "sortie") -> list[str]:
        """The queries on which the engine failed, was stopped, or gave a wrong result."""
        return [name for name, q in self.queries.items() if label in q and not seconds(q, label)]

    def worst(self, label: str = "sortie", rival: str = FASTEST) -> tuple[str, str]:
        """The query's name, and its ratio as text."""
        if unanswered := self.unanswered(label):
            return unanswered[0], "no answer"
        name, ratio = min(self.ratios(label, rival).items(), key=lambda pair: pair[1])
        return name, times(ratio)


def suites_of(results: Results) -> list[Figures]:
    def place(key: str) -> tuple[int, float]:
        name, scale = key.split("@")
        return list(SUITES).index(name), float(scale)

    suites = [Figures(key, results.suites[key]) for key in sorted(results.suites, key=place)]
    return [suite for suite in suites if suite.labels]


def times(ratio: float) -> str:
    return f"{ratio:.1f}" if ratio >= 2 else f"{ratio:.2f}"
