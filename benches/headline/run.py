"""Times a suite of queries on sortie, stock DataFusion, DuckDB and Polars, results checked.

docs/performance.md has the method and the commands.
"""

import argparse
import math
import statistics
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from check import Digest, agree, digest, reference_for, without_ties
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
from suite import HEADLINE, compressed_bytes, read_queries, tables_of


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
    parser.add_argument("--in-memory", action="store_true", help="read the tables beforehand")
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
    """Adds each engine's times to `record`. The others must give the reference's result."""
    engines: dict[str, Callable[[Job], Outcome]] = {
        "stock": lambda job: run_stock(job, arguments.timer),
        "duckdb": run_duckdb,
        "polars": run_polars,
        "sortie": lambda job: run_sortie(job, arguments.timer, arguments.set),
        "python": lambda job: run_python(job, arguments.set),
    }
    tables = tables_of(sql, arguments.data)
    for engine in arguments.engines:
        is_ours = engine not in CPU_ENGINES
        if record.expected:
            is_checked = is_ours or not arguments.results
        else:
            is_checked = engine == reference_for(sql)
        patience = math.inf if is_ours else arguments.patience
        job = Job(tables, arguments.in_memory, sql, 1 + arguments.runs, patience, is_checked)
        outcome, found = run_and_digest(engines[engine], job)
        record.expected = record.expected or found
        verdict = "not checked"
        if found and record.expected:
            verdict = "agrees" if agree(found, record.expected) else "DIFFERS"
        if is_ours and verdict == "DIFFERS":
            sys.exit(f"{name}: the result of {engine} differs from {reference_for(sql)}'s")

        cold, *warm = outcome.seconds
        record.cold[engine] = cold
        record.warm[engine] = statistics.median(warm) if len(warm) >= 3 else min([cold, *warm])
        if "output_bytes" in outcome.metrics and not arguments.in_memory:
            record.bytes_up = compressed_bytes(sql, tables)
            record.bytes_down = outcome.metrics["output_bytes"]
        notes = [f"{record.warm[engine]:.4f} s, {len(warm)} warm", f"cold {cold:.3f} s", verdict]
        notes += [
            f"{key} {value / 1e6:.1f}M" for key, value in outcome.metrics.items() if value > 1e5
        ]
        print(f"{name}, {engine}: {', '.join(notes)}", file=sys.stderr, flush=True)


def run_and_digest(engine: Callable[[Job], Outcome], job: Job) -> tuple[Outcome, Digest | None]:
    checked = without_ties(job.sql)
    outcome = engine(replace(job, keeps_result=job.keeps_result and checked == job.sql))
    if job.keeps_result and checked != job.sql:
        outcome.result = engine(replace(job, sql=checked, runs=1)).result
    result, outcome.result = outcome.result, None
    return outcome, None if result is None else digest(result, job.sql)


def main() -> None:
    arguments = parse_arguments()
    queries, kept = read_queries(arguments.suite), arguments.results
    if unknown := set(arguments.queries or []) - set(queries):
        sys.exit(f"{arguments.suite} has no {', '.join(sorted(unknown))}")
    arguments.timer = arguments.timer or build_timer()
    records = load(kept) if kept and kept.exists() else {}
    for name in arguments.queries or queries:
        measure(name, queries[name], records.setdefault(name, Record()), arguments)
        if kept:
            save(records, kept)
    print_table(records)


if __name__ == "__main__":
    main()
