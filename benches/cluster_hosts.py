"""Checks that workers on hosts of their own share a query's traffic and rows evenly.

    emulator/run python3 benches/cluster_hosts.py target/debug/sortie

Each host is a network namespace, whose link to a bridge has a limited rate in both directions. The
bridge is in a namespace too, so no interface of the machine is touched, and all of it ends with the
processes. It needs `unshare`, `nsenter`, `ip` and `tc`, and to be root or to have user namespaces.
"""

import argparse
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

# A worker's part may differ from an even share by so much.
TOLERANCE = 0.2
# The coordinator's link may carry so many times the bytes of the result, and so many for the plans.
OVERHEAD, PLAN_BYTES = 1.15, 500_000
FILES_PER_WORKER = 4
ROW_BYTES = 4 * 8

# No column is in order, and half of the rows have one value of `skewed`.
TABLE = """SELECT value ^ 1 AS id, value * 7919 % 1000003 AS scattered, value % 20011 AS grouped,
    CASE WHEN value % 2 = 0 THEN 500000 ELSE value * 104729 % 1000003 END AS skewed
    FROM range({start}, {end})"""
RANKS = "SELECT *, rank() OVER (PARTITION BY grouped ORDER BY id) AS r FROM t"


@dataclass
class Case:
    sql: str
    sorter: str
    """The pattern of the lines of EXPLAIN ANALYZE whose rows a worker sorts."""
    is_written: bool = False


CASES = {
    "sort": Case("SELECT * FROM t ORDER BY scattered", "RangeExec"),
    "skewed sort": Case("SELECT * FROM t ORDER BY skewed", "RangeExec"),
    "sorted write": Case("SELECT * FROM t ORDER BY scattered", "RangeExec", is_written=True),
    "window write": Case(RANKS, "NetworkShuffleExec", is_written=True),
}


