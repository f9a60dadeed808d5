"""Runs a query on each engine, from its SQL text to the whole result: as Arrow, or as Parquet."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import pyarrow as pa
from suite import files_of


@dataclass(frozen=True)
class Job:
    tables: dict[str, Path]
    in_memory: bool
    sql: str
    runs: int
    patience: float
    """Runs end once they have taken this many seconds: after two, or one of twice as long."""
    keeps_result: bool
    timeout: float | None = None
    """The engine is stopped if all the runs together take more seconds than this."""
    target: Path | None = None
    """The result is written here as Zstandard Parquet: to a file, or by sortie into a folder."""

    @property
    def statement(self) -> str:
        """The query, or its COPY in DataFusion's SQL."""
        if not self.target:
            return self.sql
        options = "" if self.target.suffix else "OPTIONS (append true, file_size_bytes '128M')"
        target = str(self.target).replace("'", "''") + ("" if self.target.suffix else "/")
        return f"COPY ({self.sql}) TO '{target}' STORED AS PARQUET {options}"


@dataclass
class Outcome:
    seconds: list[float]
    result: pa.Table | None
    metrics: dict[str, int] = field(default_factory=dict)


def build_timer() -> Path:
    """Builds timer.rs and returns its executable."""
    command = ["cargo", "bench", "--bench", "headline", "--no-run", "--message-format=json"]
    messages = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    artifacts = (json.loads(line) for line in messages.splitlines())
    is_timer = (a for a in artifacts if a.get("target", {}).get("name") == "headline")
    return Path(next(a["executable"] for a in is_timer if a.get("executable")))


def run_stock(job: Job, timer: Path) -> Outcome:
    return run_timer(job, [str(timer), f"--patience={job.patience}", "--stock"], [])


def run_sortie(job: Job, timer: Path, options: list[str]) -> Outcome:
    return run_timer(job, [str(timer)], options)


def run_python(job: Job, options: list[str]) -> Outcome:
    return run_timer(job, [sys.executable, str(Path(__file__).with_name("timer.py"))], options)


def run_timer(job: Job, timer: list[str], options: list[str]) -> Outcome:
    """Uses a fresh process, so that the first run is the cold one."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*timer, job.statement, *map(str, job.tables.values()), f"--runs={job.runs}"]
        command += ["--in-memory"] if job.in_memory else []
        command += [f"--save={folder}"] if job.keeps_result else []
        command += [f"--set={option}" for option in options]
        report = subprocess.check_output(command, text=True, timeout=job.timeout)
        files = sorted(Path(folder).iterdir())
        parts = [pa.ipc.open_stream(pa.memory_map(str(path))).read_all() for path in files]
    # The timer saves no file for a result without batches.
    outcome = Outcome([], pa.concat_tables(parts or [pa.table({})]) if job.keeps_result else None)
    for name, value in (line.split() for line in report.splitlines()):
        if name == "seconds":
            outcome.seconds.append(float(value))
        elif name == "output_bytes":
            outcome.metrics.setdefault(name, int(value))  # Of the topmost GPU operator.
        elif not name.startswith(("output_", "elapsed_")):
            outcome.metrics[name] = outcome.metrics.get(name, 0) + int(value)
    return outcome


def connect_duckdb(tables: dict[str, Path], in_memory: bool = False) -> duckdb.DuckDBPyConnection:
    """The connection divides integers and orders nulls as DataFusion does."""
    connection = duckdb.connect()
    connection.execute("SET enable_external_file_cache = false")
    connection.execute("SET enable_progress_bar = false")
    connection.execute("SET integer_division = true")
    connection.execute("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
    for name, path in tables.items():
        table = connection.read_parquet([str(file) for file in files_of(path)])
        (table.create if in_memory else table.create_view)(name)
    return connection


def run_duckdb(job: Job) -> Outcome:
    with connect_duckdb(job.tables, job.in_memory) as connection:
        if target := job.target and str(job.target):
            return repeat(
                job, lambda: connection.sql(job.sql).to_parquet(target, compression="zstd")
            )
        return repeat(job, lambda: connection.sql(job.sql).to_arrow_table())


def run_polars(job: Job) -> Outcome:
    import polars  # Only where it is asked for: it is a large download.

    read = polars.read_parquet if job.in_memory else polars.scan_parquet
    context = polars.SQLContext({name: read(files_of(path)) for name, path in job.tables.items()})
    if target := job.target:
        return repeat(
            job, lambda: context.execute(job.sql).sink_parquet(target, compression="zstd")
        )
    newest = polars.CompatLevel.newest()  # Hands over its string views without converting them.
    return repeat(job, lambda: context.execute(job.sql).collect().to_arrow(compat_level=newest))


def repeat(job: Job, query: Callable[[], pa.Table | None]) -> Outcome:
    seconds: list[float] = []
    while True:
        started = time.perf_counter()
        result = query()
        seconds.append(time.perf_counter() - started)
        if len(seconds) == job.runs or sum(seconds) > job.patience * (1 if seconds[1:] else 2):
            return Outcome(seconds, result if job.keeps_result else None)
        del result
