//! Cached columns give the rows that the CPU reads from the table itself.

use datafusion::arrow::datatypes::DataType;
use datafusion::physical_plan::collect;
use futures::future::join_all;

use super::{
    HOMES, Home, PART_ROWS, caching, check, counts, register, release_and_expect_nothing_left,
};
use crate::support::emulator::{self, OUT_OF_MEMORY, isolated};
use crate::support::files::Folder;
use crate::support::ledger::{ledger_table, scattered};
use crate::support::random::{Random, encoded_and_nested_types, flat_types, types};
use crate::support::{Ran, assert_same};

const ALL: &str = "SELECT * FROM t ORDER BY k, id";

#[test]
fn a_second_scan_uploads_only_the_columns_that_are_new() {
    isolated("cache::answers::a_second_scan_uploads_only_the_columns_that_are_new", &[], async {
        for home in HOMES {
            let (session, folder) = (caching(), Folder::new());
            session.set("datafusion.optimizer.repartition_file_scans", false);
            register(&session, "t", &ledger_table(6 * PART_ROWS, 60, scattered), home, &folder)
                .await;
            assert_eq!(counts(&session, "SELECT id FROM t ORDER BY -id").await, (0, 6));
            let first = check(&session, ALL).await;
            assert_eq!([first.metric("cache_hits"), first.metric("cache_misses")], [6, 12]);
            let second = check(&session, ALL).await;
            assert_eq!([second.metric("cache_hits"), second.metric("cache_misses")], [18, 0]);
            let uploaded = |ran: &Ran| *ran.metrics("bytes_uploaded").last().unwrap();
            assert!(uploaded(&second) < uploaded(&first) / 10, "{}", second.text());
            assert!(second.metric("bytes_from_cache") > 6 * PART_ROWS * 32);

            session.set("gpu.cache_limit", 0);
            assert!(check(&session, ALL).await.metrics("cache_hits").is_empty());
            release_and_expect_nothing_left().await;
        }
    });
}

#[test]
fn every_type_comes_back() {
    isolated("cache::answers::every_type_comes_back", &[], async {
        let in_files = types(&[
            "Boolean",
            "Int8",
            "UInt64",
            "Float32",
            "Decimal128(38, 10)",
            "Timestamp(ms)",
            "Utf8",
            "BinaryView",
            "FixedSizeBinary(3)",
            "Dictionary(Int32, Utf8)",
            "List(Int32)",
        ]);
        let in_memory = [flat_types(), encoded_and_nested_types()].concat();
        let mut random = Random::new(1);
        for (home, types) in [(Home::Memory, in_memory), (Home::Parquet, in_files)] {
            for chunk_rows in [PART_ROWS, 0] {
                let (session, folder) = (caching(), Folder::new());
                session.set("gpu.chunk_rows", chunk_rows);
                register(&session, "t", &random.table(&types, 533), home, &folder).await;
                let sql = "SELECT * FROM t ORDER BY id DESC";
                let (hits, misses) = counts(&session, sql).await;
                assert!(hits == 0 && misses >= types.len(), "{home:?}");
                assert_eq!(counts(&session, sql).await, (misses, 0));
            }
        }
        release_and_expect_nothing_left().await;
    });
}

/// The queries find some of their parts and columns cached by those before them, and lack others.
#[test]
fn random_filters_joins_and_limits_agree_with_the_cpu() {
    isolated("cache::answers::random_filters_joins_and_limits_agree_with_the_cpu", &[], async {
        let mut random = Random::new(2);
        for home in HOMES {
            let (session, folder) = (caching(), Folder::new());
            let table = random.table(&[DataType::Int16, DataType::Utf8, DataType::Boolean], 1500);
            register(&session, "t", &table, home, &folder).await;
            let (mut hits, mut mixed) = (0, 0);
            for round in 0..28 {
                let (low, n) = (random.below(1300), 1 + random.below(300));
                let picked = random.pick(&["id", "id, c0", "id, c1", "id, c2, c1, c0"]);
                let test = random.pick(&["true", "c2 OR id % 2 = 0", "c1 > 'a' OR id % 3 = 0"]);
                let rows =
                    format!("FROM t WHERE id BETWEEN {low} AND {low} + 2 * {n} + 9 AND ({test})");
                let sql = match round % 4 {
                    0 => format!("SELECT {picked} {rows} ORDER BY -id"),
                    1 => format!("SELECT {picked} {rows} ORDER BY c0, id LIMIT {n}"),
                    2 => format!("SELECT c2, count(c1), sum(id) {rows} GROUP BY c2 ORDER BY c2"),
                    _ => format!(
                        "SELECT {picked} FROM t JOIN (SELECT id + 1 AS id {rows}) u USING (id) ORDER BY id"
                    ),
                };
                session.set("gpu.chunk_rows", random.pick(&[PART_ROWS, 3 * PART_ROWS, 0]));
                session.set("datafusion.execution.parquet.pushdown_filters", round % 3 == 0);
                let found = counts(&session, &sql).await;
                (hits, mixed) = (hits + found.0, mixed + usize::from(found.0 > 0 && found.1 > 0));
                if round % 10 == 9 {
                    release_and_expect_nothing_left().await;
                }
            }
            assert!(hits > 50 && mixed > 2, "{home:?}: {hits} hits, {mixed} mixed queries");
        }
    });
}

