"""Writes the tables of cliffs.sql, and the table `large` of the h2o.ai window queries."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

WIDE_COLUMNS = 200


def uniform(seed: int, end: int) -> str:
    return f"CAST(hash(id, {seed}) % {end} AS BIGINT)"


def keys(rows: int) -> str:
    """In the Zipf column, the odds of a value are one over it."""
    digits = "md5(CAST(id AS VARCHAR))"
    shop = "https://www.example.com/catalogue/departments/"
    return f"""
        id, id // 3 AS ascending, {rows} - id AS descending, 7 AS constant,
        CAST(floor(pow(1e6, {uniform(1, 10**9)} / 1e9)) AS BIGINT) AS zipf,
        CAST(CAST({digits} AS UUID) AS VARCHAR) AS uuid,
        concat('{shop}', {uniform(2, 20)}, '/products/reviews?item=', {uniform(3, rows)}) AS url,
        CASE WHEN {uniform(4, 10)} = 0 THEN {uniform(5, 10**9)} END AS sparse"""


def wide() -> str:
    kinds = ["{}", "{} / 100", "CAST({} % 1000 AS INTEGER)", "concat('item ', {} % 5000)"]
    return ", ".join(
        f"{kinds[i % len(kinds)].format(uniform(i, 10**9))} AS c{i}" for i in range(WIDE_COLUMNS)
    )


def large(rows: int) -> str:
    """As the largest join table of h2oai/db-benchmark, without the columns that go unread."""
    return f"""
        1 + {uniform(1, max(rows // 10**6, 1))} AS id1, 1 + {uniform(2, rows // 1000)} AS id2,
        row_number() OVER (ORDER BY hash(id, 3), id) AS id3, {uniform(4, 10**8)} / 1e6 AS v2"""


def select(columns: str, rows: int) -> duckdb.DuckDBPyRelation:
    return duckdb.sql(f"SELECT {columns} FROM range({rows}) AS numbers(id) ORDER BY id")


def write_crumbs(folder: Path, rows: int, files: int) -> None:
    table = select(f"{uniform(1, 10**9)} AS k, id", rows).to_arrow_table()
    folder.mkdir(exist_ok=True)

    def write(number: int) -> None:
        part = table.slice(number * (rows // files), rows // files)
        pq.write_table(part, folder / f"{number}.parquet")

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(files)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10**7, help="the wide table has a tenth")
    parser.add_argument("--files", type=int, default=10_000)
    arguments = parser.parse_args()
    folder, rows = arguments.folder, arguments.rows
    folder.mkdir(parents=True, exist_ok=True)
    select(keys(rows), rows).write_parquet(str(folder / "keys.parquet"))
    select(wide(), rows // 10).write_parquet(str(folder / "wide.parquet"))
    select(large(rows), rows).write_parquet(str(folder / "large.parquet"))
    write_crumbs(folder / "crumbs.parquet", rows, arguments.files)


if __name__ == "__main__":
    main()
