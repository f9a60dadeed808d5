//! The cost model's decisions, as they are executed. Each test has a fresh process.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use sortie::Timeline;

use crate::support::emulator::{self, isolated};
use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::profile::{FORMAT_1, profile};
use crate::support::random::Random;
use crate::support::{Ran, Session, assert_same};

const SORT: &str = "SELECT * FROM t ORDER BY c0, id";
const WINDOW: &str = "SELECT id, rank() OVER (PARTITION BY c1 ORDER BY c0) FROM t";
const MEDIAN: &str = "SELECT c1, median(c0) FROM t GROUP BY c1";

/// A machine whose CPU takes a millisecond a row, and whose GPU takes two seconds for any job.
const SLOW_CPU: [(&str, f64); 6] = [
    ("/units/stock_moved_value", 1e-3),
    ("/units/stock_grouped_row", 3e-3),
    ("/units/stock_start", 1e-9),
    ("/units/job", 2.0),
    ("/host/context", 1e-3),
    ("/units/stock_merged_value", 1e-9),
];

fn session(rows: usize) -> Session {
    let session = Session::with(&[("datafusion.execution.batch_size", "500")]);
    let table = Random::new(4).table(&["Int32".parse().unwrap(), "Int8".parse().unwrap()], rows);
    let batches =
        |part: usize| (part * 250..rows).step_by(1000).map(|at| table.slice(at, 250)).collect();
    session.register("t", (0..4).map(batches).collect());
    session
}

async fn run_and_check(session: &Session, sql: &str) -> Ran {
    let ran = session.run(sql).await;
    let (mut found, mut expected) = (ran.rows(), session.stock().run(sql).await.rows());
    if !sql.ends_with("id") {
        found.sort();
        expected.sort();
    }
    assert_same(&found, &expected, sql);
    ran
}

#[test]
fn a_table_that_fits_the_cache_is_costed_without_its_upload() {
    isolated("cost::a_table_that_fits_the_cache_is_costed_without_its_upload", &[], async {
        let (session, folder) = (session(20_000), Folder::new());
        let slow = [("/link/up/bandwidth", 100.0), ("/units/stock_decoded_value", 1e-5)];
        let _file = session.use_profile(profile(&[&SLOW_CPU[..], &slow].concat()));
        for scan in ["GpuMemoryExec", "GpuParquetExec"] {
            for sql in [SORT, "SELECT * FROM t WHERE id % 9 > 0 ORDER BY c0, id"] {
                for (limit, fits) in [("0", false), ("16K", false), ("16M", true)] {
                    session.set("gpu.cache_limit", limit);
                    let ran = run_and_check(&session, sql).await;
                    let is_cached = ran.metric("cache_hits") + ran.metric("cache_misses") > 0;
                    let found = [ran.text().contains(scan), ran.used_the_gpu(), is_cached];
                    assert_eq!(found, [fits; 3], "{limit}\n{}", ran.text());
                }
            }
            let file = format!("{}{scan}.parquet", folder.path());
            session.stock().run(&format!("COPY t TO '{file}'")).await;
            session.register_files(&file).await;
        }
    });
}

#[test]
fn the_profile_decides_where_a_query_runs() {
    isolated("cost::the_profile_decides_where_a_query_runs", &[], async {
        let session = session(20_000);
        for sql in [SORT, WINDOW, MEDIAN] {
            let _file = session.use_profile(profile(&SLOW_CPU));
            let ran = run_and_check(&session, sql).await;
            assert!(ran.used_the_gpu() && ran.metric("predicted_time") >= 2_000_000_000);
            assert!(ran.text().contains("estimate=[20.00 K rows: 2.0"), "{}", ran.text());

            let slow_link = [&SLOW_CPU[..], &[("/link/up/bandwidth", 100.0)]].concat();
            let _file = session.use_profile(profile(&slow_link));
            let ran = run_and_check(&session, sql).await;
            assert!(!ran.text().contains("Gpu"), "{}", ran.text());
            assert!(
                ran.text().contains("the GPU would gain nothing on 20.00 K rows"),
                "{}",
                ran.text()
            );
        }
    });
}

