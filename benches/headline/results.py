"""The file of results: what each engine did with each query, and on which machine."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from check import Digest, agree, are_comparable
from variants import PEERS, REFERENCES


@dataclass
class Measurement:
    """The file leaves out the fields that are None."""

    setup: int
    """The index of the machine and the versions in `Results.setups`."""
    seconds: float | None = None
    runs: int | None = None
    """The number of times of which `seconds` is the median."""
    stopped_after: float | None = None
    error: str | None = None
    digest: Digest | None = None
    on_gpu: bool | None = None
    """Whether all scans, filters, joins, groups, windows, sorts and writes ran on the GPU."""
    estimate: float | None = None
    """The seconds that the planner expected on the GPU."""
    prediction: float | None = None
    """The sum of the operators' `predicted_time`."""
    bytes_read: int | None = None
    """The compressed size of the columns that the query names."""
    result_bytes: int | None = None
    """The size of the Arrow result, or of the files that were written."""
    peak_memory: int | None = None

    def __post_init__(self) -> None:
        self.digest = self.digest and Digest(*self.digest)


# A query's measurements, by the engine's label.
Query = dict[str, Measurement]


@dataclass
class Results:
    setups: list[dict[str, str]] = field(default_factory=list)
    suites: dict[str, dict[str, Query]] = field(default_factory=dict)
    """A suite's key is its name and its scale, as in `tpch@10`."""

    @staticmethod
    def load(path: Path) -> "Results":
        stored = json.loads(path.read_text())
        for queries in stored["suites"].values():
            for name, query in queries.items():
                queries[name] = {label: Measurement(**fields) for label, fields in query.items()}
        return Results(**stored)

    def save(self, path: Path) -> None:
        """Replaces the file in one step. Each query has a line, so that a diff can be read."""

        def fields_of(measurement: Measurement) -> dict[str, object]:
            return {name: value for name, value in vars(measurement).items() if value is not None}

        def lines(entries: dict[str, str]) -> str:
            body = ",\n".join(f"{json.dumps(key)}:{text}" for key, text in entries.items())
            return f"{{\n{body}\n}}"

        encode = json.JSONEncoder(separators=(",", ":"), default=fields_of).encode
        suites = {
            key: lines({name: encode(query) for name, query in queries.items()})
            for key, queries in self.suites.items()
        }
        unfinished = path.with_name(f"{path.name}.unfinished")
        unfinished.write_text(
            lines({"setups": encode(self.setups), "suites": lines(suites)}) + "\n"
        )
        unfinished.replace(path)

    def add_setup(self, setup: dict[str, str]) -> int:
        if setup not in self.setups:
            self.setups.append(setup)
        return self.setups.index(setup)


def is_right(query: Query, label: str) -> bool | None:
    """Whether the engine's result agrees with a reference's, or None if none can tell."""
    found = query[label].digest
    others = (query[name].digest for name in REFERENCES if name in query and name != label)
    verdicts = [
        agree(found, other) for other in others if found and other and are_comparable(found, other)
    ]
    return any(verdicts) if verdicts else None


def fastest_peer(query: Query) -> float | None:
    times = (query[label].seconds for label in PEERS if label in query)
    return min(filter(None, times), default=None)
