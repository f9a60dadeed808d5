"""Checks the GPU's Parquet scan against the stock scan on files from pyarrow, DuckDB and Polars.

    pip install -r benches/headline/requirements.txt
    python sql_tests/other_writers.py [--seed N] [--rows N] [--huge-rows N] [--write-only FOLDER]

A file's name says how it was written. The check prints how many of its columns the GPU decoded.
"""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

Options = dict[str, Any]

INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint32(), pa.uint64()]
TIMES = [pa.date32(), pa.time64("us"), pa.timestamp("ms"), pa.timestamp("us", "UTC")]
DECIMALS = [pa.decimal128(7, 2), pa.decimal128(15, 2), pa.decimal128(38, 10)]
BYTES = [pa.string(), pa.binary(), pa.binary(5)]
TYPES = [pa.bool_(), pa.float32(), pa.float64(), *INTEGERS, *TIMES, *DECIMALS, *BYTES]
NESTED = pa.list_(pa.int32())

# The encodings that pyarrow can be told to use, and the types for which each is defined.
ENCODINGS = {
    "PLAIN": TYPES,
    "RLE": [pa.bool_()],
    "DELTA_BINARY_PACKED": INTEGERS + TIMES,
    "DELTA_LENGTH_BYTE_ARRAY": BYTES[:2],
    "DELTA_BYTE_ARRAY": BYTES,
    "BYTE_STREAM_SPLIT": [pa.float32(), pa.float64(), *INTEGERS, *DECIMALS, BYTES[2]],
}


def draw_value(draw: random.Random, kind: pa.DataType, number: int) -> object:
    """A value that mostly depends on `number` alone, so that repeated numbers repeat it."""
    if kind == pa.bool_():
        return number % 3 == 0
    if pa.types.is_floating(kind):
        return draw.choice([number / 8] * 60 + [-0.0, float("inf"), float("nan")])
    if kind in INTEGERS:
        half = 2 ** (kind.bit_width - 1)
        signed = (number + half) % (2 * half) - half
        return signed if pa.types.is_signed_integer(kind) else signed % (2 * half)
    if kind in TIMES:
        return number % {pa.date32(): 50_000, pa.time64("us"): 86 * 10**9}.get(kind, 10**12)
    if kind in DECIMALS:
        return Decimal(f"{'-' * (number < 0)}{abs(number) % 10**kind.precision}e-{kind.scale}")
    if kind == NESTED:
        return [number % 100] * (number % 3)
    if kind == pa.binary(5):
        return (number % 2**40).to_bytes(5, "big")
    text = "https://example.org/ä/"[: number % 23] + str(number) * (number % 4)
    return text if kind == pa.string() else text.encode()