#[test]
fn the_profile_decides_the_chunks_and_the_streams() {
    isolated("cost::the_profile_decides_the_chunks_and_the_streams", &[], async {
        let (session, timeline) = (session(60_000), Arc::new(Timeline::default()));
        session.0.state_ref().write().config_mut().set_extension(Arc::clone(&timeline));
        session.set("gpu.placement", "require");
        let mut seen = Vec::new();
        for changes in [
            &[("/link/up/latency", 1.0), ("/link/down/latency", 1.0)][..],
            &[
                ("/host/copy_bandwidth", 1e6),
                ("/link/up/bandwidth", 1e6),
                ("/link/down/bandwidth", 1e6),
                ("/units/random_read", 1e-5),
            ],
        ] {
            let _file = session.use_profile(profile(changes));
            let before = ["cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"].map(emulator::calls);
            run_and_check(&session, SORT).await;
            let after = ["cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"].map(emulator::calls);
            let streams = timeline.take_svg().unwrap().unwrap().matches(">stream ").count();
            seen.push((after[0] - before[0], after[1] - before[1], streams));
        }
        let [(few_up, few_down, 1), (many_up, many_down, 2)] = seen[..] else { panic!("{seen:?}") };
        assert!(many_up >= few_up + 8 && many_down >= few_down + 8, "{seen:?}");
    });
}

#[test]
fn an_input_of_unknown_size_must_prove_itself() {
    isolated("cost::an_input_of_unknown_size_must_prove_itself", &[], async {
        let session = session(40_000);
        let _file = session.use_profile(profile(&SLOW_CPU));
        let queries = [SORT, WINDOW, MEDIAN, &format!("{WINDOW} ORDER BY c1, c0, id")];
        for (condition, is_large) in
            [("id % 400 = 0", false), ("id + 1 < 0", false), ("id % 400 > 0", true)]
        {
            for sql in queries {
                let sql = sql.replace("FROM t", &format!("FROM t WHERE {condition}"));
                let ran = run_and_check(&session, &sql).await;
                let text = ran.text();
                assert!(text.contains("on_gpu_from=["), "{text}");
                assert_eq!(ran.used_the_gpu(), is_large, "{text}");
                assert_eq!(text.contains("rows came"), !is_large, "{text}");
            }
            assert_eq!(emulator::calls("cuInit"), usize::from(is_large));
        }
    });
}

#[test]
fn a_window_that_fails_its_trial_does_not_sort_what_is_sorted() {
    isolated("cost::a_window_that_fails_its_trial_does_not_sort_what_is_sorted", &[], async {
        let session = session(1000);
        let _file = session.use_profile(profile(&SLOW_CPU));
        // A stock sort reserves more than this before it begins.
        session.run("SET datafusion.runtime.memory_limit = '1M'").await;
        let sql = "SELECT value AS id, sum(value) OVER (ORDER BY value ROWS 2 PRECEDING) \
                   FROM range(40000) WHERE value % 400 = 0 ORDER BY id";
        let text = run_and_check(&session, sql).await.text();
        assert!(text.contains("only 100 rows came"), "{text}");
    });
}

#[test]
fn a_chain_is_placed_as_a_whole() {
    isolated("cost::a_chain_is_placed_as_a_whole", &[], async {
        let session = session(4000);
        session.set("gpu.placement", "always");
        session.run_on_gpu(SORT).await;
        session.set("gpu.placement", "auto");
        // The upload takes 1.4 s, and each window a second on the CPU, whatever its cores.
        let _file = session
            .use_profile(profile(&[("/link/up/latency", 0.35), ("/units/stock_start", 1.0)]));
        assert!(!run_and_check(&session, WINDOW).await.text().contains("Gpu"));

        let second = "sum(c0) OVER (PARTITION BY c0) FROM t ORDER BY id";
        let ran = run_and_check(&session, &WINDOW.replace(" FROM t", &format!(", {second}"))).await;
        let uploaded = ran.metrics("bytes_uploaded");
        assert!(
            matches!(uploaded[..], [0..1000, 0..1000, 50_000..100_000]),
            "{uploaded:?}\n{}",
            ran.text()
        );
    });
}