#[test]
fn a_limit_and_a_runtime_filter_cut_cached_rows() {
    isolated("cache::answers::a_limit_and_a_runtime_filter_cut_cached_rows", &[], async {
        for home in HOMES {
            let (session, folder) = (caching(), Folder::new());
            session.set("datafusion.execution.target_partitions", 1);
            register(&session, "t", &ledger_table(8000, 20, scattered), home, &folder).await;
            assert_eq!(
                counts(&session, "SELECT max(id % 7), max(k % 7), max(s) FROM t").await,
                (0, 120)
            );
            // The first limit ends with a part, and the second within one, which the CPU reads of a file.
            for rows in [400, 450] {
                let sql = format!("SELECT * FROM (SELECT * FROM t LIMIT {rows}) ORDER BY id");
                // A limit may take the rows of either partition in memory.
                let ran = session.run_on_gpu(&sql).await;
                let ids = Vec::from_iter(ran.ids().iter().map(i64::to_string));
                let same = format!("SELECT * FROM t WHERE id IN ({}) ORDER BY id", ids.join(", "));
                assert_same(&ran.rows(), &session.cpu().run(&same).await.rows(), &sql);
                assert!(ids.len() == rows && ran.metric("cache_hits") >= 6, "{}", ran.text());
            }
            let join = "SELECT id, s FROM t JOIN (VALUES (3), (1000)) v(k) USING (k) ORDER BY id";
            let ran = check(&session, join).await;
            assert!(ran.metric("cache_hits") >= 120, "{}", ran.text());
            assert_eq!(ran.metric("rows_tested_by_join") > 0, home == Home::Parquet);
        }
    });
}

#[test]
fn each_device_keeps_its_own_rows() {
    for peer_access in ["0", "1"] {
        let machine = [("EMULATED_GPUS", "3"), ("EMULATED_PEER_ACCESS", peer_access)];
        isolated("cache::answers::each_device_keeps_its_own_rows", &machine, async {
            for home in HOMES {
                let (session, folder) = (caching(), Folder::new());
                register(&session, "t", &ledger_table(1800, 40, scattered), home, &folder).await;
                for (devices, count) in [("0,1,2", 3), ("2", 1), ("1,0", 2)] {
                    session.set("gpu.devices", devices);
                    assert!(counts(&session, ALL).await.1 > 0, "{home:?} on {devices}");
                    let again = check(&session, ALL).await;
                    assert_eq!([again.metric("cache_misses"), again.metric("devices")], [0, count]);
                }
                release_and_expect_nothing_left().await;
            }
        });
    }
}

#[test]
fn concurrent_queries_outlast_evictions() {
    isolated("cache::answers::concurrent_queries_outlast_evictions", &[], async {
        for home in HOMES {
            let (session, folder) = (caching(), Folder::new());
            register(&session, "t", &ledger_table(1200, 40, scattered), home, &folder).await;
            let client = |number: usize| {
                let session = session.clone();
                tokio::spawn(async move {
                    let mut hits = 0;
                    for round in 0..4 {
                        hits += counts(&session, ALL).await.0;
                        if number == round {
                            sortie::release_memory().unwrap();
                        }
                    }
                    hits
                })
            };
            let hits = join_all((1..4).map(client)).await.into_iter().map(Result::unwrap);
            assert!(hits.sum::<usize>() > 0);
            release_and_expect_nothing_left().await;
        }
    });
}

/// A failed call may leave a query without an answer, but never the cache with a wrong column.
#[test]
fn a_failed_driver_call_spoils_no_entry() {
    isolated("cache::answers::a_failed_driver_call_spoils_no_entry", &[], async {
        for home in HOMES {
            let (session, folder) = (caching(), Folder::new());
            session.set("gpu.placement", "always");
            register(&session, "t", &ledger_table(2 * PART_ROWS, 40, scattered), home, &folder)
                .await;
            let expected = session.stock().run(ALL).await.rows();
            let calls = [
                ("cuMemAllocFromPoolAsync", 3),
                ("cuMemcpyPeerAsync", 2),
                ("cuStreamSynchronize", 3),
            ];
            for (call, stride) in calls {
                for nth in (1..).step_by(stride) {
                    session.run("SELECT id FROM t ORDER BY -id").await;
                    let plan = session.plan(ALL).await.unwrap();
                    emulator::inject(call, nth, OUT_OF_MEMORY);
                    match collect(plan.clone(), session.0.task_ctx()).await {
                        Ok(batches) => assert_same(&Ran { plan, batches }.rows(), &expected, call),
                        Err(error) => assert!(error.to_string().contains("memory"), "{error}"),
                    }
                    let has_ended = emulator::fault_is_pending();
                    emulator::inject("", 0, 0);
                    assert_same(&session.run(ALL).await.rows(), &expected, call);
                    release_and_expect_nothing_left().await;
                    if has_ended {
                        assert!(nth > 4, "{home:?} made under {nth} calls of {call}");
                        break;
                    }
                }
            }
        }
    });
}
