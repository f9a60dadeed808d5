"""Times a suite of queries on sortie, stock DataFusion, DuckDB and Polars, results checked.

docs/performance.md has the method and the commands.
"""

import argparse
import functools
import math
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent import futures
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
from check import (
    Digest,
    agree,
    digest,
    may_cut_a_tie,
    reference_for,
    with_total_order,
    without_ties,
)
from engines import (
    Job,
    Outcome,
    build_timer,
    run_duckdb,
    run_polars,
    run_python,
    run_sortie,
    run_stock,
)
from report import CPU_ENGINES, Record, load, print_table, save
from suite import HEADLINE, compressed_bytes, files_of, read_queries, tables_of

Engine = Callable[[Job], Outcome]

# The other engines are programs, which start anew for each query.
LIBRARIES = ["duckdb", "polars"]


def parse_arguments() -> argparse.Namespace:
    engines = [*CPU_ENGINES, "sortie"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a table as NAME.parquet, or a folder of such")
    parser.add_argument("--suite", type=Path, default=HEADLINE, help="a file of queries")
    parser.add_argument("--queries", nargs="+", help="by name; all if none is given")
    parser.add_argument("--engines", nargs="+", choices=[*engines, "python"], default=engines)
    parser.add_argument("--runs", type=int, default=5, help="after the cold one")
    parser.add_argument(
        "--patience",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="stop repeating a CPU engine's query after this long",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="record an engine as absent if its runs of a query take longer",
    )
    parser.add_argument("--in-memory", action="store_true", help="read the tables beforehand")
    parser.add_argument(
        "--write",
        choices=["file", "folder"],
        help="write each result as Parquet, under $TMPDIR; a CPU engine always writes one file",
    )
    parser.add_argument(
        "--results",
        type=Path,
        metavar="JSON",
        help="add to the results kept here, and check only sortie's",
    )
    parser.add_argument("--set", nargs="+", default=[], metavar="OPTION=VALUE", help="for sortie")
    parser.add_argument("--timer", type=Path, help="timer.rs, if it is built already")
    return parser.parse_args()


def measure(name: str, sql: str, record: Record, arguments: argparse.Namespace) -> None:
    """Adds each engine's times to `record`. An engine that fails or runs too long gets none, and
    neither does sortie if its result is not the reference's."""
    engines: dict[str, Engine] = {
        "stock": lambda job: run_stock(job, arguments.timer),
        "duckdb": run_duckdb,
        "polars": run_polars,
        "sortie": lambda job: run_sortie(job, arguments.timer, arguments.set),
        "python": lambda job: run_python(job, arguments.set),
    }
    tables, reference = tables_of(sql, arguments.data), reference_for(sql)
    for engine in arguments.engines:
        is_ours = engine not in CPU_ENGINES
        is_checked = (is_ours or not arguments.results) if record.expected else engine == reference
        patience = math.inf if is_ours else arguments.patience
        runs = 1 + arguments.runs
        job = Job(tables, arguments.in_memory, sql, runs, patience, is_checked, arguments.timeout)
        if arguments.write:
            is_folder = is_ours and arguments.write == "folder"
            job = replace(job, target=Path("result" if is_folder else "result.parquet"))
        record.cold.pop(engine, None)
        record.warm.pop(engine, None)
        try:
            run = run_in_child if engine in LIBRARIES else run_and_digest
            outcome, found = run(engines[engine], job)
        except Exception as error:  # Each engine has errors of its own.
            print(f"{name}, {engine}: absent, {describe(error)}", file=sys.stderr, flush=True)
            reference = "duckdb" if engine == reference else reference
            continue
        record.expected = record.expected or found
        verdict = "not checked"
        if found and record.expected:
            verdict = "agrees" if agree(found, record.expected) else "DIFFERS"
        if is_ours and verdict == "DIFFERS":
            print(f"{name}, {engine}: absent, its result DIFFERS", file=sys.stderr, flush=True)
            continue

        cold, *warm = outcome.seconds
        record.cold[engine] = cold
        record.warm[engine] = statistics.median(warm) if len(warm) >= 3 else min([cold, *warm])
        bytes_down = outcome.metrics.get("file_bytes" if arguments.write else "output_bytes")
        if is_ours and bytes_down is not None and not arguments.in_memory:
            record.bytes_up, record.bytes_down = compressed_bytes(sql, tables), bytes_down
        notes = [f"{record.warm[engine]:.4f} s, {len(warm)} warm", f"cold {cold:.3f} s", verdict]
        notes += [
            f"{key} {value / 1e6:.1f}M" for key, value in outcome.metrics.items() if value > 1e5
        ]
        print(f"{name}, {engine}: {', '.join(notes)}", file=sys.stderr, flush=True)


def describe(error: Exception) -> str:
    match error:
        case subprocess.TimeoutExpired() | futures.TimeoutError():
            return "it ran too long"
        case subprocess.CalledProcessError():
            return f"it ended with status {error.returncode}"
    return repr(error)[:200]


def run_and_digest(engine: Engine, job: Job) -> tuple[Outcome, Digest | None]:
    """Where ties leave the result open, the digest is that of one more run, which breaks them."""
    if job.target:
        engine = functools.partial(write_and_read, engine)
    checked = without_ties(job.sql)
    outcome = engine(replace(job, keeps_result=job.keeps_result and checked == job.sql))
    result, outcome.result = outcome.result, None
    if result is not None and may_cut_a_tie(job.sql, result):
        checked = with_total_order(job.sql, result.num_columns)
    if job.keeps_result and checked != job.sql:
        result = engine(replace(job, sql=checked, runs=1)).result
    return outcome, None if result is None else digest(result, checked)


def write_and_read(engine: Engine, job: Job) -> Outcome:
    """Puts the job's target in a temporary folder, and gives what the last run left there."""
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, job.target or "")
        outcome = engine(replace(job, target=target, keeps_result=False))
        files = files_of(target)
        if target.is_dir():  # The names of one run's files differ only in their last number.
            files = list(target.glob(f"{files[-1].name.rsplit('-', 1)[0]}-*"))
        outcome.metrics["file_bytes"] = sum(file.stat().st_size for file in files)
        outcome.result = pq.read_table(sorted(files)) if job.keeps_result else None
    return outcome


@functools.cache
def child() -> futures.ProcessPoolExecutor:
    return futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def run_in_child(engine: Engine, job: Job) -> tuple[Outcome, Digest | None]:
    """Runs a library in a process that can be stopped, and that otherwise stays warm."""
    try:
        return child().submit(run_and_digest, engine, job).result(job.timeout)
    except (futures.TimeoutError, futures.BrokenExecutor):
        for process in multiprocessing.active_children():
            process.kill()
        child.cache_clear()
        raise


def main() -> None:
    arguments = parse_arguments()
    queries, kept = read_queries(arguments.suite), arguments.results
    if unknown := set(arguments.queries or []) - set(queries):
        sys.exit(f"{arguments.suite} has no {', '.join(sorted(unknown))}")
    arguments.timer = arguments.timer or build_timer()
    records = load(kept) if kept and kept.exists() else {}
    names = arguments.queries or list(queries)
    for name in names:
        measure(name, queries[name], records.setdefault(name, Record()), arguments)
        if kept:
            save(records, kept)
    print_table(records)
    ours = set(arguments.engines) - set(CPU_ENGINES)
    if failed := [name for name in names if ours - set(records[name].warm)]:
        sys.exit(f"sortie failed, ran too long or gave a different result on {', '.join(failed)}")


if __name__ == "__main__":
    main()
