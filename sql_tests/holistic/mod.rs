//! DISTINCT, quantiles, `mode` and `max_by` in seeded random groups and windows, on the GPU and on
//! the CPU, against a direct computation.

mod oracle;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::prelude::SessionContext;
use sortie::SessionStateBuilderExt;

use self::oracle::{Call, Place, Row, check_column, rows_in};
use crate::runs::{limited, merged_within};
use crate::support::emulator::alone;
use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::random::{Random, flat_types, types};
use crate::support::{Ran, Session, agrees_with_stock, assert_same};
use crate::windows::{ends, frame, numbers};

/// A query, and the columns that it must give.
struct Case {
    sql: String,
    expected: Vec<Vec<Option<f64>>>,
}

impl Case {
    /// The `count(*)` keeps DataFusion from making two GROUP BYs of a lone DISTINCT.
    fn of_groups(table: &RecordBatch, calls: &[Call], has_key: bool) -> Case {
        let mut rows = rows_in(table);
        rows.sort_by_key(|row| row.p);
        let groups: Vec<_> = rows.chunk_by(|a, b| !has_key || a.p == b.p).collect();
        let expected = calls.iter().map(|call| groups.iter().map(|rows| call.of(rows)).collect());
        let group_by = if has_key { "GROUP BY p ORDER BY p NULLS FIRST" } else { "" };
        let sql = format!("SELECT {}, count(*) FROM t {group_by}", select_list(calls, ""));
        Case { sql, expected: expected.collect() }
    }

    fn of_window(table: &RecordBatch, calls: &[Call], window: Window) -> Case {
        let Window { is_partitioned, units, descending, ends } = window;
        // Null keys lie last, and further than any offset reaches.
        let key = |row: &Row| row.k.map_or(1 << 20, |k| if descending { -k } else { k });
        let mut rows = rows_in(table);
        rows.sort_by_key(|row| (row.p.filter(|_| is_partitioned), key(row)));
        let mut expected = vec![vec![None; rows.len()]; calls.len()];
        for rows in rows.chunk_by(|a, b| !is_partitioned || a.p == b.p) {
            let runs = rows.chunk_by(|a, b| a.k == b.k).zip(0..);
            let places: Vec<i64> = match units {
                "ROWS" => (0..rows.len() as i64).collect(),
                "RANGE" => rows.iter().map(key).collect(),
                _ => runs.flat_map(|(run, number)| vec![number; run.len()]).collect(),
            };
            for (row, place) in rows.iter().zip(&places) {
                let has_offsets = units != "RANGE" || row.k.is_some();
                let [low, high] = ends.map(|end| Some(place + end? * i64::from(has_offsets)));
                let start = places.partition_point(|it| low.is_some_and(|low| *it < low));
                let end = places.partition_point(|it| high.is_none_or(|high| *it <= high));
                for (column, call) in expected.iter_mut().zip(calls) {
                    column[row.id] = call.of(&rows[start..end]);
                }
            }
        }
        let sql = format!(
            "SELECT {} FROM t WINDOW w AS ({} ORDER BY k {} NULLS LAST{} {}) ORDER BY id",
            select_list(calls, " OVER w"),
            if is_partitioned { "PARTITION BY p" } else { "" },
            if descending { "DESC" } else { "ASC" },
            if units == "ROWS" { ", id" } else { "" },
            frame(units, ends, |offset| offset.to_string()),
        );
        Case { sql, expected }
    }

    fn check(&self, ran: Ran) -> Ran {
        for (column, expected) in self.expected.iter().enumerate() {
            check_column(&ran, column, expected, &self.sql);
        }
        ran
    }

    /// Checks the GPU's and the CPU's answers, and that the GPU ran `operator`.
    async fn check_both(&self, session: &Session, operator: &str) -> Ran {
        self.check(session.cpu().run(&self.sql).await);
        let ran = self.check(session.run_on_gpu(&self.sql).await);
        assert!(ran.text().contains(operator), "{}", ran.text());
        ran
    }
}

fn select_list(calls: &[Call], over: &str) -> String {
    let columns = calls.iter().enumerate().map(|(i, call)| format!("{}{over} AS f{i}", call.sql()));
    columns.collect::<Vec<_>>().join(", ")
}

#[derive(Clone, Copy)]
struct Window {
    is_partitioned: bool,
    units: &'static str,
    descending: bool,
    ends: [Option<i64>; 2],
}