#[test]
fn small_queries_pay_for_no_context_until_together_they_have_lost_as_much() {
    let name = "cost::small_queries_pay_for_no_context_until_together_they_have_lost_as_much";
    isolated(name, &[], async {
        let session = session(4000);
        for sql in [SORT, WINDOW, MEDIAN, "SELECT * FROM range(5000) ORDER BY value % 7"] {
            assert!(!session.run(sql).await.used_the_gpu());
        }
        assert!(emulator::calls("cuInit") == 0);

        let _file =
            session.use_profile(profile(&[("/units/stock_start", 1.0), ("/host/context", 3.5)]));
        for _ in 0..4 {
            assert!(!session.run(SORT).await.used_the_gpu() && emulator::calls("cuInit") == 0);
        }
        for _ in 0..1000 {
            if session.run(SORT).await.used_the_gpu() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("the context was never created");
    });
}

#[tokio::test]
async fn a_window_that_streams_stays_on_the_cpu_under_a_limit() {
    let sql = "SELECT row_number() OVER (ORDER BY c0) FROM t LIMIT 5";
    assert!(session(1000).run(sql).await.text().contains("under a LIMIT, the CPU can stop early"));
}

#[test]
fn a_bad_profile_is_named_with_its_fault() {
    isolated("cost::a_bad_profile_is_named_with_its_fault", &[], async {
        let session = session(1000);
        session.set("gpu.placement", "always");
        let good = profile(&[]).to_string();
        let _file = session.use_profile(format!("\u{feff}{good}\r\n"));
        session.run_on_gpu(SORT).await;
        let mut cramped = profile(&[]);
        cramped["device"]["room"]["registers"] = 1.into();
        let _file = session.use_profile(cramped);
        session.run_on_gpu(SORT).await;
        for (text, fault) in [
            (FORMAT_1.to_string(), "is for another GPU: NVIDIA H100"),
            (good[..good.len() / 2].to_string(), "is damaged: EOF"),
            (String::new(), "is damaged: EOF"),
            ("[1, 2]".to_string(), "is damaged"),
            (r#"{"version": 1, "gpu": "Emulated GPU"}"#.to_string(), "missing field `link`"),
            (r#"{"version": 99}"#.to_string(), "is of format 99"),
            (profile(&[("/link/up/bandwidth", 0.0)]).to_string(), "its bandwidth is out of range"),
            (profile(&[("/units/job", -1.0)]).to_string(), "its job is out of range"),
        ] {
            let file = session.use_profile(text);
            let error = session.error(SORT).await;
            let parts = [fault, file.path().to_str().unwrap(), "sortie calibrate"];
            assert!(parts.iter().all(|part| error.contains(part)), "{error}");
        }
        for (path, fault) in [("/no/such/file", "cannot be read"), ("/dev/zero", "is not a file")] {
            session.set("gpu.profile", path);
            assert!(session.error(SORT).await.contains(fault));
        }
    });
}

async fn sixteen_at_once(session: &Session) -> Vec<Ran> {
    let clients = [SORT, WINDOW, MEDIAN, SORT].repeat(4).into_iter().map(|sql| {
        let session = session.clone();
        tokio::spawn(async move { run_and_check(&session, sql).await })
    });
    let runs: Vec<_> = join_all(clients).await.into_iter().map(Result::unwrap).collect();
    assert!(runs.iter().all(Ran::used_the_gpu));
    runs
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_queries_give_right_answers() {
    let session = session(3000);
    session.set("gpu.placement", "require");
    sixteen_at_once(&session).await;
}

#[test]
fn concurrent_queries_take_turns_at_the_memory() {
    isolated("cost::concurrent_queries_take_turns_at_the_memory", &[], async {
        let session = session(20_000);
        let _file = session.use_profile(profile(&[("/units/stock_start", 10.0)]));
        session.set("gpu.placement", "require");
        session.set("gpu.memory_limit", "4M");
        let runs = sixteen_at_once(&session).await;
        assert!(runs.iter().map(|ran| ran.metric("peak_device_memory")).sum::<usize>() > 12 << 20);
    });
}

#[test]
fn a_paused_reader_holds_up_the_queue_only_for_a_while() {
    isolated("cost::a_paused_reader_holds_up_the_queue_only_for_a_while", &[], async {
        let session = session(20_000);
        session.set("gpu.placement", "always");
        session.set("gpu.memory_limit", "1M");
        let mut paused = session.0.sql(SORT).await.unwrap().execute_stream().await.unwrap();
        futures::StreamExt::next(&mut paused).await.unwrap().unwrap();
        run_and_check(&session, SORT).await;
    });
}

#[test]
fn a_scan_is_weighed_once_it_is_pruned_and_takes_a_top_k_with_it() {
    isolated("cost::a_scan_is_weighed_once_it_is_pruned_and_takes_a_top_k_with_it", &[], async {
        let (session, folder) = (session(40_000), tempfile::TempDir::new().unwrap());
        let file = folder.path().join("t.parquet").display().to_string();
        let copy = format!(
            "COPY (SELECT * FROM t ORDER BY id) TO '{file}' OPTIONS (max_row_group_size 1000)"
        );
        session.stock().run(&copy).await;
        let slow_decoding = [("/units/stock_decoded_value", 1e-4), ("/host/context", 1.0)];
        let _file =
            session.use_profile(profile(&[&slow_decoding[..], &[("/units/job", 0.1)]].concat()));
        for (condition, is_large) in
            [("WHERE id < 100", false), ("WHERE id >= 100", true), ("", true)]
        {
            let sql = format!("SELECT * FROM '{file}' {condition} ORDER BY c0, id LIMIT 5");
            let ran = session.check(&sql).await;
            let text = ran.text();
            assert_eq!(ran.metric("gpu_columns"), if is_large { 3 } else { 0 }, "{text}");
            assert_eq!(text.contains("moved_to_cpu"), !is_large, "{text}");
            assert_eq!(emulator::calls("cuInit"), usize::from(is_large));
        }
    });
}

#[test]
fn many_small_files_are_decoded_on_the_gpu() {
    isolated("cost::many_small_files_are_decoded_on_the_gpu", &[], async {
        let (session, folder) = (Session::with(&[]), Folder::new());
        let table = Random::new(4).table(&["Int32".parse().unwrap()], 8000);
        for file in 0..40 {
            let bytes = encode(&table.slice(file * 200, 200), row_groups_of(200));
            folder.write(&format!("{file}.parquet"), &bytes);
        }
        session.register_files(&folder.path()).await;
        let slow_decoding = [("/units/stock_decoded_value", 1e-4)];
        let _file = session.use_profile(profile(&[&SLOW_CPU[..], &slow_decoding].concat()));
        let ran = run_and_check(&session, SORT).await;
        assert!(ran.used_the_gpu() && ran.decoded_columns() == (2, 0), "{}", ran.text());
    });
}

#[test]
fn other_queries_on_the_gpu_do_not_drive_one_to_the_cpu() {
    isolated("cost::other_queries_on_the_gpu_do_not_drive_one_to_the_cpu", &[], async {
        let session = session(20_000);
        session.set("gpu.placement", "always");
        session.set("gpu.chunk_rows", 500);
        let mut paused = Vec::new();
        for _ in 0..2 {
            let mut batches = session.0.sql(SORT).await.unwrap().execute_stream().await.unwrap();
            futures::StreamExt::next(&mut batches).await.unwrap().unwrap();
            paused.push(batches);
        }
        session.set("gpu.placement", "auto");
        // The upload takes 1.4 s alone and twice that beside the others, and the CPU takes 2 s.
        let changes = [("/link/up/latency", 0.35), ("/units/stock_start", 2.0)];
        let _file = session.use_profile(profile(&changes));
        assert!(run_and_check(&session, SORT).await.used_the_gpu());
    });
}
