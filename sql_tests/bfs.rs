//! Breadth-first search: the GPU's and the CPU's against a recursive query, and the ways from one
//! to the other. The strategies are tested beside the algorithm.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use sortie::Error;
use sortie::compute::{BfsOptions, Gpu};

use crate::slt::cells;
use crate::support::emulator::{alone, isolated};
use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::profile::profile;
use crate::support::random::Random;
use crate::support::{Ran, Session, assert_same, rows_of};

const SEARCH: &str = "SELECT * FROM bfs('t', 'src', 'dst', 0, 'both')";

fn edges(sources: ArrayRef, targets: ArrayRef) -> RecordBatch {
    let columns = [("src", sources, true), ("dst", targets, true)];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// Among so many vertices, with a few null ends.
fn random_edges(random: &mut Random, count: usize, vertices: usize) -> RecordBatch {
    let mut ends = || {
        let end = |_| (random.below(20) > 0).then(|| random.below(vertices) as i64);
        Arc::new((0..count).map(end).collect::<Int64Array>())
    };
    edges(ends(), ends())
}

fn with_edges(session: Session, count: usize) -> Session {
    let mut random = Random::new(1);
    let table = random_edges(&mut random, count, count / 4);
    session.register("t", random.partitions(&table));
    session
}

/// The search over a view `arcs(a, b)`, from the rows of `starts`.
fn recursive(starts: &str, max_depth: usize) -> String {
    format!(
        "WITH RECURSIVE walks(vertex, depth) AS (
           {starts} UNION SELECT b, depth + 1 FROM walks JOIN arcs ON a = vertex WHERE depth < {max_depth}),
         nearest AS (SELECT vertex, min(depth) AS depth FROM walks WHERE vertex IS NOT NULL GROUP BY vertex),
         offers AS (SELECT a, b, depth + 1 AS offered FROM arcs JOIN nearest ON a = vertex)
         SELECT vertex, CAST(depth AS INT), min(a) FROM nearest
         LEFT JOIN offers ON b = vertex AND offered = depth GROUP BY vertex, depth ORDER BY vertex"
    )
}

#[tokio::test]
async fn every_type_of_id_agrees_with_a_recursive_query() {
    let types = "Int8 UInt8 Int16 UInt16 Int32 UInt32 Int64 UInt64 Utf8 LargeUtf8 Utf8View";
    let types = types.split(' ').chain(["Dictionary(Int32, Utf8)", "Dictionary(Int8, Int16)"]);
    let (forward, backward) = ("SELECT src a, dst b FROM t", "SELECT dst a, src b FROM t");
    let both = format!("{forward} UNION ALL {backward}");
    let ways = [("out", forward), ("in", backward), ("both", &both)].into_iter().cycle();
    let mut random = Random::new(2);
    for (name, (direction, arcs)) in types.zip(ways) {
        let (session, table) = (Session::gpu(), random_edges(&mut random, 250, 100));
        let end = |end| cast(table.column(end), &name.parse().unwrap()).unwrap();
        session.register("t", random.partitions(&edges(end(0), end(1))));
        session.run(&format!("CREATE VIEW arcs AS {arcs}")).await;

        let [a, b] = [1, 2]
            .map(|id| if name.contains("Utf8") { format!("'{id}'") } else { format!("{id}") });
        let sql = format!("SELECT * FROM bfs('t', 'src', 'dst', [{a}, {b}], '{direction}', 6)");
        let ran = session.check(&sql).await;
        assert!(ran.used_the_gpu(), "{}", ran.text());
        let ids = ran.plan.schema().field(0).data_type().clone();
        let starts = format!("SELECT arrow_cast(unnest([{a}, {b}]), '{ids}'), 0");
        let expected = session.stock().run(&recursive(&starts, 6)).await;
        let text = |ran: &Ran| ran.batches.iter().flat_map(cells).collect::<Vec<_>>();
        assert!(text(&ran).len() > 10);
        assert_same(&text(&ran), &text(&expected), name);
    }
}