def call(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Host:
    """A namespace that lasts until the stack is left, with a link to the bridge."""

    def __init__(self, number: int, megabits: int, stack: ExitStack):
        holder = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        pipe = subprocess.PIPE
        process = stack.enter_context(subprocess.Popen(holder, stdin=pipe, stdout=pipe))
        assert process.stdout is not None and process.stdout.readline()
        self.address, self.port = f"10.0.0.{number + 1}", f"port{number}"
        self.enter = ["nsenter", f"--net=/proc/{process.pid}/ns/net"]
        limit = f"root tbf rate {megabits}mbit burst 128k latency 200ms"
        for prefix, command in [
            ([], f"ip link add {self.port} type veth peer name wire netns {process.pid}"),
            ([], f"ip link set {self.port} master switch up"),
            ([], f"tc qdisc add dev {self.port} {limit}"),
            (self.enter, f"ip address add {self.address}/24 dev wire"),
            (self.enter, "ip link set wire up"),
            (self.enter, "ip link set lo up"),
            (self.enter, f"tc qdisc add dev wire {limit}"),
        ]:
            call(*prefix, *command.split())

    def bytes_moved(self, is_sent: bool) -> int:
        """What the host has sent is what its port of the bridge has received."""
        [link] = json.loads(call("ip", "-json", "-statistics", "link", "show", self.port))
        return int(link["stats64"]["rx" if is_sent else "tx"]["bytes"])

    def start_worker(self, sortie: str, stack: ExitStack) -> str:
        command = [*self.enter, sortie, "worker", "--listen", f"{self.address}:7410"]
        worker = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(worker.kill)
        assert worker.stdout is not None
        return worker.stdout.readline().split()[-1]


@dataclass
class Run:
    analysis: str
    sent: list[int]
    """The bytes that each worker sent."""
    received: int
    """The bytes that the coordinator received."""
    work: float
    """The seconds of the coordinator's processor, outside the kernel. They are too noisy to
    decide a verdict."""


class Cluster:
    def __init__(self, arguments: argparse.Namespace, table: Path, stack: ExitStack):
        call("ip", "link", "add", "switch", "up", "type", "bridge")
        hosts = [Host(number, arguments.megabits, stack) for number in range(arguments.workers + 1)]
        self.coordinator, *self.workers = hosts
        addresses = [host.start_worker(arguments.sortie, stack) for host in self.workers]
        setup = f"""SET cluster.spread = always; SET cluster.task_bytes = '1K';
            SET gpu.placement = {arguments.placement};
            SET datafusion.execution.target_partitions = 2;
            CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{table}/'"""
        self.command = [*self.coordinator.enter, arguments.sortie, "-q", "--format=csv"]
        self.command += ["--workers", ",".join(addresses), "-c", setup]

    def counters(self) -> list[int]:
        return [self.coordinator.bytes_moved(False), *(it.bytes_moved(True) for it in self.workers)]

    def run(self, statement: str, merge_rows: int = 0) -> Run:
        before, began = self.counters(), os.times().children_user
        script = f"SET cluster.merge_rows = {merge_rows}; EXPLAIN ANALYZE {statement}"
        analysis = call(*self.command, "-c", script)
        work = os.times().children_user - began
        received, *sent = (now - then for now, then in zip(self.counters(), before, strict=True))
        return Run(analysis, sent, received, work)


def rows_of(operator: str, analysis: str) -> list[float]:
    """The rows that each such operator gave. EXPLAIN rounds them to three digits or more."""
    counts = re.findall(rf"{operator}.*?output_rows=([\d.]+) ?([KMB]?)", analysis)
    return [float(number) * 1000 ** ["", "K", "M", "B"].index(unit) for number, unit in counts]


def is_even(what: str, parts: list[float], workers: int) -> bool:
    worst = max((abs(part * workers / sum(parts) - 1) for part in parts), default=1.0)
    print(f"  {what}: {', '.join(f'{part:,.0f}' for part in parts)}; within {worst:.1%} of even")
    return len(parts) == workers and worst <= TOLERANCE


def report_coordinator(run: Run) -> float:
    """Prints what the coordinator did, and returns the rows that it merged or sorted."""
    head = run.analysis.partition("TaskExec")[0]
    merged = sum(rows_of("(?:SortPreservingMergeExec|SortExec)", head))
    received, work = f"{run.received:,} bytes received", f"{run.work:.2f} s of work"
    print(f"  coordinator: {received}, {merged:,.0f} rows merged, {work}", flush=True)
    return merged


def check(case: Case, run: Run, arguments: argparse.Namespace) -> bool:
    tasks = run.analysis.partition("TaskExec")[2]
    verdicts = [
        is_even("bytes sent", list(map(float, run.sent)), arguments.workers),
        is_even("rows sorted", rows_of(case.sorter, tasks), arguments.workers),
    ]
    on_gpus = len(re.findall(r"Gpu(?:Sort|Window)Exec.*bytes_uploaded=[1-9]", tasks))
    print(f"  {on_gpus} sorts and windows ran on GPUs")
    merged = report_coordinator(run)
    result_bytes = 0 if case.is_written else ROW_BYTES * arguments.rows
    verdicts.append(run.received <= OVERHEAD * result_bytes + PLAN_BYTES)
    verdicts.append(merged == 0)
    return all(verdicts) and (on_gpus >= arguments.workers or arguments.placement == "never")


def write_table(arguments: argparse.Namespace, folder: Path) -> None:
    files = FILES_PER_WORKER * arguments.workers
    copies = ["SET gpu.placement = never"]
    for file in range(files):
        start, end = (arguments.rows * each // files for each in [file, file + 1])
        rows, target = TABLE.format(start=start, end=end), folder / f"{file:03}.parquet"
        small_groups = f"max_row_group_size {(end - start) // 64 + 1}"
        copies.append(f"COPY ({rows}) TO '{target}' OPTIONS ({small_groups})")
    call(arguments.sortie, "-q", "-c", ";".join(copies))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sortie")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--megabits", type=int, default=100, help="each link's rate, per second")
    parser.add_argument("--placement", choices=["require", "never"], default="require")
    parser.add_argument("--is-isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.is_isolated:
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        os.execvp("unshare", [*unshare, sys.executable, *sys.argv, "--is-isolated"])
    os.environ["SORTIE_TOKEN"] = secrets.token_hex(32)

    failed = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_table(arguments, folder / "t")
        cluster = Cluster(arguments, folder / "t", stack)
        print("no order, for comparison")
        report_coordinator(cluster.run("SELECT * FROM t"))
        # A coordinator that does work for each row must not pass for one that does none.
        print("merged by the coordinator, for comparison")
        if not report_coordinator(cluster.run(CASES["sort"].sql, merge_rows=arguments.rows)):
            failed.append("the comparison")
        for number, (name, case) in enumerate(CASES.items()):
            print(name, flush=True)
            copy = f"COPY ({case.sql}) TO '{folder}/{number}/' STORED AS PARQUET"
            if not check(case, cluster.run(copy if case.is_written else case.sql), arguments):
                failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
