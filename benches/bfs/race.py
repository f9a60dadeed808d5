"""Breadth-first search from Parquet to result: sortie beside DuckDB's recursive queries.

Each scale is a Graph500 Kronecker graph, searched both ways for every vertex's depth and parent.
Give the scales in ascending order: a query that is far behind at one is not tried at the next.
"""

import argparse
import math
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import duckdb
import pyarrow as pa
from kronecker import write_graph

sys.path.append(str(Path(__file__).parent.with_name("headline")))
from check import digest  # noqa: E402
from timer import Job, build_timer, run_sortie  # noqa: E402

FAR_BEHIND = 1.3

ARCS = "(SELECT src AS a, dst AS b FROM edges UNION ALL SELECT dst, src FROM edges)"
OFFERS = "SELECT b, depth + 1 AS offered, min(a) AS a FROM search JOIN arcs ON a = vertex"
IS_NEW = "NOT EXISTS (FROM recurring.search AS seen WHERE seen.vertex = b)"
STEPS = {
    "filter first": f"{OFFERS} WHERE {IS_NEW} GROUP BY b, depth",
    "group first": f"FROM ({OFFERS} GROUP BY b, depth) WHERE {IS_NEW}",
}


def recursive_queries(start: int, depth: int) -> dict[str, str]:
    """Only the last needs the graph's `depth`, without which it would never end."""
    queries = {
        f"{table}, {order}, {edges.lower()}": f"""
            WITH RECURSIVE arcs AS {edges} {ARCS}, search(vertex, depth, parent) {key} AS (
                SELECT {start}::BIGINT, 0, NULL::BIGINT UNION ALL ({step})
            ) FROM search"""
        for table, key in [("no key", ""), ("USING KEY", "USING KEY (vertex)")]
        for order, step in STEPS.items()
        for edges in ["MATERIALIZED", "NOT MATERIALIZED"]
    }
    queries["walks of bounded length"] = f"""
        WITH RECURSIVE arcs AS {ARCS}, walks(vertex, depth) AS (
            SELECT {start}::BIGINT, 0
            UNION SELECT b, depth + 1 FROM walks JOIN arcs ON a = vertex WHERE depth < {depth}
        ), search AS (SELECT vertex, min(depth) AS depth FROM walks GROUP BY vertex)
        SELECT vertex, depth, a AS parent
        FROM search LEFT JOIN ({OFFERS} GROUP BY b, depth) ON b = vertex AND offered = depth"""
    return queries


def run_duckdb(edges: Path, sql: str, patience: float) -> tuple[float, pa.Table | None]:
    """Unlike in the headline benchmark it keeps its file cache, since it reads the file often."""
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.read_parquet(f"{edges}/*.parquet").create_view("edges")
        alarm, started = threading.Timer(patience, connection.interrupt), time.perf_counter()
        alarm.start()
        try:
            result = connection.sql(sql).to_arrow_table()
            return time.perf_counter() - started, result
        except duckdb.InterruptException:
            return math.inf, None
        finally:
            alarm.cancel()


def race(edges: Path, start: int, names: list[str], arguments: argparse.Namespace) -> list[str]:
    """Prints the times, and returns the queries that are worth another try."""
    sql = f"SELECT * FROM bfs('edges', 'src', 'dst', {start}, 'both')"
    job = Job({"edges": edges}, False, sql, 1 + arguments.runs, math.inf, True)
    ours = run_sortie(job, arguments.timer, arguments.set)
    assert ours.result is not None
    warm, depth = statistics.median(ours.seconds[1:]), int(ours.result["depth"].to_numpy().max())
    print(f"  {ours.result.num_rows:,} vertices, to depth {depth}")
    print(f"  sortie: {warm:.3f} s, cold {ours.seconds[0]:.3f} s, {ours.metrics}", flush=True)

    queries, expected, times = recursive_queries(start, depth), digest(ours.result, sql), {}
    patience = arguments.patience
    for name in names:
        times[name], result = run_duckdb(edges, queries[name], patience)
        if result is not None and digest(result, sql) != expected:
            sys.exit(f"the result of '{name}' differs from sortie's")
        outcome = f"over {patience:.1f} s" if result is None else f"{times[name]:.2f} s, agrees"
        print(f"  DuckDB, {name}: {outcome}", flush=True)
        patience = min(patience, FAR_BEHIND * times[name])
    finished = sorted((name for name in names if times[name] <= patience), key=times.__getitem__)
    if finished:
        print(f"  fastest DuckDB / sortie: {times[finished[0]] / warm:.1f}")
    return finished[: arguments.finalists]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scales", type=int, nargs="+", help="each has 16 << scale edges")
    parser.add_argument("--patience", type=float, default=60, help="in seconds, for a query")
    parser.add_argument("--finalists", type=int, help="the most queries to try at the next scale")
    parser.add_argument("--runs", type=int, default=3, help="of sortie, after the cold one")
    parser.add_argument("--set", nargs="+", default=[], metavar="OPTION=VALUE", help="for sortie")
    parser.add_argument("--timer", type=Path, help="headline/timer.rs, if it is built already")
    arguments = parser.parse_args()
    arguments.timer = arguments.timer or build_timer()
    names = list(recursive_queries(0, 0))
    for scale in arguments.scales:
        with tempfile.TemporaryDirectory() as folder:
            edges = Path(folder) / "edges.parquet"
            start = write_graph(scale, edges)
            print(f"scale {scale}, from {start}", flush=True)
            names = race(edges, start, names, arguments)


if __name__ == "__main__":
    main()
