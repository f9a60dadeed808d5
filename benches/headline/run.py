"""The headline benchmark: sortie beside stock DataFusion, DuckDB and Polars, results checked.

docs/performance.md has the method and the commands.
"""

import argparse
import json
import math
import re
import statistics
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from check import digest, without_ties
from engines import Job, Outcome, build_timer, run_datafusion, run_duckdb, run_polars

CPU_ENGINES = ["stock", "duckdb", "polars"]


def read_queries() -> dict[str, str]:
    text = Path(__file__).with_name("queries.sql").read_text()
    return dict(re.findall(r"^-- (\w+)\n(.+);$", text, re.MULTILINE))


def parse_arguments(queries: list[str]) -> argparse.Namespace:
    engines = [*CPU_ENGINES, "sortie"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lineitem", type=Path, help="TPC-H lineitem, as Parquet")
    parser.add_argument("--queries", nargs="+", choices=queries, default=queries[:10])
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    parser.add_argument("--runs", type=int, default=5, help="after the cold one")
    parser.add_argument(
        "--patience",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="stop repeating a CPU engine's query after this long",
    )
    parser.add_argument(
        "--digests",
        type=Path,
        metavar="FOLDER",
        help="keep the digests of stock's results here, and check only sortie's against them",
    )
    parser.add_argument("--set", nargs="+", default=[], metavar="OPTION=VALUE", help="for sortie")
    parser.add_argument("--timer", type=Path, help="timer.rs, if it is built already")
    return parser.parse_args()


def measure(name: str, sql: str, arguments: argparse.Namespace) -> dict[str, float]:
    """Each engine's time. The others must give the kept result, or else the first engine's."""
    engines: dict[str, Callable[[Job], Outcome]] = {
        "stock": lambda job: run_datafusion(job, arguments.timer, ["gpu.placement=never"]),
        "duckdb": run_duckdb,
        "polars": run_polars,
        "sortie": lambda job: run_datafusion(job, arguments.timer, arguments.set),
    }
    kept = arguments.digests and arguments.digests / f"{name}.json"
    expected = tuple(json.loads(kept.read_text())) if kept and kept.exists() else None
    times = {}
    for engine in arguments.engines:
        is_checked = not kept or engine == "sortie" or (engine == "stock" and not expected)
        patience = arguments.patience if engine in CPU_ENGINES else math.inf
        job = Job(arguments.lineitem, sql, 1 + arguments.runs, patience, is_checked)
        outcome, found = run_and_digest(engines[engine], job)
        expected = expected or found
        if kept and found and engine == "stock":
            kept.write_text(json.dumps(found))
        if found != expected and engine == "sortie":
            sys.exit(f"{name}: sortie's result differs from the expected one")

        warm = outcome.seconds[1:]
        times[engine] = statistics.median(warm) if len(warm) >= 3 else min(outcome.seconds)
        notes = [f"{times[engine]:.4f} s, {len(warm)} warm", f"cold {outcome.seconds[0]:.3f} s"]
        notes += [f"result {'agrees' if found == expected else 'DIFFERS'}"] if found else []
        notes += [
            f"{key} {value / 1e6:.1f}M" for key, value in outcome.metrics.items() if value > 1e5
        ]
        print(f"{name}, {engine}: {', '.join(notes)}", file=sys.stderr, flush=True)
    return times


def run_and_digest(
    engine: Callable[[Job], Outcome], job: Job
) -> tuple[Outcome, tuple[int, ...] | None]:
    checked = without_ties(job.sql)
    outcome = engine(replace(job, keeps_result=job.keeps_result and checked == job.sql))
    if job.keeps_result and checked != job.sql:
        outcome.result = engine(replace(job, sql=checked, runs=1)).result
    result, outcome.result = outcome.result, None
    return outcome, None if result is None else digest(result, job.sql)


def print_table(times: dict[str, dict[str, float]], engines: list[str]) -> None:
    means = {e: statistics.geometric_mean(row[e] for row in times.values()) for e in engines}
    fastest = {
        name: min((row[e] for e in CPU_ENGINES if e in row), default=math.nan)
        for name, row in times.items()
    }
    fastest["geometric mean"] = math.prod(fastest.values()) ** (1 / len(times))

    print("| seconds |", " | ".join(engines), "| fastest CPU / sortie | stock / sortie |")
    print("|---|" + "--:|" * (len(engines) + 2))
    for name, row in {**times, "geometric mean": means}.items():
        ours = row.get("sortie", math.nan)
        ratios = [fastest[name] / ours, row.get("stock", math.nan) / ours]
        cells = [f"{row[engine]:.3f}" for engine in engines] + [f"{r:.2f}" for r in ratios]
        print(f"| {name} |", " | ".join(cells), "|")


def main() -> None:
    queries = read_queries()
    arguments = parse_arguments(list(queries))
    arguments.timer = arguments.timer or build_timer()
    times = {name: measure(name, queries[name], arguments) for name in arguments.queries}
    print_table(times, arguments.engines)


if __name__ == "__main__":
    main()