#[tokio::test]
async fn edges_stay_on_the_device_from_a_file_to_the_operator_above() {
    let (session, folder) = (Session::gpu(), Folder::new());
    let table = random_edges(&mut Random::new(3), 3000, 800);
    let file = folder.write("edges.parquet", &encode(&table, row_groups_of(700)));
    let search = format!("bfs('{}', 'src', 'dst', 5)", file.display());
    let sql =
        format!("SELECT vertex FROM {search} WHERE depth > 1 ORDER BY depth, vertex LIMIT 50");
    let ran = session.check(&sql).await;
    assert!(ran.text().contains("GpuBfsExec: start=5, direction=out"), "{}", ran.text());
    assert_eq!(ran.decoded_columns(), (2, 0));
    // The sort, the search and the scan.
    let (up, down) = (ran.metrics("bytes_uploaded"), ran.metrics("bytes_downloaded"));
    assert!(
        up[0] < 1000 && up[up.len() - 2] < 3000 && down[down.len() - 2] < 3000,
        "{up:?} {down:?}"
    );

    let analyzed = session.run(&format!("EXPLAIN ANALYZE SELECT * FROM {search}")).await;
    let analyzed = cells(&analyzed.batches[0]).concat().concat();
    for strategy in ["scan_free", "single_scan", "double_scan", "reuse"] {
        assert!(analyzed.contains(&format!("{strategy}_levels=")), "{analyzed}");
    }
    assert!(ran.metric("scan_free_levels") > 0 && ran.metric("double_scan_levels") > 0);
}

#[tokio::test]
async fn a_view_keeps_its_order_under_an_offset() {
    let session = Session::gpu();
    let ids = |first: i64| Arc::new(Int64Array::from_iter_values(first..first + 5));
    let part = |first| vec![edges(ids(first), ids(first + 1))];
    session.register("chain", [15, 0, 10, 5].map(part).to_vec());
    session.run("CREATE VIEW last AS SELECT * FROM chain ORDER BY dst OFFSET 15").await;
    let sql = "SELECT vertex FROM bfs('last', 'src', 'dst', 20, 'in') ORDER BY depth";
    for ran in [session.run_on_gpu(sql).await, session.cpu().run(sql).await] {
        assert_eq!(ran.ids(), [20, 19, 18, 17, 16, 15]);
    }
}

#[tokio::test]
async fn a_table_with_no_edges_has_its_starts() {
    let session = with_edges(Session::gpu(), 100);
    session.run("CREATE VIEW none AS SELECT * FROM t WHERE src < 0").await;
    let ran = session.check("SELECT * FROM bfs('none', 'src', 'dst', [4, -4, 4])").await;
    assert_eq!(ran.ids(), [-4, 4]);
}

#[test]
fn a_graph_too_large_for_the_device_moves_to_the_cpu() {
    alone("bfs::a_graph_too_large_for_the_device_moves_to_the_cpu", async {
        let session = with_edges(Session::with(&[("gpu.placement", "always")]), 4000);
        // While the edges go up, and once they are there.
        for limit in ["32K", "160K"] {
            session.set("gpu.memory_limit", limit);
            let ran = session.check(SEARCH).await;
            assert!(ran.text().contains("moved_to_cpu=[it needs at least"), "{}", ran.text());
        }
        session.set("gpu.placement", "require");
        let error = session.error(SEARCH).await;
        assert!(error.contains("GpuBfsExec cannot run on the GPU: it needs at least"), "{error}");
    });
}

#[test]
fn without_a_gpu_the_cpu_searches() {
    isolated("bfs::without_a_gpu_the_cpu_searches", &[("EMULATED_GPUS", "0")], async {
        let session = with_edges(Session::with(&[("gpu.placement", "always")]), 400);
        let ran = session.check(SEARCH).await;
        assert!(ran.text().starts_with("OnCpuExec: no usable GPU") && ran.ids().len() > 90);
        session.set("gpu.placement", "require");
        let error = session.error(SEARCH).await;
        assert!(error.contains("BfsExec cannot run on the GPU: no usable GPU"), "{error}");
    });
}

#[tokio::test]
async fn the_cpu_keeps_to_the_memory_pool() {
    let roomy = with_edges(Session::with(&[("gpu.placement", "never")]), 4000);
    let small = RuntimeEnvBuilder::new().with_memory_limit(50_000, 1.0);
    let error = roomy.with_runtime(small).error(SEARCH).await;
    assert!(error.contains("Resources exhausted") && error.contains("BfsExec"), "{error}");
}

