"""Runs TPC-H and TPC-DS at a small scale on the GPU, and compares the results with DuckDB's."""

import functools
import math
import re
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import datafusion
import duckdb
import pyarrow as pa
import pytest
import sortie
from servers import worker

sys.path.append(str(Path(__file__).parents[2] / "benches/headline"))
from check import ROUNDING, with_total_order  # noqa: E402
from engines import connect_duckdb  # noqa: E402
from placement import work_on_the_cpu  # noqa: E402
from suite import read_queries  # noqa: E402
from tpc import BENCHMARKS, suite_text  # noqa: E402

SCALES = {"tpch": 0.02, "tpcds": 0.1}

# The number of partitions is fixed so that every machine has the same plans.
OPTIONS = {"gpu.placement": "always", "datafusion.execution.target_partitions": 2}

# At least so many queries must have a result that holds more than nulls and zeros.
NONEMPTY_RESULTS = {"tpch": 22, "tpcds": 85}

# Each of these tables is rewritten by its statement.
EDITS = {
    "tpch": {},
    "tpcds": {
        # These two are as large at any scale, and the emulator would spend its time on them.
        "date_dim": "DELETE FROM date_dim WHERE d_year NOT BETWEEN 1997 AND 2003",
        "customer_demographics": """
            DELETE FROM customer_demographics WHERE cd_demo_sk NOT IN (
                SELECT sk FROM (
                    SELECT c_current_cdemo_sk FROM customer
                    UNION SELECT ss_cdemo_sk FROM store_sales
                    UNION SELECT cs_bill_cdemo_sk FROM catalog_sales
                    UNION SELECT wr_refunded_cdemo_sk FROM web_returns
                ) used(sk) WHERE sk IS NOT NULL)""",
        # These have too few rows at this scale to hold the values that the queries ask for.
        "call_center": "UPDATE call_center SET cc_county = 'Williamson County'",
        "store": "UPDATE store SET s_store_name = 'ese' WHERE s_store_sk = 1",
        "web_page": "UPDATE web_page SET wp_char_count = 5100 WHERE wp_web_page_sk = 1",
        "web_site": "UPDATE web_site SET web_company_name = 'pri' WHERE web_site_sk = 1",
        # The queries also ask for a store 4, and for orders from more than one warehouse.
        "store_sales": "UPDATE store_sales SET ss_store_sk = 4 WHERE ss_ticket_number % 50 = 0",
        "catalog_sales": "UPDATE catalog_sales SET cs_warehouse_sk = 2 WHERE cs_item_sk % 10 = 0",
        "web_sales": "UPDATE web_sales SET ws_warehouse_sk = 2 WHERE ws_item_sk % 10 = 0",
    },
}

# These queries multiply or add quotients of decimals, and with them the digits that were cut off.
REUSES_QUOTIENTS = {("tpcds", "q58"), ("tpcds", "q61"), ("tpcds", "q66")}

# These queries leave work to the CPU, and this is what EXPLAIN ANALYZE must say of it. It gives no
# reason for a SortPreservingMergeExec, which here merges rows that left the GPU in order.
ON_THE_CPU = {("tpcds", query): {"SortPreservingMergeExec"} for query in ("q17", "q51")}


@dataclass
class Benchmark:
    queries: dict[str, str]
    tables: dict[str, Path]
    connection: sortie.Connection
    context: datafusion.SessionContext
    oracle: duckdb.DuckDBPyConnection


def generate(name: str, folder: Path) -> dict[str, Path]:
    generator = Path(sysconfig.get_path("scripts"), "tpcgen-cli")
    options = ["--quiet", f"--scale-factor={SCALES[name]}", f"--output-dir={folder}"]
    subprocess.run([generator, name, "parquet", *options], check=True)
    tables = {path.stem: path for path in folder.glob("*.parquet")}
    with connect_duckdb(tables, loads=True) as editor:
        for table, statement in EDITS[name].items():
            editor.execute(statement)
            editor.table(table).write_parquet(str(tables[table]))
    return tables


@pytest.fixture(scope="module")
def load(tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Benchmark]:
    """Prepares a benchmark when a test first asks for it."""

    @functools.cache
    def load(name: str) -> Benchmark:
        folder = tmp_path_factory.mktemp(name)
        tables = generate(name, folder)
        (folder / "suite.sql").write_text(suite_text(name))
        connection, context = sortie.connect(OPTIONS), datafusion.SessionContext()
        sortie.accelerate(context, {**OPTIONS, "gpu.placement": "require"})
        for table, path in tables.items():
            connection.register(table, path)
            context.register_parquet(table, path)
        queries = read_queries(folder / "suite.sql")
        return Benchmark(queries, tables, connection, context, connect_duckdb(tables))

    return load


