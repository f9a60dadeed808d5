"""The suites: their queries, and the tables that those read."""

import functools
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
from tpc import BENCHMARKS, suite_text

HERE = Path(__file__).parent
HEADLINE = HERE / "queries.sql"


@dataclass(frozen=True)
class Suite:
    title: str
    dataset: str
    file: Path | None = None
    """The suites of TPC have no file here."""
    variants: tuple[str, ...] = ()
    """By default, these engines run beside sortie and the CPU engines."""
    writes: bool = False

    def queries(self, data: Path) -> dict[str, str]:
        """Keeps TPC's queries in the folder `data`, so that only the first use needs Cargo."""
        file = self.file or data / f"{self.dataset}.sql"
        if not file.exists() and self.dataset in BENCHMARKS:
            file.write_text(suite_text(self.dataset))
        return read_queries(file)


SUITES = {
    "sorts": Suite("Sorts", "tpch", HEADLINE, ("accelerated",)),
    "everyday": Suite("Everyday", "tpch", HERE / "everyday.sql"),
    "writing": Suite("Writing", "tpch", HERE / "writing.sql", ("sortie-folder",), writes=True),
    "tpch": Suite("TPC-H", "tpch", variants=("accelerated", "sortie-cached", "duckdb-loaded")),
    "tpcds": Suite("TPC-DS", "tpcds"),
    "unseen": Suite("Unseen", "unseen", HERE / "unseen.sql"),
    "cliffs": Suite("Awkward inputs", "cliffs", HERE / "cliffs.sql"),
}


def read_queries(suite: Path) -> dict[str, str]:
    """Each on one line, by the one word of a comment before it, or else by its number."""
    queries = {}
    for number, text in enumerate(suite.read_text().split(";")[:-1], 1):
        name = re.search(r"^-- (\w+)$", text, re.MULTILINE)
        queries[name[1] if name else f"q{number}"] = " ".join(re.sub("--.*", "", text).split())
    return queries


def mentions(sql: str, name: str) -> bool:
    return name.lower() in re.findall(r"\w+", sql.lower())


def tables_of(sql: str, folder: Path) -> dict[str, Path]:
    """In the folder, the table NAME is NAME.parquet: a file, or a folder of files."""
    return {path.stem: path for path in folder.glob("*.parquet") if mentions(sql, path.stem)}


def files_of(table: Path) -> list[Path]:
    return sorted(table.iterdir()) if table.is_dir() else [table]


@functools.cache
def column_sizes(table: Path) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for footer in map(pq.read_metadata, files_of(table)):
        for row_group in map(footer.row_group, range(footer.num_row_groups)):
            for chunk in map(row_group.column, range(footer.num_columns)):
                sizes[chunk.path_in_schema] += chunk.total_compressed_size
    return sizes


def compressed_bytes(sql: str, tables: dict[str, Path]) -> int:
    """Counts the columns that the query names, and all under a `*` other than that of an EXISTS."""
    starred = re.findall(r"\* from (\w+)", re.sub(r"exists ?\( ?select \*", "", sql.lower()))
    return sum(
        size
        for name, table in tables.items()
        for column, size in column_sizes(table).items()
        if name in starred or mentions(sql, column)
    )
