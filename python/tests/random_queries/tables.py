"""Small tables with many ties, nulls, NaNs and clock changes, stored in several ways."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from math import inf, nan
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq

ZONE = "America/New_York"


class Type(Enum):
    INTEGER = "BIGINT"
    TEXT = "VARCHAR"
    DECIMAL = "DECIMAL(12, 2)"
    BOOLEAN = "BOOLEAN"
    TIMESTAMP = "TIMESTAMP"
    FLOAT = "DOUBLE"
    """Multiples of a quarter, whose sums are exact in any order, with NaN, infinity and -0."""


COLUMNS = {
    "id": Type.INTEGER,
    "k": Type.INTEGER,
    "n": Type.INTEGER,
    "s": Type.TEXT,
    "d": Type.DECIMAL,
    "b": Type.BOOLEAN,
    "ts": Type.TIMESTAMP,
    "x": Type.FLOAT,
}
WORDS = ["", "a", "ab", "b", "é", "longer than the twelve bytes of a view"]
FLOATS = [-2.5, -0.0, 0.0, 0.25, 1.0, 1.0, 4.5, inf, nan]
CLOCK_CHANGES = [datetime(2024, 3, 10, 7, tzinfo=UTC), datetime(2024, 11, 3, 6, tzinfo=UTC)]

ROWS = {"tiny": 4, "memory": 60, "indexed": 90, "blind": 40, "sorted": 70, "large": 1500}
"""`indexed` has statistics, a page index and small row groups, and `blind` has none of those."""


def random_rows(random: Random, count: int) -> pa.Table:
    def column(draw, data_type: pa.DataType) -> pa.Array:
        """Values come in runs, so that some row groups hold one value, or only nulls."""
        values: list[object] = []
        while len(values) < count:
            value = None if random.random() < 0.15 else draw()
            values += [value] * random.choice([1, 1, 1, 2, 9])
        return pa.array(values[:count], data_type)

    def instant() -> datetime:
        hours = random.choice([0, 0, -24, 24, 24 * 21, 24 * 30]) + random.randint(-4, 4) / 2
        return random.choice(CLOCK_CHANGES) + timedelta(hours=hours)

    return pa.table(
        {
            "id": pa.array(random.sample(range(count), count)),
            "k": column(lambda: random.randint(0, 3), pa.int32()),
            "n": column(lambda: random.randint(-9, 20), pa.int64()),
            "s": column(lambda: random.choice(WORDS), pa.string()),
            "d": column(lambda: Decimal(random.randint(-8, 8)) / 4, pa.decimal128(12, 2)),
            "b": column(lambda: random.random() < 0.5, pa.bool_()),
            "ts": column(instant, pa.timestamp("us", ZONE)),
            "x": column(lambda: random.choice(FLOATS), pa.float64()),
        }
    )


def make(random: Random, folder: Path) -> dict[str, tuple[pa.Table, pa.Table | Path]]:
    """Returns each table's rows, and what `sortie` is to read them from."""
    rows = {name: random_rows(random, count) for name, count in ROWS.items()}
    sources: dict[str, pa.Table | Path] = {name: folder / f"{name}.parquet" for name in rows}
    for name in ["tiny", "memory"]:
        sources[name] = pa.Table.from_batches(rows[name].to_batches(max_chunksize=7))

    pages = {"write_page_index": True, "data_page_size": 1, "write_batch_size": 3}
    pq.write_table(rows["indexed"], sources["indexed"], row_group_size=6, **pages)
    pq.write_table(rows["blind"], sources["blind"], row_group_size=9, write_statistics=False)
    pq.write_table(rows["large"], sources["large"], row_group_size=100)

    order = [("k", "ascending"), ("n", "ascending")]
    declared = pq.SortingColumn.from_ordering(rows["sorted"].schema, order)
    (folder / "sorted.parquet").mkdir()
    for part, start in enumerate([0, 35]):
        piece = rows["sorted"].slice(start, 35).sort_by(order)
        file = folder / "sorted.parquet" / f"{part}.parquet"
        pq.write_table(piece, file, row_group_size=8, sorting_columns=declared)
    return {name: (rows[name], sources[name]) for name in rows}
