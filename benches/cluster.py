"""Runs headline queries through workers on this machine, and checks them against one process.

    python3 benches/cluster.py target/release/sortie tpch/lineitem.parquet

The workers share the GPU and the coordinator has none. It needs headline/requirements.txt.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq

sys.path.append(str(Path(__file__).with_name("headline")))
from check import without_ties  # noqa: E402
from suite import HEADLINE, read_queries  # noqa: E402

# For each query, the two columns of its result that are checked, and the operator that must run.
CHECKS = {
    "topk": ("l_orderkey", "l_extendedprice", "GpuSortExec"),
    "median_per_group": ("l_suppkey", "m", "GpuGroupSortExec"),
    "top3_per_group": ("l_partkey", "l_extendedprice * r", "GpuWindowExec"),
    "running_sum": ("l_orderkey", "r", "GpuWindowExec"),
    "sort_1key": ("l_partkey", "l_orderkey", "GpuSortExec"),
    "rank_small_groups": ("l_orderkey", "r", "GpuWindowExec"),
    "moving_avg": ("l_orderkey", "r", "GpuWindowExec"),
}


def run(command: list[str], sql: str) -> tuple[str, float]:
    """What the statement prints, and its seconds."""
    done = subprocess.run([*command, "--format", "csv", "-c", sql], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{sql}\n{done.stderr}")
    return done.stdout, float(re.findall(r"Elapsed (\S+) seconds", done.stderr)[-1])


def answer(command: list[str], name: str, sql: str, folder: str) -> tuple[str, object]:
    """A checksum of the rows, and for a full sort its key in the order that it came."""
    first, second, _ = CHECKS[name]
    keys = None
    if name.startswith("sort"):
        file = f"{folder}/sorted.parquet"
        plain = "compression uncompressed, dictionary_enabled false"
        run(command, f"COPY ({sql}) TO '{file}' OPTIONS ({plain})")
        keys, sql = pq.read_table(file, columns=[first]), f"SELECT * FROM '{file}'"
    mixed = f"({first} % 65521 + 1) * (CAST(({second}) * 100 AS BIGINT) % 65519 + 1)"
    return run(command, f"SELECT count(*), sum({mixed}) FROM ({sql})")[0], keys


def workers_that_ran(operator: str, analysis: str) -> set[str]:
    """Those on whose GPU the operator had rows, going by the output of EXPLAIN ANALYZE."""
    tasks = re.split(r"TaskExec: .*worker=([^,\s]+)", analysis)
    ran = rf"{operator}: .*output_rows=[1-9].*peak_device_memory=[1-9].*cpu_fallbacks=0"
    pairs = zip(tasks[1::2], tasks[2::2], strict=True)
    return {worker for worker, plan in pairs if re.search(ran, plan)}


def start_worker(sortie: str, stack: ExitStack) -> str:
    command = [sortie, "worker", "--listen", "127.0.0.1:0"]
    worker = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(worker.kill)
    assert worker.stdout is not None
    return worker.stdout.readline().split()[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sortie")
    parser.add_argument("lineitem", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--queries", nargs="+", choices=list(CHECKS), default=list(CHECKS)[:5])
    parser.add_argument("--set", action="append", default=[], metavar="OPTION=VALUE")
    arguments = parser.parse_args()
    options = ["gpu.placement=require", "gpu.memory_limit=20G", "cluster.spread=always", *arguments.set]
    setting = ";".join("SET {} = '{}'".format(*option.split("=", 1)) for option in options)
    alone = [arguments.sortie, "-c", "SET gpu.placement = require"]
    queries, lineitem = read_queries(HEADLINE), arguments.lineitem.absolute()

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
        workers = ",".join(start_worker(arguments.sortie, stack) for _ in range(arguments.workers))
        cluster = ["env", "CUDA_VISIBLE_DEVICES=", arguments.sortie, "--workers", workers]
        cluster += ["-c", setting]
        all_well = True
        for name in arguments.queries:
            sql = without_ties(queries[name]).replace("FROM lineitem", f"FROM '{lineitem}'")
            is_same = answer(cluster, name, sql, folder) == answer(alone, name, sql, folder)
            analysis, seconds = run(cluster, f"EXPLAIN ANALYZE {sql}")
            gpus = len(workers_that_ran(CHECKS[name][2], analysis))
            verdict = "the same as" if is_same else "DIFFERENT from"
            where = f"{CHECKS[name][2]} on {gpus} of {arguments.workers} workers"
            print(f"{name:18} {seconds:6.3f} s  {verdict} one process, {where}", flush=True)
            all_well &= is_same and gpus > 0
    sys.exit(0 if all_well else 1)


if __name__ == "__main__":
    main()