def draw_column(draw: random.Random, kind: pa.DataType, rows: int) -> pa.Array:
    """Ascending, in runs, from few values or from many; with no, scattered or clustered nulls."""
    reach = draw.choice([3, 300, 10**6, 2**126])
    numbers: Callable[[int], int] = draw.choice(
        [lambda row: row, lambda row: row // 97, *[lambda _: draw.randint(-reach, reach)] * 3]
    )
    is_null: Callable[[int], bool] = draw.choice(
        [*[lambda _: False] * 2, lambda _: draw.random() < 0.2, lambda row: row // 700 % 2 == 0]
    )
    values = (None if is_null(row) else draw_value(draw, kind, numbers(row)) for row in range(rows))
    return pa.array(list(values), kind)


def draw_table(draw: random.Random, kinds: list[pa.DataType], rows: int) -> pa.Table:
    columns = [draw_column(draw, kind, rows) for kind in kinds]
    fields = [
        pa.field(f"c{index}", column.type, nullable=column.null_count > 0 or draw.random() < 0.5)
        for index, column in enumerate(columns)
    ]
    return pa.table(columns, schema=pa.schema(fields))


def with_pyarrow(table: pa.Table, path: Path, options: Options) -> None:
    pq.write_table(table, path, **options)


def with_duckdb(table: pa.Table, path: Path, options: Options) -> None:
    settings = "".join(f", {name} {value!r}" for name, value in options.items())
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("drawn", table)
        connection.execute(f"COPY drawn TO ? (FORMAT parquet{settings})", [str(path)])


def with_polars(table: pa.Table, path: Path, options: Options) -> None:
    pl.DataFrame(table).write_parquet(path, **options)


class Writer:
    def __init__(self, folder: Path, seed: int, rows: int) -> None:
        self.folder, self.draw, self.rows = folder, random.Random(seed), rows

    def write(
        self,
        tool: Callable[[pa.Table, Path, Options], None],
        table: pa.Table,
        **options: object,
    ) -> None:
        described = [f"{name}={value}" for name, value in options.items()]
        name = ",".join([tool.__name__.removeprefix("with_"), *described])
        tool(table, self.folder / f"{name}.parquet", options)

    def table(self, kinds: list[pa.DataType]) -> pa.Table:
        return draw_table(self.draw, kinds, self.rows)

    def pyarrow_files(self) -> None:
        codecs = itertools.cycle(["snappy", "none", "lz4", "snappy", "zstd", "gzip", "brotli"])
        # Dictionaries that hold every value, and ones that give way to plain pages.
        ways: list[tuple[list[pa.DataType], Options]] = [
            ([*TYPES, NESTED], {}),
            (TYPES, {"dictionary_pagesize_limit": 500, "write_batch_size": 100}),
            (DECIMALS, {"store_decimal_as_integer": True, "store_schema": False}),
            (TIMES[2:], {"use_deprecated_int96_timestamps": True}),
        ]
        for encoding, kinds in ENCODINGS.items():
            ways.append((kinds, {"use_dictionary": False, "column_encoding": encoding}))
        for (kinds, options), version in itertools.product(ways, ["1.0", "2.0"]):
            self.write(
                with_pyarrow,
                self.table(kinds),
                compression=next(codecs),
                data_page_version=version,
                data_page_size=self.draw.choice([200, 4096, 2**20]),
                row_group_size=self.draw.choice([777, self.rows]),
                **options,
            )

    def duckdb_files(self) -> None:
        codecs = ["uncompressed", "snappy", "lz4_raw", "zstd", "gzip", "brotli"]
        # In version 2 it gives these deltas beyond 32 bits, which the stock scan rejects too.
        narrow = [kind for kind in TYPES if kind not in (pa.int32(), pa.uint32())]
        for codec, (version, kinds) in itertools.product(codecs, [("v1", TYPES), ("v2", narrow)]):
            self.write(
                with_duckdb,
                self.table([*kinds, NESTED]),
                compression=codec,
                parquet_version=version,
                row_group_size=self.draw.choice([2048, 122_880]),
            )

    def polars_files(self) -> None:
        for codec in ["uncompressed", "snappy", "lz4", "zstd", "gzip", "brotli"]:
            self.write(
                with_polars,
                self.table([*TYPES, NESTED]),
                compression=codec,
                data_page_size=self.draw.choice([300, 2**20]),
                row_group_size=self.draw.choice([777, self.rows]),
            )

    def huge_row_groups(self, rows: int) -> None:
        """One row group of many pages from pyarrow and Polars, and of huge pages from DuckDB."""
        numbers = np.random.default_rng(self.draw.getrandbits(32)).integers(0, rows, rows)
        keys = pa.array(numbers, mask=numbers % 50 == 0)
        table = pa.table({"row": np.arange(rows), "key": keys, "text": keys.cast(pa.string())})
        for tool, codec in [
            (with_pyarrow, "snappy"),
            (with_duckdb, "snappy"),
            (with_polars, "lz4"),
        ]:
            self.write(tool, table, compression=codec, row_group_size=rows)


def write_all(folder: Path, arguments: argparse.Namespace) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    writer = Writer(folder, arguments.seed, arguments.rows)
    writer.pyarrow_files()
    writer.duckdb_files()
    writer.polars_files()
    writer.huge_row_groups(arguments.huge_rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rows", type=int, default=3000, help="in each ordinary file")
    parser.add_argument("--huge-rows", type=int, default=200_000, help="in a huge row group")
    parser.add_argument("--write-only", type=Path, metavar="FOLDER", help="and check nothing")
    arguments = parser.parse_args()
    if arguments.write_only:
        write_all(arguments.write_only, arguments)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        write_all(Path(folder), arguments)
        return subprocess.run([Path(__file__).with_name("parquet-suite"), folder]).returncode


if __name__ == "__main__":
    sys.exit(main())
