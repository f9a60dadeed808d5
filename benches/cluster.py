"""Runs suites of queries through workers on this machine, and checks them against one process.

    python3 benches/cluster.py target/release/sortie tpch --suites queries everyday writing

The workers share the GPU and the coordinator has none. Results are written as Parquet under
$TMPDIR, and compared there. It needs headline/requirements.txt.
"""

import argparse
import math
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

HEADLINE = Path(__file__).with_name("headline")
sys.path.append(str(HEADLINE))
from check import Digest, agree, digest, without_ties  # noqa: E402
from suite import read_queries, tables_of  # noqa: E402

# Three processes share the GPU.
OPTIONS = ["gpu.placement=always", "gpu.memory_limit=24G"]
# The result of this query goes to one file, so that its ranges pass through the coordinator.
THROUGH_COORDINATOR = "sort_1key"


@dataclass
class Engine:
    """The command line, alone or as a coordinator."""

    command: list[str]
    options: list[str]
    data: Path
    scratch: Path

    def run(self, statements: list[str], form: str) -> tuple[str, list[float]]:
        """What the statements print in one process, and the seconds of each."""
        setup = ["SET {} = '{}'".format(*option.split("=", 1)) for option in self.options]
        for name, path in tables_of(statements[0], self.data).items():
            location = f"{path.absolute()}{'/' if path.is_dir() else ''}"
            setup.append(f"CREATE EXTERNAL TABLE {name} STORED AS PARQUET LOCATION '{location}'")
        script = ";".join(setup + statements)
        command = [*self.command, "--format", form, "-c", script]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip().splitlines()[-1:] or done.returncode)
        seconds = re.findall(r"Elapsed (\S+) seconds", done.stderr)[-len(statements) :]
        return done.stdout, [float(each) for each in seconds]

    def copy(self, sql: str, to_one_file: bool = False) -> tuple[str, Path]:
        """A statement that writes the result of `sql` into a new folder, and that folder."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        plain = "OPTIONS (compression uncompressed, dictionary_enabled false)"
        target = f"'{folder}/all.parquet' {plain}" if to_one_file else f"'{folder}/'"
        return f"COPY ({sql}) TO {target} STORED AS PARQUET", folder

    def times(self, sql: str, writes: bool, runs: int) -> str:
        copies = [self.copy(sql) for _ in range(runs) if writes]
        _, seconds = self.run([statement for statement, _ in copies] or [sql] * runs, "none")
        for _, folder in copies:
            shutil.rmtree(folder)
        return ", ".join(f"{each:.3f}" for each in seconds)


@dataclass
class Written:
    analysis: str
    seconds: float
    digest: Future[Digest]


def write(engine: Engine, name: str, sql: str, readers: ThreadPoolExecutor) -> Written:
    """Writes a query's result, and has one of the `readers` digest it while the next query runs."""
    statement, folder = engine.copy(sql, name == THROUGH_COORDINATOR)
    analysis, [seconds] = engine.run([f"EXPLAIN ANALYZE {statement}"], "csv")

    def read() -> Digest:
        rows = pq.read_table(sorted(folder.iterdir()))
        shutil.rmtree(folder)
        return digest(rows, sql)

    return Written(analysis, seconds, readers.submit(read))


def gpus_used(analysis: str) -> int:
    """The number of workers that held rows on their GPU, going by the output of EXPLAIN ANALYZE."""
    tasks = re.split(r"TaskExec: .*worker=([^,\s]+)", analysis)
    pairs = zip(tasks[1::2], tasks[2::2], strict=True)
    return len({worker for worker, plan in pairs if re.search("bytes_uploaded=[1-9]", plan)})


def check(name: str, spread: Written, alone: Written, workers: int) -> bool:
    """Prints the verdict on a query, and returns whether all is well."""
    is_same, gpus = agree(spread.digest.result(), alone.digest.result()), gpus_used(spread.analysis)
    notes = [f"{'the same as' if is_same else 'DIFFERENT from'} one process", f"on {gpus} GPUs"]
    for metric in ["cpu_fallbacks", "rows_partitioned_on_gpu", "rows_partitioned_on_cpu"]:
        if values := re.findall(rf"{metric}=([1-9][^,\]]*)", spread.analysis):
            notes.append(f"{metric} {' + '.join(values)}")
    print(f"{name:22} {spread.seconds:6.3f} s  {', '.join(notes)}", flush=True)
    return is_same and gpus == workers


