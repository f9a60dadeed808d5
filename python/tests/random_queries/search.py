"""Runs random queries on several sessions and on DuckDB, and reports where they disagree."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from random import Random

import duckdb
import pyarrow as pa
import sortie

from . import tables
from .queries import Generator, Query

PARTITIONS, BATCH = "datafusion.execution.target_partitions", "datafusion.execution.batch_size"
SPLIT_FILES = {"datafusion.optimizer.repartition_file_min_size": "1"}
FILTER_IN_SCANS = {"datafusion.execution.parquet.pushdown_filters": "true"}
SESSIONS = {
    "CPU": {"gpu.placement": "never", PARTITIONS: "1"},
    "CPU, 4 partitions": {"gpu.placement": "never", PARTITIONS: "4", BATCH: "16"} | SPLIT_FILES,
    "CPU, filters in scans": {"gpu.placement": "never", PARTITIONS: "2"} | FILTER_IN_SCANS,
    "GPU": {"gpu.placement": "always", PARTITIONS: "1"},
    "GPU, 4 partitions": {"gpu.placement": "always", PARTITIONS: "4"} | SPLIT_FILES,
    "GPU, filters in scans": {"gpu.placement": "always", PARTITIONS: "2", "gpu.chunk_rows": "8"}
    | FILTER_IN_SCANS,
    "GPU in 64 KiB": {"gpu.placement": "always", PARTITIONS: "2", "gpu.memory_limit": "64K"},
}
REFUSALS = [
    "not implemented",
    "does not support",
    "Error during planning",
    "No function matches",
    "not supported",
]
"""A query may be refused in these words, if every session refuses it."""

Answer = tuple[Counter[tuple[object, ...]], list[tuple[object, ...]]]
"""The rows, and the sort keys in their order."""


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)


class Engines:
    def __init__(self, seed: int, folder: Path) -> None:
        self.sessions = {name: sortie.connect(options) for name, options in SESSIONS.items()}
        self.duckdb = duckdb.connect(config={"threads": 1})
        self.duckdb.execute(f"SET TimeZone = '{tables.ZONE}'; PRAGMA disable_optimizer")
        for name, (rows, source) in tables.make(Random(seed), folder).items():
            self.duckdb.from_arrow(rows).create(name)
            for session in self.sessions.values():
                session.register(name, source)

    def check(self, query: Query, counts: Counter[str]) -> str | None:
        """Says what is wrong, if anything is."""
        answers: dict[str, Answer | str] = {}
        for name, session in self.sessions.items():
            try:
                answers[name] = answer_of(session.sql(query.sql).to_arrow(), query)
            except sortie.Error as error:
                answers[name] = str(error)
        if all(
            isinstance(it, str) and any(map(it.__contains__, REFUSALS)) for it in answers.values()
        ):
            counts["refused"] += 1
            return None
        try:
            expected = answer_of(self.duckdb.sql(query.sql).to_arrow_table(), query)
            counts["compared with DuckDB"] += 1
        except duckdb.Error:
            expected = answers["CPU"]
        counts["answered"] += 1
        if not isinstance(answers["GPU"], str):
            counts["on the GPU"] += "Gpu" in self.sessions["GPU"].sql(query.sql).explain()
        wrong = {name: it for name, it in answers.items() if it != expected or isinstance(it, str)}
        if not wrong:
            return None
        return f"{query.sql}\n  {'; '.join(wrong)}: {difference([*wrong.values()][0], expected)}"


def answer_of(table: pa.Table, query: Query) -> Answer:
    def plain(value: object) -> object:
        """Python already takes -0 for +0, and a number for the same one of another type."""
        if isinstance(value, datetime):
            return value.timestamp()
        return "NaN" if value != value else value

    rows = list(zip(*(map(plain, column.to_pylist()) for column in table.columns), strict=True))
    return Counter(rows), [tuple(row[it] for it in query.order) for row in rows]


def difference(found: Answer | str, expected: Answer | str) -> str:
    if isinstance(found, str) or isinstance(expected, str):
        return found[:600] if isinstance(found, str) else f"no error, unlike {expected[:600]}"
    extra, missing = found[0] - expected[0], expected[0] - found[0]
    if extra or missing:
        return f"extra {list(extra.items())[:4]}, missing {list(missing.items())[:4]}"
    return f"in the order {found[1][:12]}, not {expected[1][:12]}"


def search(seed: int, queries: int, folder: Path) -> Findings:
    """A fault is reported as the smallest part of its query that shows it."""
    engines, findings = Engines(seed, folder), Findings()
    for number in range(queries):
        generator = Generator(Random(f"{seed} {number}"))
        query = generator.ordered(depth=1 + number % 4)
        if fault := engines.check(query, findings.counts):
            smaller = (engines.check(part, Counter()) for part in generator.parts[:-1])
            findings.faults.append(
                f"Seed {seed}, query {number}: {next(filter(None, smaller), fault)}"
            )
    return findings
