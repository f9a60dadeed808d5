"""Sends the queries of soak.sql from many threads to one connection, over the tables of TPC-H.

It fails if an answer is not DuckDB's, if work leaves the GPU, or if memory keeps growing. It needs
headline/requirements.txt.
"""

import argparse
import ctypes
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import sortie

sys.path.append(str(Path(__file__).with_name("headline")))
from check import Digest, agree, digest, quoted  # noqa: E402
from engines import connect_duckdb  # noqa: E402
from generate import generate  # noqa: E402
from machine import resident_memory  # noqa: E402
from placement import is_wholly_on_the_gpu, work_on_the_cpu  # noqa: E402
from suite import read_queries  # noqa: E402

PARAMETERS = range(8)
ROUNDS = 10

# One read in so many goes through a file, which lets the same run show its plan.
ANALYZED = 3

# Memory is flat if it has grown by no more than this share, and this many bytes besides.
GROWTH, SLACK = 0.1, 64e6


@dataclass(frozen=True)
class Case:
    name: str
    sql: str
    expected: Digest


def cases_over(tables: dict[str, Path]) -> list[Case]:
    templates = read_queries(Path(__file__).with_suffix(".sql"))
    with connect_duckdb(tables) as oracle:
        return [
            Case(f"{name} with {n}", sql, digest(oracle.sql(sql).to_arrow_table(), sql))
            for name, template in templates.items()
            for n in PARAMETERS
            for sql in [template.replace("$n", str(n))]
        ]


def answer(connection: sortie.Connection, sql: str, file: Path | None) -> tuple[pa.Table, str]:
    """Returns the rows, and if they were written to a file, the analyzed plan."""
    if not file:
        return connection.sql(sql).to_arrow(), ""
    analysis = connection.sql(f"EXPLAIN ANALYZE COPY ({sql}) TO {quoted(file)}").to_arrow()
    with pa.OSFile(str(file)) as source:
        is_parquet = file.suffix == ".parquet"
        rows = pq.ParquetFile(source).read() if is_parquet else pa.ipc.open_file(source).read_all()
    file.unlink()
    return rows, analysis["plan"][0].as_py()


def fault_of(connection: sortie.Connection, case: Case, number: int, scratch: Path) -> str | None:
    """Under `require` a sort or window on the CPU is an error. The rest shows only in a plan."""
    file = scratch / f"{number}.arrow" if number % ANALYZED == 0 else None
    file = scratch / f"{number}.parquet" if case.name.startswith("write_") else file
    try:
        rows, plan = answer(connection, case.sql, file)
    except sortie.Error as error:
        return f"{case.name} failed: {error}"
    if not agree(digest(rows, case.sql), case.expected):
        return f"{case.name} gave a WRONG answer"
    if plan and not is_wholly_on_the_gpu(plan):
        return f"{case.name} left the GPU: {'; '.join(sorted(work_on_the_cpu(plan)))}"
    return None


def device_memory() -> int:
    """What all processes hold of the first GPU, pools included."""
    try:
        driver = ctypes.CDLL("libcuda.so")
    except OSError:
        driver = ctypes.CDLL("libcuda.so.1")
    context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    status = (
        driver.cuInit(0)
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or driver.cuCtxSetCurrent(context)
        or driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    )
    if status:
        sys.exit(f"The driver cannot tell the GPU's memory: error {status}.")
    return total.value - free.value


def device_memory_when_idle() -> int:
    sortie.release_memory()
    return device_memory()


def growth_of(name: str, early: list[int], late: list[int]) -> list[str]:
    before, after = max(early), statistics.median(late)
    is_flat = after <= (1 + GROWTH) * before + SLACK
    return [] if is_flat else [f"{name} grew from {before / 1e6:,.0f} to {after / 1e6:,.0f} MB"]


def soak(connection: sortie.Connection, cases: list[Case], clients: int) -> Counter[str]:
    """Prints a line after each round, and counts the faults by their text."""
    faults: Counter[str] = Counter()
    resident, device, idle, started = [], [], [], time.monotonic()
    print("| Queries | Seconds | Faults | Resident memory, MB | Device memory, MB |")
    print("|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(clients) as pool:
        for done in range(ROUNDS):
            start, end = (len(cases) * edge // ROUNDS for edge in (done, done + 1))
            found = pool.map(
                lambda n: fault_of(connection, cases[n], n, Path(scratch)), range(start, end)
            )
            faults.update(filter(None, found))
            resident.append(resident_memory())
            device.append(device_memory())
            progress = f"{end:,} | {time.monotonic() - started:.1f} | {faults.total()}"
            print(
                f"| {progress} | {resident[-1] / 1e6:,.0f} | {device[-1] / 1e6:,.0f} |", flush=True
            )
            if done in (0, ROUNDS - 1):
                idle.append(device_memory_when_idle())
    first, last = (f"{size / 1e6:,.0f} MB" for size in idle)
    print(f"\nWith its pools released, the device held {first} at first and {last} at the end.")
    faults.update(growth_of("Resident memory", resident[: ROUNDS // 2], resident[-3:]))
    faults.update(growth_of("Device memory", device[: ROUNDS // 2], device[-3:]))
    faults.update(growth_of("Device memory outside the pools", idle[:1], idle[1:]))
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the tables are generated here if they are missing")
    parser.add_argument("--scale", type=float, default=0.1)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seed", type=int, default=1, help="for the order of the queries")
    parser.add_argument("--set", nargs="+", default=[], metavar="OPTION=VALUE", help="for sortie")
    arguments = parser.parse_args()
    folder = arguments.data / f"tpch-{arguments.scale:g}"
    generate("tpch", arguments.scale, folder)
    tables = {path.stem: path for path in folder.glob("*.parquet")}

    options = {"gpu.placement": "require"} | dict(pair.split("=", 1) for pair in arguments.set)
    connection = sortie.connect(options, progress=False)
    for name, path in tables.items():
        connection.register(name, path)
    cases = random.Random(arguments.seed).choices(cases_over(tables), k=arguments.queries)
    if faults := soak(connection, cases, arguments.clients):
        sys.exit("\n".join(f"{count:5} × {fault}" for fault, count in faults.most_common()))
    print("Every answer was DuckDB's, no work left the GPU, and memory was flat.")


if __name__ == "__main__":
    main()
