"""A file of queries, and the tables that they read."""

import re
from pathlib import Path

import pyarrow.parquet as pq

HEADLINE = Path(__file__).with_name("queries.sql")


def read_queries(suite: Path) -> dict[str, str]:
    """Each on one line, by the one word of a comment before it, or else by its number."""
    queries = {}
    for number, text in enumerate(suite.read_text().split(";")[:-1], 1):
        name = re.search(r"^-- (\w+)$", text, re.MULTILINE)
        queries[name[1] if name else f"q{number}"] = " ".join(re.sub("--.*", "", text).split())
    return queries


def mentions(sql: str, name: str) -> bool:
    return name.lower() in re.findall(r"\w+", sql.lower())


def tables_of(sql: str, data: Path) -> dict[str, Path]:
    """`data` is one Parquet file, or a folder in which NAME.parquet is a file or a folder."""
    paths = data.glob("*.parquet") if data.is_dir() else [data]
    return {path.stem: path for path in paths if mentions(sql, path.stem)}


def files_of(table: Path) -> list[Path]:
    return sorted(table.iterdir()) if table.is_dir() else [table]


def compressed_bytes(sql: str, tables: dict[str, Path]) -> int:
    """Counts the columns that the query names, and all under a `*` other than that of an EXISTS."""
    starred = re.findall(r"\* from (\w+)", re.sub(r"exists ?\( ?select \*", "", sql.lower()))
    total = 0
    for name, table in tables.items():
        for footer in map(pq.read_metadata, files_of(table)):
            for row_group in map(footer.row_group, range(footer.num_row_groups)):
                for chunk in map(row_group.column, range(footer.num_columns)):
                    if name in starred or mentions(sql, chunk.path_in_schema):
                        total += chunk.total_compressed_size
    return total
