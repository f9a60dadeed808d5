"""The method: how often an engine runs a query, which time counts, and what is checked."""

import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path

from check import Digest, digest_files, may_cut_a_tie, with_total_order, without_ties
from placement import estimated_seconds, is_wholly_on_the_gpu, predicted_seconds
from results import Measurement, Query, fastest_peer, is_right
from suite import compressed_bytes, files_of
from variants import PEERS, variant_of
from worker import EngineError, Runner, Worker

# Polars and DataFusion are stopped once they cannot be the fastest CPU engine: when a first run
# takes this many times the best time so far, and a second more.
FAR_BEHIND = 1.5

# sortie's runs of a query end once the warm ones have taken this many seconds.
OUR_PATIENCE = 2.0


@dataclass(frozen=True)
class Effort:
    runs: int
    """The most runs after the first."""
    patience: float
    """A CPU engine's runs end after this many seconds: after two, or after one of twice as long."""
    timeout: float
    """Any run is stopped after this many seconds."""
    stops_losers: bool


@dataclass
class Trial:
    """One engine's turn at one query."""

    worker: Worker
    label: str
    sql: str
    tables: dict[str, Path]
    scratch: Path | None
    """The result is written into this folder, if there is one."""
    earlier: Query
    """What the other engines have done with the query."""
    effort: Effort
    plan: str = ""

    def __post_init__(self) -> None:
        self.variant = self.worker.variant
        name = "result" if self.variant.writes_folder else "result.parquet"
        self.target = self.scratch and self.scratch / name

    def measure(self, setup: int) -> Measurement:
        try:
            return self.measure_or_fail(setup)
        except TimeoutError as late:
            return Measurement(setup, stopped_after=round(late.args[0], 1))
        except EngineError as error:
            if self.variant.is_ours:
                self.worker.stop()  # A fault on the GPU may last as long as its process.
            return Measurement(setup, error=str(error)[: 400 if self.variant.is_ours else 100])
        finally:
            self.remove_files()

    def measure_or_fail(self, setup: int) -> Measurement:
        is_checked = self.variant.is_ours or self.is_reference()
        times = self.time_cold() if self.variant.is_cold else self.time_warm(is_checked)
        found = Measurement(setup, float(f"{statistics.median(times):.4g}"), len(times))
        if self.target:
            found.peak_memory = self.worker.call(Runner.peak_memory) or None
            found.result_bytes = sum(file.stat().st_size for file in files_of(self.target))
        if self.label == "sortie":
            found.bytes_read = compressed_bytes(self.sql, self.tables)
            found.result_bytes = found.result_bytes or self.worker.call(Runner.shape)[2]
        if is_checked:
            found.digest = self.digest()
        if self.variant.uses_gpu and not self.variant.is_cold:
            self.remove_files()
            timeout = self.effort.timeout
            self.plan = self.worker.call(Runner.analyze, self.sql, self.target, timeout=timeout)
            found.on_gpu = is_wholly_on_the_gpu(self.plan)
            if not self.target:
                found.estimate = estimated_seconds(self.plan)
                found.prediction = predicted_seconds(self.plan)
        return found

    def is_reference(self) -> bool:
        """DataFusion's result is needed only where DuckDB's has not confirmed sortie's."""
        ours = (label for label in self.earlier if variant_of(label).is_ours)
        is_confirmed = any(is_right(self.earlier, label) for label in ours)
        return self.label == "duckdb" or (self.label == "datafusion" and not is_confirmed)

    def time_cold(self) -> list[float]:
        times: list[float] = []
        while not times or (len(times) < self.effort.runs and sum(times) < OUR_PATIENCE):
            self.worker.stop()
            times.append(self.run(self.sql, self.effort.timeout))
        return times

    def time_warm(self, is_checked: bool) -> list[float]:
        """Returns the times whose median counts. A CPU engine with few runs is given its best."""
        self.worker.call(Runner.register, self.tables)
        if self.target:
            self.worker.call(Runner.reset_peak_memory)
        timeout, best = self.effort.timeout, fastest_peer(self.earlier)
        if best and self.label in PEERS and self.effort.stops_losers and not is_checked:
            timeout = min(timeout, FAR_BEHIND * best + 1)
        first = self.run(self.sql, timeout)
        warm: list[float] = []
        while len(warm) < self.effort.runs and self.wants_another_run(first, warm):
            warm.append(self.run(self.sql, self.effort.timeout))
        self.worker.is_fresh = False
        return warm if self.variant.is_ours or len(warm) >= 3 else [min([first, *warm])]

    def wants_another_run(self, first: float, warm: list[float]) -> bool:
        if self.variant.is_ours:
            return sum(warm) < OUR_PATIENCE
        if not warm:
            return self.worker.is_fresh or first <= 2 * self.effort.patience
        return first + sum(warm) <= self.effort.patience

    def run(self, sql: str, timeout: float) -> float:
        self.remove_files()
        return self.worker.call(Runner.run, sql, self.tables, self.target, timeout=timeout)

    def digest(self) -> Digest:
        """Where ties leave the result open, one more run breaks them for the digest."""
        if self.target:
            return digest_files(files_of(self.target), self.sql)
        rows, columns, _ = self.worker.call(Runner.shape)
        sql = without_ties(self.sql)
        if may_cut_a_tie(sql, rows):
            sql = with_total_order(sql, columns)
        if sql != self.sql:
            self.run(sql, self.effort.timeout)
        return self.worker.call(Runner.digest, sql)

    def remove_files(self) -> None:
        """Removing a run's files is no part of the next run."""
        if self.target and self.target.is_dir():
            shutil.rmtree(self.target)
        elif self.target:
            self.target.unlink(missing_ok=True)