impl Window {
    fn random(random: &mut Random) -> Window {
        Window {
            is_partitioned: random.below(3) > 0,
            units: random.pick(&["ROWS", "RANGE", "GROUPS"]),
            descending: random.below(2) == 0,
            ends: if random.below(8) == 0 { [None, None] } else { ends(random) },
        }
    }

    fn place(&self) -> Place {
        match self.ends {
            [None, None] => Place::Partition,
            [Some(_), Some(_)] => Place::AnyFrame,
            _ => Place::FrameWithAnOpenEnd,
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_with_several_orders() {
    let mut random = Random::new(1);
    for _ in 0..40 {
        let rows = random.pick(&[1, 31, 100, 320, 1500]);
        let (session, table) = numbers(&mut random, rows, &[]);
        // Some partial aggregates then pass their rows on as states.
        let patience = random.pick(&[1, 100_000]);
        session.set("datafusion.execution.skip_partial_aggregation_probe_rows_threshold", patience);
        session.set("datafusion.execution.skip_partial_aggregation_probe_ratio_threshold", 0);
        let mut calls = [0; 5].map(|_| Call::random(&mut random, Place::Group));
        calls[0] = Call::named("count(DISTINCT $)");
        let case = Case::of_groups(&table, &calls, random.below(4) > 0);
        case.check_both(&session, "GpuGroupSortExec").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn windows_over_every_kind_of_frame() {
    let mut random = Random::new(2);
    for _ in 0..50 {
        let rows = random.pick(&[1, 31, 64, 255, 256, 400]);
        let (session, table) = numbers(&mut random, rows, &[]);
        let window = Window::random(&mut random);
        let calls = [0; 4].map(|_| Call::random(&mut random, window.place()));
        Case::of_window(&table, &calls, window).check_both(&session, "GpuWindowExec").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cpu_slides_what_the_gpu_does_not() {
    let mut random = Random::new(3);
    for _ in 0..20 {
        let (session, table) = numbers(&mut random, 200, &[]);
        session.set("datafusion.execution.batch_size", 16);
        let calls = [0; 4].map(|_| Call::random(&mut random, Place::Partition));
        let case = Case::of_window(&table, &calls, Window::random(&mut random));
        case.check(session.cpu().run(&case.sql).await);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_type_is_counted_and_picked() {
    let mut random = Random::new(4);
    let more = [
        "Dictionary(Int32, Utf8)",
        "Dictionary(Int32, Float64)",
        "List(Int32)",
        "Struct(\"a\": Utf8)",
    ];
    for data_type in flat_types().into_iter().chain(types(&more)) {
        let (session, _) = numbers(&mut random, 90, std::slice::from_ref(&data_type));
        for sql in [
            "SELECT p, count(DISTINCT c0), mode(c0), percentile_disc(0.4) WITHIN GROUP (ORDER BY c0 DESC),
             max_by(id, c0), min_by(c0, k) FROM t GROUP BY p ORDER BY p",
            "SELECT id, count(DISTINCT c0) OVER w, percentile_disc(c0, 0.6) OVER w, min_by(c0, k) OVER w
             FROM t WINDOW w AS (ORDER BY id ROWS 9 PRECEDING) ORDER BY id",
        ] {
            let (gpu, cpu) = (session.run_on_gpu(sql).await, session.cpu().run(sql).await);
            assert_same(&gpu.rows(), &cpu.rows(), &format!("{sql} of {data_type}"));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn distinct_values_are_collected_in_their_order() {
    let mut random = Random::new(5);
    for _ in 0..8 {
        let (session, _) = numbers(&mut random, 300, &[DataType::Utf8View]);
        let [first, second] = [0; 2].map(|_| random.direction());
        let sql = format!(
            "SELECT p, array_agg(DISTINCT k ORDER BY k {first}) FILTER (WHERE n > -50),
             string_agg(DISTINCT c0, ', ' ORDER BY c0 {second}), array_sort(array_agg(DISTINCT c0)),
             bool_and(DISTINCT n > -99), sum(DISTINCT n::DECIMAL(9, 2)), avg(DISTINCT k::DECIMAL(9, 2)),
             count(DISTINCT 1), first_value(n ORDER BY id) FROM t GROUP BY p ORDER BY p"
        );
        agrees_with_stock(&session, &sql).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_grouping_set_has_its_own_distinct_values() {
    let (session, _) = numbers(&mut Random::new(10), 200, &[]);
    let sql = "SELECT p, k, count(DISTINCT n), sum(DISTINCT k) FROM t GROUP BY ROLLUP (p, k) ORDER BY 1, 2, 3, 4";
    let plan = agrees_with_stock(&session, sql).await.text();
    assert!(!plan.contains(" AggregateExec"), "{plan}");
}

#[tokio::test(flavor = "multi_thread")]
async fn distinct_floats_keep_their_scan_on_the_device() {
    let (folder, mut random) = (Folder::new(), Random::new(9));
    let (session, table) = numbers(&mut random, 500, &[DataType::Float64]);
    let path = folder.write("f.parquet", &encode(&table, row_groups_of(200)));
    session.0.register_parquet("f", path.to_str().unwrap(), Default::default()).await.unwrap();
    for sql in [
        "SELECT p, count(DISTINCT c0), count(DISTINCT n), mode(c0), max_by(n, k) FROM f GROUP BY p ORDER BY p",
        "SELECT id, count(DISTINCT c0) FILTER (WHERE k > 0) OVER (ORDER BY id) FROM f ORDER BY id",
    ] {
        let ran = session.run_on_gpu(sql).await;
        assert!(ran.text().contains("GpuParquetExec"), "{}", ran.text());
        assert_same(&ran.rows(), &session.cpu().run(sql).await.rows(), sql);
    }
}

#[test]
fn a_group_or_a_partition_may_outgrow_the_device() {
    alone("holistic::a_group_or_a_partition_may_outgrow_the_device", async {
        let mut random = Random::new(6);
        let (session, table) = numbers(&mut random, 12_000, &[]);
        let session = limited(session, 256);
        let named = |texts: &[&str]| texts.iter().map(|text| Call::named(text)).collect::<Vec<_>>();
        let calls =
            named(&["count(DISTINCT $)", "mode($)", "median(DISTINCT $)", "max_by($, id % 7)"]);
        for has_key in [false, true] {
            let case = Case::of_groups(&table, &calls, has_key);
            merged_within(&case.check_both(&session, "GpuGroupSortExec").await, 256);
        }
        let window = Window {
            is_partitioned: false,
            units: "ROWS",
            descending: true,
            ends: [Some(-20), Some(3)],
        };
        let case = Case::of_window(&table, &named(&["count(DISTINCT $)", "median($)"]), window);
        merged_within(&case.check(session.run_on_gpu(&case.sql).await), 256);
    });
}

#[test]
fn what_outgrows_a_summary_finishes_on_the_cpu() {
    alone("holistic::what_outgrows_a_summary_finishes_on_the_cpu", async {
        let session = limited(numbers(&mut Random::new(7), 20_000, &[]).0, 256);
        for sql in [
            "SELECT count(DISTINCT id), count(DISTINCT id * 3), sum(n) FROM t",
            "SELECT id, median(id) OVER () FROM t ORDER BY id",
        ] {
            session.set("gpu.placement", "always");
            let ran = session.check(sql).await;
            let has_reason = ran.text().contains("of its partition at once");
            assert!(ran.metric("cpu_fallbacks") == 1 && has_reason, "{}", ran.text());
        }
    });
}

#[tokio::test]
async fn a_bad_fraction_is_an_error() {
    let (session, _) = numbers(&mut Random::new(8), 10, &[]);
    session.set("gpu.placement", "always");
    for fraction in ["1.5", "-0.1", "NULL", "k", "'half'", "'NaN'::DOUBLE"] {
        let error = session.error(&format!("SELECT percentile_disc(n, {fraction}) FROM t")).await;
        assert!(error.contains("from 0 to 1"), "{error}");
    }
}

#[tokio::test]
async fn the_embedder_keeps_its_names() {
    let mut builder = SessionStateBuilder::new().with_default_features();
    let own = Arc::unwrap_or_clone(sum_udaf()).with_aliases(["mode", "arg_max"]);
    builder.aggregate_functions().get_or_insert_default().push(Arc::new(own));
    let session = Session(SessionContext::new_with_state(builder.with_gpu().build()));
    for (call, result) in [("mode(n)", 10), ("arg_max(n)", 10), ("max_by(n, -n)", 0)] {
        assert_eq!(session.run(&format!("SELECT {call} FROM range(5) r(n)")).await.ids(), [result]);
    }
}
