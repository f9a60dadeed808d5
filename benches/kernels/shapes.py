"""Rewrites some columns of lineitem in the shapes that strain page decoding in different ways.

shapes.py LINEITEM FOLDER
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq

ONE_PAGE = {"row_group_size": 1 << 26, "max_rows_per_page": 1 << 30, "data_page_size": 1 << 30}
DELTAS = {
    "use_dictionary": False,
    "data_page_version": "2.0",
    "column_encoding": {
        "l_orderkey": "DELTA_BINARY_PACKED",
        "l_partkey": "DELTA_BINARY_PACKED",
        "l_quantity": "BYTE_STREAM_SPLIT",
        "l_comment": "DELTA_BYTE_ARRAY",
        "with_nulls": "DELTA_BINARY_PACKED",
    },
}
SHAPES: dict[str, dict[str, Any]] = {
    "snappy": {},
    "snappy, one page": ONE_PAGE | {"dictionary_pagesize_limit": 1 << 30},
    "snappy, one plain page": ONE_PAGE | {"use_dictionary": False},
    "lz4": {"compression": "lz4"},
    "lz4, one plain page": ONE_PAGE | {"use_dictionary": False, "compression": "lz4"},
    "zstd": {"compression": "zstd"},
    "deltas": DELTAS,
    "deltas, one page": DELTAS | ONE_PAGE,
}


def main(lineitem: str, folder: str) -> None:
    columns = ["l_orderkey", "l_partkey", "l_quantity", "l_comment"]
    source = pq.ParquetFile(lineitem).read([*columns, "l_suppkey", "l_linenumber"])
    with_nulls = pc.if_else(pc.equal(source["l_linenumber"], 3), None, source["l_suppkey"])
    table = source.select(columns).append_column("with_nulls", with_nulls)

    def write(name: str) -> None:
        pq.write_table(table, Path(folder, f"{name}.parquet"), store_schema=False, **SHAPES[name])

    Path(folder).mkdir(exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, SHAPES))


if __name__ == "__main__":
    main(*sys.argv[1:])