def check_all(
    queries: dict[str, str], cluster: Engine, alone: Engine, workers: int, deadline: float
) -> list[str]:
    """The names of the queries that failed, or were not begun by the `deadline`. The two engines
    and the readers work side by side, so the seconds that are printed here are no timings."""
    with ExitStack() as stack:
        readers, *lanes = (stack.enter_context(ThreadPoolExecutor(n)) for n in [3, 1, 1])

        def write_in_time(engine: Engine, name: str, sql: str) -> Written:
            if time.monotonic() > deadline:
                raise RuntimeError("there was no time left")
            return write(engine, name, without_ties(sql), readers)

        # Some queries are in two suites.
        started: dict[str, list[Future[Written]]] = {}
        for name, sql in queries.items():
            if sql not in started:
                pairs = zip(lanes, [cluster, alone], strict=True)
                started[sql] = [lane.submit(write_in_time, it, name, sql) for lane, it in pairs]
        failed = []
        for name, sql in queries.items():
            try:
                spread, expected = (each.result() for each in started[sql])
                failed += [] if check(name, spread, expected, workers) else [name]
            except RuntimeError as error:
                print(f"{name:22} NOT CHECKED: {error}", flush=True)
                failed.append(name)
        return failed


def start_worker(sortie: str, stack: ExitStack) -> str:
    command = [sortie, "worker", "--listen", "127.0.0.1:0"]
    worker = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(worker.kill)
    assert worker.stdout is not None
    return worker.stdout.readline().split()[-1]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sortie")
    parser.add_argument("data", type=Path, help="a table as NAME.parquet, or a folder of such")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--suites", nargs="+", default=["queries"], help="of headline/NAME.sql")
    parser.add_argument("--queries", nargs="*", help="those to check, if not all")
    parser.add_argument("--time", nargs="+", default=[], metavar="QUERY", help="before the checks")
    parser.add_argument("--runs", type=int, default=3, help="of a timed query; the first is cold")
    parser.add_argument("--budget", type=float, default=math.inf, help="seconds to begin checks in")
    parser.add_argument("--set", action="append", default=[], metavar="OPTION=VALUE")
    return parser.parse_args()


def main() -> None:
    arguments, began = parse_arguments(), time.monotonic()
    suites = {name: read_queries(HEADLINE / f"{name}.sql") for name in arguments.suites}
    queries = {name: sql for suite in suites.values() for name, sql in suite.items()}
    checked = list(queries) if arguments.queries is None else arguments.queries
    if unknown := {*checked, *arguments.time} - set(queries):
        sys.exit(f"the suites have no {', '.join(sorted(unknown))}")
    os.environ["SORTIE_TOKEN"] = secrets.token_hex(32)

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = ",".join(start_worker(arguments.sortie, stack) for _ in range(arguments.workers))
        coordinator = ["env", "CUDA_VISIBLE_DEVICES=", arguments.sortie, "--workers", workers]
        options = [*OPTIONS, "cluster.spread=always", *arguments.set]
        cluster = Engine(coordinator, options, arguments.data, scratch)
        own_options = [option for option in options if not option.startswith("cluster.")]
        alone = Engine([arguments.sortie], own_options, arguments.data, scratch)
        for name in arguments.time:
            job = queries[name], name in suites.get("writing", {}), arguments.runs
            times = f"{cluster.times(*job)} s on the workers; {alone.times(*job)} s alone"
            print(f"{name:22} {times}", flush=True)
        wanted, deadline = {name: queries[name] for name in checked}, began + arguments.budget
        failed = check_all(wanted, cluster, alone, arguments.workers, deadline)
    print(f"{len(wanted) - len(failed)} of {len(wanted)} in {time.monotonic() - began:.0f} s")
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
