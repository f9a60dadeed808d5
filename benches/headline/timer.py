"""Builds timer.rs, and times a query with it in a fresh process."""

import json
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa


@dataclass(frozen=True)
class Job:
    tables: dict[str, Path]
    in_memory: bool
    sql: str
    runs: int
    patience: float
    """Runs end once they have taken this many seconds: after two, or one of twice as long."""
    keeps_result: bool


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


def run_sortie(job: Job, timer: Path, options: list[str]) -> Outcome:
    """Uses a fresh process, so that the first run is the cold one."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(timer), job.sql, *map(str, job.tables.values())]
        command += [f"--runs={job.runs}", f"--patience={job.patience}"]
        command += ["--in-memory"] if job.in_memory else []
        command += [f"--save={folder}"] if job.keeps_result else []
        command += [f"--set={option}" for option in options]
        report = subprocess.check_output(command, text=True)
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
