"""timer.rs over again, through the Python package. `run.py` starts it once for each query."""

import argparse
import time
from pathlib import Path

import pyarrow as pa
import sortie


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("tables", type=Path, nargs="*")
    parser.add_argument("--in-memory", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="OPTION=VALUE")
    parser.add_argument("--runs", type=int, default=6)
    parser.add_argument("--save", type=Path, help="a folder for the last result")
    arguments = parser.parse_args()

    connection = sortie.connect(dict(option.split("=", 1) for option in arguments.set))
    for path in arguments.tables:
        connection.register(path.stem, path)
        if arguments.in_memory:
            connection.register(path.stem, connection.sql(f'SELECT * FROM "{path.stem}"'))
    for run in range(arguments.runs):
        result = None  # Freeing the last one is no part of the next run.
        started = time.perf_counter()
        result = connection.sql(arguments.query).to_arrow()
        print("seconds", time.perf_counter() - started)
        if run == 0:
            open_the_gpu()
    if arguments.save:
        save(result, arguments.save)


def open_the_gpu() -> None:
    """A warm process has its context, even if this query alone would not have paid for one."""
    sort = "SELECT * FROM range(1000) ORDER BY -value"
    sortie.connect({"gpu.placement": "require"}).sql(sort).to_arrow()


def save(result: pa.Table, folder: Path) -> None:
    with pa.ipc.new_stream(folder / "result.arrows", result.schema) as writer:
        writer.write_table(result)


if __name__ == "__main__":
    main()
