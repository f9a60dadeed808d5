"""Writes the tables that a suite reads, each as NAME.parquet: a file, or a folder of files."""

import argparse
import os
import shutil
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from tables import MACROS, Table, cliffs, unseen

OUR_DATASETS = {"unseen": unseen, "cliffs": cliffs}


def generate(dataset: str, scale: float, folder: Path) -> None:
    """Does nothing if the folder exists. The folder appears only once its tables are complete."""
    if folder.exists():
        return
    unfinished = folder.with_name(f"{folder.name}.unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    if dataset in OUR_DATASETS:
        write_tables(OUR_DATASETS[dataset](scale / 10), unfinished)
    else:
        beside_python = sysconfig.get_path("scripts")
        generator = shutil.which("tpcgen-cli", path=beside_python) or "tpcgen-cli"
        options = ["--quiet", f"--scale-factor={scale:g}", f"--output-dir={unfinished}"]
        subprocess.run([generator, dataset, "parquet", *options], check=True)
    unfinished.rename(folder)


def write_tables(tables: dict[str, Table], folder: Path) -> None:
    """Each file is one thread's work, so that its bytes do not depend on the number of cores."""
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(MACROS)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            writes = [
                pool.submit(
                    write_file, database.cursor(), table, number, folder / f"{name}.parquet"
                )
                for name, table in tables.items()
                for number in range(table.files)
            ]
            for write in writes:
                write.result()


def write_file(cursor: duckdb.DuckDBPyConnection, table: Table, number: int, path: Path) -> None:
    if table.files > 1:
        path.mkdir(exist_ok=True)
        path /= f"{number:05}.parquet"
    start, end = (table.rows * edge // table.files for edge in (number, number + 1))
    cursor.execute("SET enable_progress_bar = false")
    rows = cursor.sql(f"SELECT {table.columns} FROM range({start}, {end}) AS numbers(id)")
    if table.writer == "duckdb":
        rows.write_parquet(str(path), compression="zstd")
    else:
        pq.write_table(rows.to_arrow_table(), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=["tpch", "tpcds", *OUR_DATASETS])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=10, help="the suites are defined at 10")
    arguments = parser.parse_args()
    generate(arguments.dataset, arguments.scale, arguments.folder)


if __name__ == "__main__":
    main()
