"""Tables that another library computes anew for each query: Datasets and LazyFrames."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

from . import _sortie


def is_lazy(source: object) -> bool:
    return _is_a(source, "pyarrow.dataset", "Dataset") or _is_a(source, "polars", "LazyFrame")


def register(connection: _sortie.Connection, name: str, source: Any) -> None:
    if _is_a(source, "polars", "LazyFrame"):
        _register_frame(connection, name, source)
    else:
        _register_dataset(connection, name, source)


def _is_a(source: object, module: str, name: str) -> bool:
    return isinstance(source, getattr(sys.modules.get(module), name, ()))


def _register_frame(connection: _sortie.Connection, name: str, frame: Any) -> None:
    import polars

    def produce(columns: list[int]) -> Iterator[object]:
        yield from frame.select(polars.nth(columns)).collect_batches()

    empty = polars.DataFrame(schema=frame.collect_schema())
    connection.register_producer(name, produce, empty.__arrow_c_stream__())


def _register_dataset(connection: _sortie.Connection, name: str, dataset: Any) -> None:
    import pyarrow.dataset

    def produce(columns: list[int]) -> Iterator[object]:
        names = [empty.schema.field(index).name for index in columns]
        yield from dataset.to_batches(columns={it: pyarrow.dataset.field(it) for it in names})

    empty = pyarrow.Table.from_batches([], dataset.schema)
    files = _plain_files(dataset)
    if not (files and connection.register_parquet_like(name, files, empty.__arrow_c_stream__())):
        connection.register_producer(name, produce, empty.__arrow_c_stream__())


def _plain_files(dataset: Any) -> list[str] | None:
    """The dataset's files, if its rows are just those of whole, local Parquet files."""
    import pyarrow.dataset
    import pyarrow.fs

    default, always = pyarrow.dataset.ParquetFileFormat(), pyarrow.dataset.scalar(True)

    def is_plain(part: Any) -> bool:
        return (
            type(part.filesystem) is pyarrow.fs.LocalFileSystem
            and type(part.format) is type(default)
            and part.format.equals(default)
            and part.format.default_fragment_scan_options == default.default_fragment_scan_options
            and part.partition_expression.equals(always)
        )

    def is_whole_file(fragment: Any) -> bool:
        return bool(
            is_plain(fragment)
            and fragment.physical_schema == dataset.schema
            and [it.id for it in fragment.row_groups] == [*range(fragment.metadata.num_row_groups)]
        )

    if type(dataset) is not pyarrow.dataset.FileSystemDataset or not is_plain(dataset):
        return None
    # `Dataset.filter` leaves its condition only here. Without the attribute, assume one.
    if getattr(dataset, "_scan_options", None) != {}:
        return None
    files = [os.path.realpath(path) for path in dataset.files]
    # Our scan reads a file once, however often it is named.
    is_each_once = len(set(files)) == len(files)
    if is_each_once and all(map(is_whole_file, dataset.get_fragments())):
        return [os.path.abspath(path) for path in dataset.files]
    return None