@pytest.fixture(scope="module")
def cluster(load: Callable[[str], Benchmark]) -> Iterator[sortie.Connection]:
    """Three workers for TPC-H. A scalar subquery reaches them only as a join."""
    options = {
        "cluster.spread": "always",
        "cluster.task_bytes": "1K",
        "datafusion.execution.batch_size": 1024,
        "datafusion.optimizer.repartition_file_min_size": 0,
        "datafusion.optimizer.enable_physical_uncorrelated_scalar_subquery": False,
    }
    with ExitStack() as stack:
        token = "sixteen-characters"
        workers = [stack.enter_context(worker(token)) for _ in range(3)]
        connection = sortie.connect(OPTIONS | options, workers=workers, token=token)
        for table, path in load("tpch").tables.items():
            connection.register(table, path)
        yield connection


def rows_of(result: pa.Table) -> list[tuple]:
    return list(zip(*(column.to_pylist() for column in result.columns), strict=True))


def same_value(found: object, expected: object, tolerance: float) -> bool:
    """DuckDB divides decimals as floats, where DataFusion cuts the quotient at its type's scale."""
    if found is None or not isinstance(expected, float):
        return found == expected
    last_digit = 10.0 ** found.as_tuple().exponent if isinstance(found, Decimal) else 0
    return math.isclose(found, expected, rel_tol=tolerance, abs_tol=1.001 * last_digit)


def same_row(found: tuple, expected: tuple, tolerance: float = ROUNDING) -> bool:
    return all(same_value(a, b, tolerance) for a, b in zip(found, expected, strict=True))


def with_one_answer(sql: str, oracle: duckdb.DuckDBPyConnection) -> tuple[str, list[tuple]]:
    """Returns the query and its rows. The query gains sort keys only if ties leave its rows open,
    which shows when they are broken in both directions."""
    columns = len(oracle.sql(sql).columns)
    ascending, descending = (with_total_order(sql, columns, way) for way in ["ASC", "DESC"])
    rows = oracle.sql(ascending).fetchall()
    has_ties = not all(map(same_row, oracle.sql(descending).fetchall(), rows))
    return ascending if has_ties else sql, rows


def run(sql: str, connection: sortie.Connection) -> tuple[list[tuple], str]:
    """Returns the rows and the analyzed plan. The COPY keeps the rows, so one run gives both."""
    analysis = connection.sql(f"EXPLAIN ANALYZE COPY ({sql}) TO 'result.arrow'").to_arrow()
    return rows_of(pa.ipc.open_file("result.arrow").read_all()), analysis["plan"][0].as_py()


@pytest.mark.parametrize(
    ("name", "query"),
    [(name, f"q{n + 1}") for name, (count, _) in BENCHMARKS.items() for n in range(count)],
)
def test_the_gpu_gives_duckdbs_answer(name, query, load) -> None:
    benchmark = load(name)
    sql, expected = with_one_answer(benchmark.queries[query], benchmark.oracle)
    found, plan = run(sql, benchmark.connection)

    tolerance = 1e-5 if (name, query) in REUSES_QUOTIENTS else ROUNDING
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert same_row(ours, theirs, tolerance), f"{ours} is not {theirs}"
    assert re.search(r"Gpu\w*(Join|Aggregate|Window|Sort)Exec", plan), plan
    assert work_on_the_cpu(plan) == ON_THE_CPU.get((name, query), set()), plan


@pytest.mark.parametrize("query", [f"q{n + 1}" for n in range(22)])
def test_three_workers_give_duckdbs_answer(query, load, cluster) -> None:
    sql, expected = with_one_answer(load("tpch").queries[query], load("tpch").oracle)
    found, plan = run(sql, cluster)
    assert len(found) == len(expected) and all(map(same_row, found, expected))
    tasks = re.findall(r"TaskExec: .*worker=([\d.:]+).*((?:\n(?! *TaskExec).*)*)", plan)
    on_gpus = {worker for worker, task in tasks if re.search(r"Gpu\w*(Join|Aggregate)Exec", task)}
    assert len(on_gpus) == 3 and not re.search("cpu_fallbacks=[1-9]", plan), plan


@pytest.mark.parametrize("query", [f"q{n + 1}" for n in range(BENCHMARKS["tpch"][0])])
def test_an_accelerated_context_gives_duckdbs_answer(query, load, capsys) -> None:
    benchmark = load("tpch")
    sql, expected = with_one_answer(benchmark.queries[query], benchmark.oracle)
    frame = benchmark.context.sql(sql)
    found = rows_of(frame.to_arrow_table())
    assert len(found) == len(expected) and all(map(same_row, found, expected))
    frame.explain()
    plan = capsys.readouterr().out
    assert "GpuParquetExec" in plan and work_on_the_cpu(plan) == set(), plan
    assert "OnCpuExec" not in plan


@pytest.mark.parametrize("name", BENCHMARKS)
def test_most_results_are_not_empty(name, load) -> None:
    queries, oracle = load(name).queries, load(name).oracle
    empty = [query for query in queries if not any(map(any, oracle.sql(queries[query]).fetchall()))]
    assert len(queries) - len(empty) >= NONEMPTY_RESULTS[name], empty
