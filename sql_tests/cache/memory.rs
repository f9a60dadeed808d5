//! The cache keeps within its limit, and gives its memory to whatever needs it.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};

use super::{HOMES, Home, caching, check, counts, register, release_and_expect_nothing_left};
use crate::support::Session;
use crate::support::emulator::{self, isolated};
use crate::support::files::{Folder, until};
use crate::support::ledger::{ledger, scattered, sorts_stably};

/// A table of `parts` parts, each of which takes 1,600 bytes in the cache.
fn numbers(parts: i64) -> RecordBatch {
    let column = Arc::new(Int64Array::from_iter_values(0..200 * parts)) as ArrayRef;
    RecordBatch::try_from_iter([("n", column)]).unwrap()
}

fn scan(table: &str) -> String {
    format!("SELECT n % 2, sum(n) FROM {table} GROUP BY 1 ORDER BY 1")
}

#[test]
fn the_least_recently_used_table_is_evicted() {
    isolated("cache::memory::the_least_recently_used_table_is_evicted", &[], async {
        for home in HOMES {
            let (session, folder) = (caching(), Folder::new());
            session.set("gpu.cache_limit", "12.5K");
            session.set("datafusion.optimizer.repartition_file_scans", false);
            for name in ["a", "b", "c"] {
                register(&session, name, &numbers(4), home, &folder).await;
            }
            for (name, hits) in
                [("a", 0), ("b", 0), ("a", 4), ("c", 0), ("a", 4), ("b", 0), ("a", 4)]
            {
                assert_eq!(
                    counts(&session, &scan(name)).await,
                    (hits, 4 - hits),
                    "{home:?} {name}"
                );
                until(|| emulator::allocated_bytes() <= 8 * 1600).await;
            }
            session.set("gpu.cache_limit", "6.25K");
            assert_eq!(counts(&session, &scan("a")).await, (4, 0));
            until(|| emulator::allocated_bytes() == 4 * 1600).await;
            release_and_expect_nothing_left().await;
            assert_eq!(counts(&session, &scan("a")).await, (0, 4));
            release_and_expect_nothing_left().await;
        }
    });
}

#[test]
fn a_file_that_is_larger_than_the_cache_keeps_a_part_there() {
    isolated(
        "cache::memory::a_file_that_is_larger_than_the_cache_keeps_a_part_there",
        &[],
        async {
            let (session, folder) = (caching(), Folder::new());
            session.set("gpu.cache_limit", "12.5K");
            register(&session, "t", &numbers(40), Home::Parquet, &folder).await;
            assert_eq!(counts(&session, &scan("t")).await, (0, 40));
            until(|| emulator::allocated_bytes() == 8 * 1600).await;
            assert!(counts(&session, &scan("t")).await.0 >= 4);
            until(|| emulator::allocated_bytes() == 8 * 1600).await;
        },
    );
}

/// A session whose table `t` fills 1,000 KiB of the cache.
async fn with_a_full_cache() -> Session {
    let session = caching();
    session.set("gpu.chunk_rows", 2000);
    session.set("datafusion.optimizer.repartition_file_scans", false);
    register(&session, "t", &numbers(640), Home::Memory, &Folder::new()).await;
    check(&session, &scan("t")).await;
    assert_eq!(counts(&session, &scan("t")).await, (64, 0));
    session
}

#[test]
fn the_cache_yields_before_a_sort_spills() {
    isolated("cache::memory::the_cache_yields_before_a_sort_spills", &[], async {
        let sorting = ledger(5000, 1, 60, scattered);
        sorting.set("gpu.memory_limit", "1100K");
        assert_eq!(sorts_stably(&sorting).await.metric("runs"), 0);

        let cached = with_a_full_cache().await;
        assert_eq!(sorts_stably(&sorting).await.metric("runs"), 0);
        let (hits, misses) = counts(&cached, &scan("t")).await;
        assert!(hits > 0 && misses > hits / 2, "{hits} hits, {misses} misses");

        // Runs reserve their memory, which the cache must give up too.
        let spilling = ledger(30_000, 1, 60, scattered);
        spilling.set("gpu.memory_limit", "1100K");
        assert!(sorts_stably(&spilling).await.metric("runs") > 0);
        release_and_expect_nothing_left().await;
    });
}

#[test]
fn the_cache_yields_when_another_program_fills_the_device() {
    isolated("cache::memory::the_cache_yields_when_another_program_fills_the_device", &[], async {
        let cached = with_a_full_cache().await;
        emulator::crowd(0);
        assert_eq!(sorts_stably(&ledger(3000, 1, 60, scattered)).await.metric("runs"), 0);
        assert!(counts(&cached, &scan("t")).await.1 > 0);
    });
}

#[test]
fn a_scan_that_fills_the_memory_limit_stays_on_the_gpu() {
    isolated("cache::memory::a_scan_that_fills_the_memory_limit_stays_on_the_gpu", &[], async {
        let (session, folder) = (caching(), Folder::new());
        session.set("gpu.memory_limit", "256K");
        register(&session, "t", &numbers(200), Home::Parquet, &folder).await;
        check(&session, &scan("t")).await;
        assert!(counts(&session, &scan("t")).await.0 > 0);
        release_and_expect_nothing_left().await;
    });
}

/// An entry that held on to its readers' streams would make each query create new ones.
#[test]
fn entries_outlast_a_pause_and_hold_no_streams() {
    let test = "cache::memory::entries_outlast_a_pause_and_hold_no_streams";
    isolated(test, &[("SORTIE_TEST_HEAP", "always")], async {
        let session = caching();
        register(&session, "t", &numbers(4), Home::Memory, &Folder::new()).await;
        // The heap holds some streams until it has enough of them for a fence.
        for _ in 0..100 {
            check(&session, &scan("t")).await;
        }
        let streams = || {
            emulator::calls("cuStreamCreateWithPriority") - emulator::calls("cuStreamDestroy_v2")
        };
        let before = streams();
        for _ in 0..20 {
            assert_eq!(counts(&session, &scan("t")).await, (4, 0));
        }
        assert!(streams() < before + 20, "streams leak");
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(counts(&session, &scan("t")).await, (4, 0));
        release_and_expect_nothing_left().await;
    });
}
