"""Graph500's Kronecker graphs, as Parquet."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

EDGE_FACTOR = 16
FILES = 16
GROUP_ROWS = 1 << 20
LEVELS_PER_DRAW = 3


def outcomes(levels: int) -> np.ndarray:
    """Equally likely results of so many levels: the source's bits in the high half of each, and the
    target's in the low one."""
    quadrants: np.ndarray = np.repeat([0, 1, 1 << 32, 1 << 32 | 1], [57, 19, 19, 5])
    results: np.ndarray = np.zeros(1, np.int64)
    for _ in range(levels):
        results = np.add.outer(2 * results, quadrants).ravel()
    return results


def write_graph(scale: int, folder: Path) -> int:
    """Writes `src` and `dst` with the ids permuted and without loops. Returns the first source."""
    names = np.random.default_rng(scale).permutation(1 << scale)
    tables = [outcomes(levels) for levels in range(LEVELS_PER_DRAW + 1)]

    def draw(random: np.random.Generator, count: int) -> pa.Table:
        bits: np.ndarray = np.zeros(count, np.int64)
        for level in range(0, scale, LEVELS_PER_DRAW):
            table = tables[min(LEVELS_PER_DRAW, scale - level)]
            bits |= table.take(random.integers(len(table), size=count, dtype=np.int32)) << level
        sources, targets = bits >> 32, bits & 0xFFFFFFFF
        kept = sources != targets
        return pa.table({"src": names.take(sources[kept]), "dst": names.take(targets[kept])})

    def write(number: int) -> None:
        random, edges = np.random.default_rng([scale, number]), (EDGE_FACTOR << scale) // FILES
        path, schema = folder / f"{number}.parquet", draw(random, 0).schema
        with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
            for first in range(0, edges, GROUP_ROWS):
                writer.write_table(draw(random, min(GROUP_ROWS, edges - first)))

    folder.mkdir()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, range(FILES)))
    return int(pq.ParquetFile(folder / "0.parquet").read_row_group(0)["src"][0].as_py())
