//! Joins of every type.

mod runtime_filters;
mod semi_joins;
mod spilling;
mod swapping;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int64Type};

use crate::aggregates::agrees_with_the_cpu;
use crate::support::emulator::isolated;
use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::ledger::{ledger_table, scattered};
use crate::support::profile::profile;
use crate::support::random::{Random, flat_types, types};
use crate::support::{Ran, Session, assert_same};

/// A row of either table: its `id`, its key `k` and a value `v`.
type Row = [Option<i64>; 3];

/// Keys are unique, repeated or skewed, and some are null.
fn random_rows(random: &mut Random) -> Vec<Row> {
    let (rows, keys) = (random.pick(&[0, 1, 40, 40, 300]), random.pick(&[1, 8, 60, 0]));
    let (null_odds, is_skewed) = (random.pick(&[usize::MAX, 10]), random.pick(&[false, true]));
    let row = |id: usize| {
        let key = if keys == 0 {
            id
        } else {
            random.below(keys) * random.below(2).max(usize::from(!is_skewed))
        };
        let [key, value] =
            [key, random.below(10)].map(|it| (random.below(null_odds) > 0).then_some(it as i64));
        [Some(id as i64), key, value]
    };
    (0..rows).map(row).collect()
}

fn batch_of(rows: &[Row]) -> RecordBatch {
    let column =
        |i: usize| Arc::new(Int64Array::from_iter(rows.iter().map(|row| row[i]))) as ArrayRef;
    let columns = [("id", column(0), true), ("k", column(1), true), ("v", column(2), true)];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn register(session: &Session, name: &str, rows: &[Row], random: &mut Random) {
    session.register(name, random.partitions(&batch_of(rows)));
}

fn integers(ran: &Ran) -> Vec<[Option<i64>; 2]> {
    let rows = ran.batches.iter().flat_map(|batch| {
        let [a, b] = [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>().iter());
        a.zip(b).map(|(a, b)| [a, b])
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort();
    rows
}

fn joined_on_the_gpu(ran: &Ran) -> bool {
    ran.used_the_gpu() && has_only_gpu_joins(ran)
}

fn has_only_gpu_joins(ran: &Ran) -> bool {
    let text = ran.text();
    text.contains("JoinExec") && !text.contains(" HashJoinExec") && !text.contains(" NestedLoop")
}

/// A condition as SQL, and as a function of two rows.
type Condition = (&'static str, fn(&Row, &Row) -> bool);

const CONDITIONS: [Condition; 6] = [
    ("a.k = b.k", |a, b| a[1].is_some() && a[1] == b[1]),
    ("(a.k IS NOT DISTINCT FROM b.k)", |a, b| a[1] == b[1]),
    ("a.k = b.k AND a.v = b.v", |a, b| a[1].is_some() && a[2].is_some() && a[1..] == b[1..]),
    ("a.k + 1 = b.k * 2", |a, b| a[1].zip(b[1]).is_some_and(|(a, b)| a + 1 == b * 2)),
    ("a.k = b.k AND a.v < b.v", |a, b| {
        a[1].is_some() && a[1] == b[1] && a[2].is_some() && a[2] < b[2]
    }),
    ("a.v > b.v + 7", |a, b| a[2].zip(b[2]).is_some_and(|(a, b)| a > b + 7)),
];

/// A query of two columns, and its rows by nested loops.
fn random_join(
    random: &mut Random,
    conditions: &[Condition],
    a: &[Row],
    b: &[Row],
) -> (String, Vec<[Option<i64>; 2]>) {
    let (on, holds) = random.pick(conditions);
    let pairs =
        a.iter().flat_map(|x| b.iter().filter(move |y| holds(x, y)).map(move |y| [x[0], y[0]]));
    let has_match = |x: &Row| b.iter().any(|y| holds(x, y));
    let lone_left = a.iter().filter(|x| !has_match(x)).map(|x| [x[0], None]);
    let lone_right = b.iter().filter(|y| !a.iter().any(|x| holds(x, y))).map(|y| [None, y[0]]);
    let join = |kind| format!("SELECT a.id, b.id FROM a {kind} JOIN b ON {on}");
    let those =
        |test: &dyn Fn(&Row) -> bool| a.iter().filter(|x| test(x)).map(|x| [x[0], x[2]]).collect();
    let with = |condition: String| format!("SELECT id, v FROM a WHERE {condition}");
    let exists = format!("EXISTS (SELECT 1 FROM b WHERE {on})");
    let (sql, mut rows): (_, Vec<_>) = match random.below(8) {
        0 => (join("INNER"), pairs.collect()),
        1 => (join("LEFT"), pairs.chain(lone_left).collect()),
        2 => (join("RIGHT"), pairs.chain(lone_right).collect()),
        3 => (join("FULL"), pairs.chain(lone_left).chain(lone_right).collect()),
        4 => (with(exists), those(&has_match)),
        5 => (with(format!("NOT {exists}")), those(&|x| !has_match(x))),
        6 => (
            with(format!("id % 3 = 0 OR {exists}")),
            those(&|x| x[0].unwrap() % 3 == 0 || has_match(x)),
        ),
        _ => {
            let differs = |x: &Row| b.iter().all(|y| x[1].zip(y[1]).is_some_and(|(x, y)| x != y));
            (with("k NOT IN (SELECT k FROM b)".to_string()), those(&differs))
        }
    };
    rows.sort();
    (sql, rows)
}

/// Runs random joins with these options, and returns how many the GPU did alone.
async fn agree_with_nested_loops(seed: u64, cases: usize, options: &[(&str, &str)]) -> usize {
    let (mut random, mut on_gpu) = (Random::new(seed), 0);
    for _ in 0..cases {
        let (session, [a, b]) =
            (Session::with(options), [(); 2].map(|()| random_rows(&mut random)));
        register(&session, "a", &a, &mut random);
        register(&session, "b", &b, &mut random);
        let (sql, expected) = random_join(&mut random, &CONDITIONS, &a, &b);
        let ran = session.run(&sql).await;
        assert_same(&integers(&ran), &expected, &format!("{sql}\n{}", ran.text()));
        on_gpu += usize::from(a.is_empty() || b.is_empty() || joined_on_the_gpu(&ran));
    }
    on_gpu
}

#[tokio::test(flavor = "multi_thread")]
async fn every_type_agrees_with_nested_loops() {
    assert_eq!(agree_with_nested_loops(1, 200, &[("gpu.placement", "require")]).await, 200);
}

#[test]
fn the_cpu_takes_over_at_any_row_if_memory_is_short() {
    isolated("joins::the_cpu_takes_over_at_any_row_if_memory_is_short", &[], async {
        for limit in ["3K", "6K"] {
            let options = [("gpu.placement", "always"), ("gpu.memory_limit", limit)];
            let on_gpu = agree_with_nested_loops(2, 60, &options).await;
            assert!((1..60).contains(&on_gpu), "{on_gpu} in {limit}");
        }
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn every_flat_type_is_a_key_and_is_filled_with_nulls() {
    let mut random = Random::new(3);
    for data_type in flat_types().into_iter().chain(types(&["Dictionary(Int32, Utf8)"])) {
        let session = Session::gpu();
        let table = random.table(std::slice::from_ref(&data_type), 90);
        session.register("a", random.partitions(&table.slice(0, 60)));
        session.register("b", random.partitions(&table.slice(30, 60)));
        for on in ["a.id = b.id", "(a.c0 IS NOT DISTINCT FROM b.c0)"] {
            let sql = format!("SELECT a.id, a.c0, b.id AS j, b.c0 AS c FROM a FULL JOIN b ON {on}");
            let ran = agrees_with_the_cpu(&session, &sql).await;
            let is_hashed = !matches!(data_type, DataType::Null);
            assert!(joined_on_the_gpu(&ran) || !is_hashed, "{sql} of {data_type}:\n{}", ran.text());
        }
    }
}

#[test]
fn a_frequent_key_comes_in_bounded_batches_in_the_order_of_its_rows() {
    isolated(
        "joins::a_frequent_key_comes_in_bounded_batches_in_the_order_of_its_rows",
        &[],
        async {
            let session = Session::with(&[("gpu.placement", "always"), ("gpu.memory_limit", "1M")]);
            session.set("datafusion.execution.target_partitions", 1);
            for (name, rows) in [("a", 300), ("b", 500)] {
                session.register(name, vec![vec![ledger_table(rows, 9, |_| 7)]]);
            }
            let ran =
                session.run_on_gpu("SELECT b.id * 300 + a.id FROM a JOIN b ON a.k = b.k").await;
            assert_same(&ran.ids(), &Vec::from_iter(0..150_000), "the pairs");
            assert_eq!(
                session.run_on_gpu("SELECT count(*) FROM a, b WHERE a.id + b.id >= 0").await.ids(),
                [150_000]
            );
        },
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_in_any_written_order_give_the_same_rows() {
    let mut random = Random::new(4);
    let conditions = [
        "a.k = b.id",
        "b.k = c.k",
        "c.v = d.id",
        "a.v = d.v",
        "a.id = c.id",
        "a.v < c.v",
        "b.v + d.v > 7",
    ];
    for _ in 0..30 {
        let session = Session::gpu();
        for (name, rows) in [("a", 40), ("b", 15), ("c", 25), ("d", 6)] {
            let rows = Vec::from_iter(
                (0..rows)
                    .map(|id| [id, random.below(12), random.below(7)].map(|it| Some(it as i64))),
            );
            register(&session, name, &rows, &mut random);
        }
        let (tables, chosen) = (
            random.pick(&["a, b, c, d", "d, a, c, b", "c, d, b, a"]),
            [(); 4].map(|()| random.pick(&conditions)),
        );
        let sql =
            format!("SELECT a.id, d.k, c.id AS j FROM {tables} WHERE {}", chosen.join(" AND "));
        assert!(joined_on_the_gpu(&agrees_with_the_cpu(&session, &sql).await), "{sql}");
    }
}

async fn with_small_tables(session: Session) -> Session {
    for table in [
        "a AS SELECT value % 3 + 1 AS k, 5 AS x FROM range(100)",
        "b AS SELECT * FROM (VALUES (1, 1, 5), (2, 2, 1), (3, 3, 2)) t(k, j, y)",
        "c AS SELECT * FROM (VALUES (1, 10, [1, 7]), (2, 20, [1, 2]), (3, 30, [9])) t(k, z, list)",
        "nulls AS SELECT NULL::BIGINT AS k FROM range(1000)",
    ] {
        session.run(&format!("CREATE TABLE {table}")).await;
    }
    session
}

#[tokio::test(flavor = "multi_thread")]
async fn the_filters_of_reordered_joins_keep_their_meaning() {
    let session = with_small_tables(Session::gpu()).await;
    session.set("datafusion.sql_parser.dialect", "databricks");
    for (first, second, rows) in [
        ("a.x <> b.y", "c.z / (a.x - b.y) > 0", 66),
        ("a.x <> b.y", "to_hex(c.z / (a.x - b.y)) <> '0'", 66),
        ("a.x >= b.y", "array_any_match(c.list, v -> v > a.x)", 67),
    ] {
        let joins = format!("a JOIN b ON a.k = b.k AND {first} JOIN c ON b.j = c.k AND {second}");
        assert_eq!(session.run(&format!("SELECT count(*) FROM {joins}")).await.ids(), [rows]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn columns_may_be_renamed_between_reordered_joins() {
    let session = with_small_tables(Session::gpu()).await;
    let renamed = "SELECT a.k AS p, x AS q, y AS r FROM a JOIN b ON a.k = b.k";
    let sql =
        format!("SELECT q * r AS n, z FROM ({renamed}) JOIN c ON p = c.k AND r < z ORDER BY 1, 2");
    session.check(&sql).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_aggregate_above_knows_that_the_keys_are_equal() {
    let session = with_small_tables(Session::gpu()).await;
    for sql in [
        "SELECT string_agg(y::TEXT, ',' ORDER BY b.k), string_agg(z::TEXT, ',' ORDER BY c.k) FROM b JOIN c ON b.k = c.k",
        "SELECT nth_value(x, 1 ORDER BY z, x), nth_value(x, 2 ORDER BY x) FROM a JOIN c ON a.k = c.k WHERE z = 10",
    ] {
        let text = session.check(sql).await.text();
        assert!(text.contains("GpuHashJoinExec"), "{text}");
    }
}

#[test]
fn the_cpu_takes_a_build_side_that_does_not_fit() {
    isolated("joins::the_cpu_takes_a_build_side_that_does_not_fit", &[], async {
        let options = [("gpu.placement", "always"), ("gpu.memory_limit", "1K")];
        let session = with_small_tables(Session::with(&options)).await;
        let ran = session.run("SELECT count(*) FROM nulls WHERE k NOT IN (SELECT k FROM b)").await;
        assert!(ran.ids() == [0] && ran.metric("cpu_fallbacks") > 0, "{}", ran.text());

        session.set("datafusion.optimizer.join_reordering", false);
        session.run("SET datafusion.runtime.memory_limit = '20M'").await;
        let endless = "SELECT count(*) FROM range(50000000000) l JOIN b ON l.value = b.k";
        assert!(session.error(endless).await.contains("Resources exhausted"));
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn the_join_that_leaves_fewest_rows_comes_first() {
    let session = Session::gpu();
    let _folder = from_parquet(&session).await;
    let sql = "SELECT count(*) FROM t a JOIN t b ON a.k = b.k JOIN t c ON b.id = c.id WHERE c.id % 1000 = 7";
    let ran = session.check(sql).await;
    assert!(
        joined_on_the_gpu(&ran) && ran.text().find("on=[(k@") < ran.text().find("on=[(id@"),
        "{}",
        ran.text()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_year_of_a_long_calendar_is_a_large_part_of_recent_sales() {
    let (session, folder) = (Session::gpu(), Folder::new());
    for (name, rows) in [
        ("sales", "value % 200 + 5000 AS day, value % 1000 AS item FROM range(4000)"),
        ("calendar", "value AS day, value / 100 AS year FROM range(10000)"),
        ("items", "value AS item, value % 20 AS brand FROM range(1000)"),
    ] {
        let file = format!("'{}/{name}.parquet'", folder.path());
        session.cpu().run(&format!("COPY (SELECT {rows}) TO {file}")).await;
        session
            .run(&format!("CREATE EXTERNAL TABLE {name} STORED AS PARQUET LOCATION {file}"))
            .await;
    }
    // The year keeps half of the sales, though only a hundredth of the calendar. The brand keeps a twentieth.
    let joins = "sales JOIN calendar USING (day) JOIN items USING (item)";
    let ran =
        session.run(&format!("SELECT count(*) FROM {joins} WHERE year = 50 AND brand = 3")).await;
    assert!(ran.ids() == [100] && joined_on_the_gpu(&ran), "{}", ran.text());
    assert!(ran.text().find("on=[(day@") < ran.text().find("on=[(item@"), "{}", ran.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_on_a_table_shrinks_its_join() {
    let session = Session::gpu();
    let _folder = from_parquet(&session).await;
    let sql = "SELECT count(*) FROM t a JOIN t b ON a.id = b.id JOIN t c ON b.id = c.id WHERE c.s LIKE '%7%'";
    let text = session.check(sql).await.text();
    let below_first_join = text.rsplit("GpuHashJoinExec").next().unwrap().lines().nth(1).unwrap();
    assert!(below_first_join.contains("LIKE"), "{text}");
}

#[tokio::test(flavor = "multi_thread")]
async fn reordered_joins_carry_only_the_columns_that_are_still_needed() {
    let session = Session::gpu();
    let _folder = from_parquet(&session).await;
    let joins = "t a JOIN t b ON a.k = b.k JOIN t c ON b.id = c.id WHERE c.id % 1000 = 7";
    let text = session.check(&format!("SELECT a.id + 1 AS n FROM {joins} ORDER BY n")).await.text();
    let carried = text.split(", columns=").skip(1).map(|rest| rest.lines().next().unwrap());
    assert_eq!(Vec::from_iter(carried), ["[id]", "[k]"], "{text}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_column_that_is_scanned_twice_goes_up_once() {
    let session = Session::gpu();
    let _folder = from_parquet(&session).await;
    let ran = session.check("SELECT count(*) FROM t a JOIN t b ON a.s = b.s").await;
    assert!(joined_on_the_gpu(&ran) && ran.metric("bytes_shared") > 0, "{}", ran.text());
}

const WHOLE_QUERY: &str =
    "SELECT max(b.s), count(*) AS n, a.k % 10 AS d FROM t a JOIN t b ON a.k = b.id
    WHERE a.id % 3 > 0 AND b.k NOT IN (SELECT id * 5 FROM t) GROUP BY d ORDER BY n, d";

async fn from_parquet(session: &Session) -> Folder {
    let folder = Folder::new();
    folder.write("t.parquet", &encode(&ledger_table(3000, 30, scattered), row_groups_of(500)));
    session.register_files(&folder.path()).await;
    folder
}

#[tokio::test(flavor = "multi_thread")]
async fn a_region_reaches_from_the_scans_through_the_joins_to_a_sort() {
    let session = Session::gpu();
    let _folder = from_parquet(&session).await;
    let ran = session.check(WHOLE_QUERY).await;
    assert!(joined_on_the_gpu(&ran) && !ran.text().contains("OnCpuExec"), "{}", ran.text());
    assert_eq!(ran.text().matches("GpuParquetExec").count(), 3);
}

#[test]
fn a_tree_with_joins_is_placed_as_a_whole() {
    isolated("joins::a_tree_with_joins_is_placed_as_a_whole", &[], async {
        let session = Session::with(&[]);
        let _folder = from_parquet(&session).await;
        assert!(!session.check(WHOLE_QUERY).await.text().contains("GpuHashJoinExec"));
        let slow_cpu = [("/units/stock_probed_key", 1.0), ("/units/stock_decoded_value", 1e-4)];
        let _file = session.use_profile(profile(&slow_cpu));
        // DataFusion puts a round-robin repartition below this query's projection, and so below its sort.
        let computed = "SELECT a.k, max(b.id) * 2 - count(*) AS n FROM t a JOIN t b ON a.k = b.id
            GROUP BY a.k ORDER BY n, a.k LIMIT 9";
        for sql in [WHOLE_QUERY, computed] {
            let ran = session.check(sql).await;
            let text = ran.text();
            assert!(joined_on_the_gpu(&ran) && !text.contains("OnCpuExec"), "{text}");
            assert!(!text.contains("on_gpu_from"), "an operator was placed by itself: {text}");
        }
    });
}

#[test]
fn each_device_probes_its_own_rows() {
    isolated("joins::each_device_probes_its_own_rows", &[("EMULATED_GPUS", "3")], async {
        let session = Session::with(&[("gpu.placement", "require"), ("gpu.devices", "0,1,2")]);
        session.set("gpu.chunk_rows", 500);
        session.set("datafusion.optimizer.repartition_file_min_size", 1);
        let _folder = from_parquet(&session).await;
        let small = "(SELECT id, s FROM t WHERE id < 600) a";
        for (kind, copies) in [("JOIN", 2), ("RIGHT JOIN", 2), ("FULL JOIN", 0)] {
            let sql = format!(
                "SELECT t.id, a.id AS j, a.s FROM {small} {kind} t ON a.id = t.k ORDER BY 1, 2"
            );
            let ran = session.check(&sql).await;
            assert!(joined_on_the_gpu(&ran), "{}", ran.text());
            assert_eq!(ran.metric("build_copies"), copies, "{}", ran.text());
        }
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn limits_subqueries_and_set_operations_stay_in_the_region() {
    let session = Session::with(&[("gpu.placement", "require"), ("gpu.chunk_rows", "500")]);
    let _folder = from_parquet(&session).await;
    let joined = |rows: &str| {
        format!("SELECT a.id, t.s FROM ({rows}) a JOIN t ON a.id = t.id ORDER BY 1, 2")
    };
    let counted = |rows: &str| format!("SELECT count(*) FROM ({rows}) a JOIN t ON a.id = t.id");
    for sql in [
        joined("SELECT id FROM t ORDER BY k, id LIMIT 70 OFFSET 45"),
        joined("SELECT id FROM t ORDER BY k, id OFFSET 2990"),
        joined("SELECT id FROM t ORDER BY k, id OFFSET 5000"),
        counted("SELECT id FROM t LIMIT 1234 OFFSET 777"),
        counted("SELECT id FROM t WHERE k > 500 LIMIT 333"),
        counted("SELECT t.id FROM t JOIN t u ON t.k = u.id LIMIT 1501"),
        counted("SELECT id FROM t UNION ALL SELECT k FROM t LIMIT 3100"),
        joined("SELECT id FROM t WHERE k > (SELECT avg(k) FROM t)"),
        joined("SELECT k AS id FROM t INTERSECT SELECT id * 2 FROM t"),
        joined("SELECT k AS id FROM t INTERSECT ALL SELECT id / 2 FROM t"),
        joined("SELECT k AS id FROM t EXCEPT SELECT id * 2 FROM t"),
        joined("SELECT k AS id FROM t EXCEPT ALL SELECT id / 2 FROM t"),
    ] {
        let ran = agrees_with_the_cpu(&session, &sql).await;
        let is_whole = joined_on_the_gpu(&ran) && !ran.text().contains("OnCpuExec");
        assert!(is_whole, "{sql}\n{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn integer_keys_match_at_the_ends_of_a_dense_table_and_of_their_type() {
    for (name, bits) in [("TINYINT", 8), ("SMALLINT", 16), ("INT", 32), ("BIGINT", 64)] {
        let highest = i64::MAX >> (64 - bits);
        let around = [
            -highest - 1,
            -highest,
            -highest + 2,
            -2,
            -1,
            0,
            1,
            2,
            highest - 2,
            highest - 1,
            highest,
        ];
        let with_null = |keys: &[i64]| Vec::from_iter(keys.iter().copied().map(Some).chain([None]));
        let (session, probe) = (Session::gpu(), with_null(&around));
        session.set("datafusion.optimizer.join_reordering", false);
        for keys in [&around[..2], &around[4..7], &around[9..], &[-highest - 1, highest]] {
            let build = with_null(keys);
            for (table, keys) in [("a", &build), ("b", &probe)] {
                let rows = Vec::from_iter(keys.iter().map(|key| [Some(0), *key, None]));
                session.0.deregister_table(table).unwrap();
                register(&session, table, &rows, &mut Random::new(1));
            }
            let on = format!("(CAST(a.k AS {name}) IS NOT DISTINCT FROM CAST(b.k AS {name}))");
            let ran = session.run(&format!("SELECT a.k, b.k FROM a JOIN b ON {on}")).await;
            let mut expected = Vec::from_iter(build.iter().map(|key| [*key; 2]));
            expected.sort();
            assert_eq!(integers(&ran), expected, "{name}");
            assert!(joined_on_the_gpu(&ran), "{}", ran.text());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_below_another_gathers_nothing_for_the_rows_that_are_dropped() {
    let session = Session::gpu();
    session.set("datafusion.optimizer.join_reordering", false);
    for table in [
        "few AS SELECT value * 1000 + 7 AS id FROM range(3)",
        "texts AS SELECT value AS k, repeat(value::TEXT, 4000) AS s FROM range(10)",
        "facts AS SELECT value AS id, value % 10 AS k FROM range(5000)",
    ] {
        session.run(&format!("CREATE TABLE {table}")).await;
    }
    let joins = "few JOIN (texts JOIN facts ON texts.k = facts.k) ON few.id = facts.id";
    let ran = session.run(&format!("SELECT count(*) FROM (SELECT s FROM {joins} ORDER BY s LIMIT 9) WHERE s = repeat('7', 4000)")).await;
    assert!(ran.ids() == [3] && joined_on_the_gpu(&ran), "{}", ran.text());
    // The lower join's strings would take 20 MB.
    let peak = ran.metrics("peak_device_memory").into_iter().max().unwrap();
    assert!(peak < 2 << 20, "{}", ran.text());
}
