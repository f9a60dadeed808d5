"""Gives each library one interface: from SQL text to the whole result, as Arrow or as Parquet."""

import contextlib
import importlib
import io
from abc import ABC, abstractmethod
from pathlib import Path

import duckdb
import pyarrow as pa
from check import quoted
from suite import files_of
from variants import Variant


class Engine(ABC):
    packages: tuple[str, ...]
    """The engine imports these only when it is made, so that the others run without them."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant

    @classmethod
    def import_packages(cls) -> None:
        for package in cls.packages:
            importlib.import_module(package)

    @abstractmethod
    def register(self, name: str, path: Path) -> None: ...

    @abstractmethod
    def read(self, sql: str) -> pa.Table: ...

    def write(self, sql: str, target: Path) -> None:
        """Writes Zstandard Parquet."""
        self.read(copy_statement(sql, target))

    def analyze(self, sql: str) -> str:
        """Runs the statement, and returns its plan with the metrics."""
        return str(self.read(f"EXPLAIN ANALYZE {sql}")["plan"][0].as_py())


def copy_statement(sql: str, target: Path) -> str:
    """The statement is in DataFusion's SQL. A target with no ending is a folder."""
    if target.suffix:
        return f"COPY ({sql}) TO {quoted(target)} STORED AS PARQUET"
    folder = quoted(f"{target}/")
    return f"COPY ({sql}) TO {folder} STORED AS PARQUET OPTIONS (file_size_bytes '128M')"


class Sortie(Engine):
    packages = ("sortie",)

    def __init__(self, variant: Variant) -> None:
        import sortie

        super().__init__(variant)
        self.connection = sortie.connect(variant.options, progress=False)

    def register(self, name: str, path: Path) -> None:
        self.connection.register(name, path)

    def read(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow()


class DataFusion(Engine):
    packages: tuple[str, ...] = ("datafusion",)

    def __init__(self, variant: Variant) -> None:
        import datafusion

        super().__init__(variant)
        self.context = datafusion.SessionContext()

    def register(self, name: str, path: Path) -> None:
        self.context.register_parquet(name, path)

    def read(self, sql: str) -> pa.Table:
        return self.context.sql(sql).to_arrow_table()


class Accelerated(DataFusion):
    packages = ("datafusion", "sortie")

    def __init__(self, variant: Variant) -> None:
        import sortie

        super().__init__(variant)
        sortie.accelerate(self.context, variant.options)

    def analyze(self, sql: str) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            self.context.sql(sql).explain(analyze=True)
        return printed.getvalue()


def connect_duckdb(tables: dict[str, Path], loads: bool = False) -> duckdb.DuckDBPyConnection:
    """The connection divides integers and orders nulls as DataFusion does."""
    connection = duckdb.connect()
    connection.execute("SET enable_external_file_cache = false")
    connection.execute("SET enable_progress_bar = false")
    connection.execute("SET integer_division = true")
    connection.execute("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
    for name, path in tables.items():
        add_table(connection, name, path, loads)
    return connection


def add_table(connection: duckdb.DuckDBPyConnection, name: str, path: Path, loads: bool) -> None:
    table = connection.read_parquet([str(file) for file in files_of(path)])
    (table.create if loads else table.create_view)(name)


class DuckDb(Engine):
    packages = ("duckdb",)

    def __init__(self, variant: Variant) -> None:
        super().__init__(variant)
        self.connection = connect_duckdb({})

    def register(self, name: str, path: Path) -> None:
        add_table(self.connection, name, path, self.variant.loads_tables)

    def read(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow_table()

    def write(self, sql: str, target: Path) -> None:
        self.connection.sql(sql).to_parquet(str(target), compression="zstd")


class Polars(Engine):
    packages = ("polars",)

    def __init__(self, variant: Variant) -> None:
        import polars

        super().__init__(variant)
        self.polars, self.context = polars, polars.SQLContext()

    def register(self, name: str, path: Path) -> None:
        self.context.register(name, self.polars.scan_parquet(files_of(path)))

    def read(self, sql: str) -> pa.Table:
        newest = self.polars.CompatLevel.newest()  # Its string views are then not converted.
        return self.context.execute(sql).collect().to_arrow(compat_level=newest)

    def write(self, sql: str, target: Path) -> None:
        self.context.execute(sql).sink_parquet(target, compression="zstd")


LIBRARIES: dict[str, type[Engine]] = {
    "sortie": Sortie,
    "datafusion": DataFusion,
    "accelerated": Accelerated,
    "duckdb": DuckDb,
    "polars": Polars,
}
