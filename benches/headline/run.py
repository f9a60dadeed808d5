"""Times the suites on sortie, DuckDB, Polars and DataFusion, and checks sortie's results.

Each measurement is saved at once, and a later call takes only those that the results lack.
docs/performance.md has the method.
"""

import argparse
import math
import sys
import tempfile
import time
from pathlib import Path

import machine
from generate import generate
from measure import Effort, Trial
from placement import work_on_the_cpu
from report import doubts, summary_table
from results import Query, Results, is_right
from suite import SUITES, tables_of
from variants import VARIANTS, variant_of
from worker import EngineError, Worker


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder for the tables, which are generated if they are missing")
    add("results", type=Path, help="a JSON file, which is made or added to")
    add("--suites", nargs="+", choices=SUITES, default=[s for s in SUITES if s != "cliffs"])
    add("--scale", type=float, default=10, help="TPC's scale factor; other tables follow it")
    add("--queries", nargs="+", metavar="NAME")
    add(
        "--engines",
        nargs="+",
        metavar="ENGINE[:OPTION=VALUE,...]",
        help=f"in the order in which they run, from {', '.join(VARIANTS)}",
    )
    add("--redo", action="store_true", help="first forget the measurements that are asked for")
    add("--runs", type=int, default=5, help="the most runs of a query, after its first")
    seconds = {
        "--patience": (0.5, "stop repeating a CPU engine's query after this long"),
        "--timeout": (30, "stop any run after this long"),
        "--stop-after": (math.inf, "start no measurement after this long"),
    }
    for flag, (default, meaning) in seconds.items():
        add(flag, type=float, default=default, metavar="SECONDS", help=meaning)
    add("--finish-losers", action="store_true", help="let a CPU engine that is far behind finish")
    add("--plans", type=Path, metavar="FILE", help="append sortie's analyzed plans to this file")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    try:
        list(map(variant_of, arguments.engines or []))
    except ValueError as error:
        parser.error(str(error))
    return arguments


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Driver:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.deadline = time.monotonic() + arguments.stop_after
        self.effort = Effort(
            arguments.runs, arguments.patience, arguments.timeout, not arguments.finish_losers
        )
        self.results = Results.load(arguments.results) if arguments.results.exists() else Results()
        self.setup = self.results.add_setup(machine.describe())
        self.queries = {name: self.chosen_queries(name) for name in arguments.suites}
        if unknown := set(arguments.queries or []).difference(*self.queries.values()):
            sys.exit(f"The suites have no {', '.join(sorted(unknown))}.")

    def chosen_queries(self, suite: str) -> dict[str, str]:
        queries = SUITES[suite].queries(self.arguments.data)
        return {
            name: queries[name] for name in queries if name in (self.arguments.queries or queries)
        }

    def turns(self) -> list[tuple[str, str]]:
        """Gives the suites and engines in order. DataFusion is last, since it is the reference
        only for the results that DuckDB's have not confirmed."""
        return [
            (suite, label)
            for suite in self.arguments.suites
            for label in self.arguments.engines
            or ["duckdb", "sortie", *SUITES[suite].variants, "polars", "datafusion"]
        ]

    def query(self, suite: str, name: str) -> Query:
        key = f"{suite}@{self.arguments.scale:g}"
        return self.results.suites.setdefault(key, {}).setdefault(name, {})

    def missing(self, suite: str, label: str) -> list[str]:
        return [name for name in self.queries[suite] if label not in self.query(suite, name)]

    def run(self) -> None:
        for suite, label in self.turns() if self.arguments.redo else []:
            for name in self.queries[suite]:
                self.query(suite, name).pop(label, None)
        for suite, label in self.turns():
            if self.missing(suite, label) and time.monotonic() < self.deadline:
                folder, started = self.tables_for(suite), time.monotonic()
                worker = Worker(variant_of(label))
                try:
                    worker.start()
                    self.take_turn(suite, label, worker, folder)
                except (EngineError, TimeoutError) as error:
                    log(f"{label} cannot start: {error}")
                finally:
                    worker.stop()
                log(f"== {suite}, {label}: {time.monotonic() - started:.1f} s in all")

    def tables_for(self, suite: str) -> Path:
        dataset, scale, started = SUITES[suite].dataset, self.arguments.scale, time.monotonic()
        folder: Path = self.arguments.data / f"{dataset}-{scale:g}"
        if not folder.exists():
            generate(dataset, scale, folder)
            log(f"== generated {folder} in {time.monotonic() - started:.1f} s")
        return folder

    def take_turn(self, suite: str, label: str, worker: Worker, folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=self.arguments.data) as temporary:
            scratch = Path(temporary) if SUITES[suite].writes else None
            for name in self.missing(suite, label):
                if time.monotonic() > self.deadline:
                    return
                sql, query = self.queries[suite][name], self.query(suite, name)
                tables = tables_of(sql, folder)
                trial = Trial(worker, label, sql, tables, scratch, query, self.effort)
                query[label] = trial.measure(self.setup)
                self.results.save(self.arguments.results)
                heading = f"{suite} {name}, {label}"
                log(f"{heading}: {describe(query, label, trial.plan)}")
                if self.arguments.plans and trial.plan:
                    with self.arguments.plans.open("a") as plans:
                        plans.write(f"-- {heading}\n{trial.plan}\n")


def describe(query: Query, label: str, plan: str) -> str:
    found = query[label]
    if found.seconds is None:
        return found.error or f"stopped after {found.stopped_after} s"
    notes = [f"{found.seconds} s"]
    if variant_of(label).is_ours:
        verdicts = {True: "agrees", False: "DIFFERS", None: "not checked yet"}
        notes.append(verdicts[is_right(query, label)])
    if found.on_gpu is False:
        notes.append(f"on the CPU: {'; '.join(sorted(work_on_the_cpu(plan))) or 'all'}"[:200])
    return ", ".join(notes)


def main() -> None:
    arguments = parse_arguments()
    arguments.data = arguments.data.absolute()
    arguments.data.mkdir(parents=True, exist_ok=True)
    driver = Driver(arguments)
    driver.run()
    print(summary_table(driver.results), flush=True)
    problems = doubts(driver.results)
    for suite, label in driver.turns():
        if left := driver.missing(suite, label):
            problems.append(f"{suite}, {label}: {len(left)} queries are left for another call.")
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