#[test]
fn the_cost_model_leaves_small_and_thin_graphs_to_the_cpu() {
    isolated("bfs::the_cost_model_leaves_small_and_thin_graphs_to_the_cpu", &[], async {
        let session = with_edges(Session::with(&[]), 2000);
        let ran = session.check(SEARCH).await;
        assert!(ran.text().starts_with("OnCpuExec: the GPU would gain nothing"), "{}", ran.text());

        let slow = [("/units/stock_searched_edge", 1e-2), ("/units/searched_level", 0.5)];
        let _file = session.use_profile(profile(&slow));
        assert!(session.check(SEARCH).await.used_the_gpu());
        session.run("CREATE TABLE path AS SELECT n, n + 1 AS next FROM range(2000) r(n)").await;
        let ran = session.check("SELECT * FROM bfs('path', 'n', 'next', 0)").await;
        assert!(ran.text().contains("moved_to_cpu=[a graph so thin"), "{}", ran.text());
        assert_eq!(ran.ids().len(), 2001);
    });
}

#[tokio::test]
async fn compute_gives_the_rows_of_the_table_function() {
    let (gpu, session) = (Gpu::open(0).unwrap(), with_edges(Session::gpu(), 600));
    let table = session.run("SELECT * FROM t").await;
    let table = concat_batches(&table.plan.schema(), &table.batches).unwrap();
    let (sources, targets, plain) = (table.column(0), table.column(1), BfsOptions::default);
    let starts: ArrayRef = Arc::new(Int64Array::from(vec![3, -1]));
    for (options, rest) in [
        (plain(), ""),
        (plain().backward(), ", 'in'"),
        (plain().both_ways().max_depth(2), ", 'both', 2"),
    ] {
        let found = gpu.bfs(sources, targets, &starts, options).unwrap();
        let sql = format!("SELECT * FROM bfs('t', 'src', 'dst', [3, -1]{rest})");
        assert_same(&rows_of(&[found], &[0, 1, 2]), &session.cpu().run(&sql).await.rows(), &sql);
    }

    let (none, name): (_, ArrayRef) = (starts.slice(0, 0), Arc::new(StringArray::from(vec!["a"])));
    let rows = |edges, starts| gpu.bfs(edges, edges, starts, plain()).unwrap().num_rows();
    assert_eq!([rows(&none, &starts), rows(sources, &none), rows(&none, &none)], [2, 0, 0]);
    let error =
        |targets, starts| gpu.bfs(sources, targets, starts, plain()).unwrap_err().to_string();
    assert!(error(&starts, &starts).contains("there are 600 sources but 2 targets"));
    assert!(error(targets, &name).contains("a start vertex is Utf8"));
    let cramped = gpu.clone().with_memory_limit(1000).bfs(sources, targets, &starts, plain());
    assert!(matches!(cramped, Err(Error::OutOfMemory { .. })));
}

/// Copies of a small graph, and at the very end the one edge to vertex -1.
#[test]
#[ignore = "needs a GPU with 52 GiB, and 20 GiB of host memory"]
fn large_graph_of_the_most_edges() {
    const MOST: usize = (1 << 30) - 1;
    let (gpu, mut random) = (Gpu::open(0).unwrap().with_memory_limit(48 * MOST), Random::new(5));
    let mut draw = || (0..1 << 20).map(|_| random.below(1 << 19) as i64).collect::<Vec<_>>();
    let (sources, targets) = (draw(), draw());
    let search = |edges: usize| {
        let ends = |ids: &[i64], last| {
            let mut ids = ids.repeat(edges.div_ceil(ids.len()));
            ids.truncate(edges - 1);
            ids.push(last);
            Arc::new(Int64Array::from(ids)) as ArrayRef
        };
        let (sources, targets) = (ends(&sources, sources[9]), ends(&targets, -1));
        let start = targets.slice(edges - 1, 1);
        gpu.bfs(&sources, &targets, &start, BfsOptions::default().both_ways()).unwrap()
    };
    let small = search(sources.len() + 1);
    assert!(small.num_rows() > 400_000 && search(MOST) == small);
}

/// The values are those of networkx.
#[tokio::test]
#[ignore = "needs files that are not ours to ship: run sql_tests/graph-suite"]
async fn published_graphs_have_their_reference_values() {
    let folder = std::env::var("GRAPHS").expect("GRAPHS names a folder");
    for (file, start, expected) in [
        ("wiki_vote.csv", "30", ["2316", "5", "6920"]),
        ("power_grid.csv", "0, 'both'", ["4941", "27", "74749"]),
    ] {
        let (session, search) =
            (Session::gpu(), format!("bfs('{folder}/{file}', 'src', 'dst', {start})"));
        session.check(&format!("SELECT * FROM {search}")).await;
        let ran = session
            .run_on_gpu(&format!("SELECT count(*), max(depth), sum(depth) FROM {search}"))
            .await;
        assert_eq!(cells(&ran.batches[0]), [expected], "{file}");
    }
}
