//! Inputs beyond a device's memory, and beyond the host's. The limit on a device is the whole
//! process's, so each test has a process of its own.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatchIterator;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::physical_plan::execute_stream;
use futures::StreamExt;
use sortie::compute::{Gpu, SortKey};

use crate::support::again::run_again;
use crate::support::emulator::{self, OUT_OF_MEMORY, alone, isolated};
use crate::support::files::{Folder, encode, until};
use crate::support::ledger::*;
use crate::support::{Ran, Session, agrees_with_stock, assert_same, rows_of};

const SORT: &str = "SELECT * FROM t ORDER BY k, id";

pub fn limited(session: Session, kib: usize) -> Session {
    session.set("gpu.memory_limit", format!("{kib}K"));
    session
}

pub fn merged_within(ran: &Ran, kib: usize) {
    assert!(ran.metric("runs") > 1, "{}", ran.text());
    assert!(ran.metrics("peak_device_memory").iter().all(|peak| *peak <= kib << 10));
    assert!(ran.metric("predicted_time") > 0);
}

#[test]
fn the_random_comparisons_pass_in_a_twentieth_of_their_input() {
    let tests = [
        "sorts::every_type_is_a_payload",
        "sorts::every_encoded_and_nested_type_is_a_key",
        "sorts::more_keys_than_a_word_has_fields",
        "slt::order_by",
    ];
    let counts = run_again(&tests, 1, Some(20));
    assert!(counts.merged >= 5);
    assert_eq!(counts.retried, 0, "queries that did not fit were run again in 1 MiB");
}

#[test]
fn a_sort_is_stable_whatever_its_keys() {
    alone("runs::a_sort_is_stable_whatever_its_keys", async {
        for (key, partitions) in KEY_SHAPES.into_iter().zip([3, 4, 1, 2, 3]) {
            merged_within(
                &sorts_stably(&limited(ledger(4000, partitions, 60, key), 256)).await,
                256,
            );
            emulator::expect_nothing_allocated().await;
        }
    });
}

#[test]
fn twenty_times_the_smallest_limit_goes_up_and_down_twice() {
    alone("runs::twenty_times_the_smallest_limit_goes_up_and_down_twice", async {
        let ran = sorts_stably(&limited(ledger(2200, 4, 20_000, scattered), 1024)).await;
        merged_within(&ran, 1024);
    });
}

#[test]
fn very_many_runs_are_merged_in_several_passes() {
    alone("runs::very_many_runs_are_merged_in_several_passes", async {
        let ran = sorts_stably(&limited(ledger(3000, 2, 60, scattered), 64)).await;
        merged_within(&ran, 64);
        assert!(ran.metric("bytes_downloaded") > 3 * 3000 * 50);
    });
}

#[test]
fn operators_share_the_limit() {
    alone("runs::operators_share_the_limit", async {
        let session = limited(ledger(8000, 3, 60, scattered), 256);
        for sql in
            SEGMENTED.iter().chain(&["SELECT * FROM t ORDER BY s DESC, id LIMIT 7500 OFFSET 5"])
        {
            merged_within(&agrees_with_stock(&session, sql).await, 256);
        }
    });
}

/// The size of the slices varies from run to run, and some would fill what the merge leaves.
#[test]
fn a_merge_leaves_room_for_the_operators_above() {
    alone("runs::a_merge_leaves_room_for_the_operators_above", async {
        let sql = "SELECT * FROM (SELECT * FROM t ORDER BY s, id LIMIT 5800) WHERE k > 9 ORDER BY k + 1, id";
        for _ in 0..3 {
            // In so little memory the CPU may evaluate a chunk's filter, but neither sort may move.
            let ran = limited(ledger(6000, 3, 60, scattered), 256).check(sql).await;
            assert_eq!(ran.metric("cpu_fallbacks"), 0, "{}", ran.text());
            merged_within(&ran, 256);
        }
    });
}

#[test]
fn the_parquet_scan_feeds_runs() {
    alone("runs::the_parquet_scan_feeds_runs", async {
        let table = ledger_table(24_000, 60, scattered);
        for (group_rows, is_decoded_on_gpu) in [(400, true), (24_000, false)] {
            let (session, folder) = (limited(Session::gpu(), 1024), Folder::new());
            let properties =
                WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
            folder.write("t.parquet", &encode(&table, properties));
            session.register_files(&folder.path()).await;
            let ran = session.check(SORT).await;
            merged_within(&ran, 1024);
            assert_eq!(ran.metrics("bytes_uploaded")[1] > 0, is_decoded_on_gpu, "{}", ran.text());
        }
    });
}

#[test]
fn the_cpu_takes_over_from_runs_with_every_row() {
    isolated("runs::the_cpu_takes_over_from_runs_with_every_row", &[], async {
        const ALLOCATE: &str = "cuMemAllocFromPoolAsync";
        let session = limited(ledger(1500, 1, 60, scattered), 128);
        session.set("gpu.placement", "always");
        let window = "SELECT *, sum(id) OVER (PARTITION BY k ORDER BY id) FROM t ORDER BY k, id";
        for sql in ["SELECT * FROM t ORDER BY k, id LIMIT 1400", window] {
            let (expected, before) =
                (session.stock().run(sql).await.rows(), emulator::calls(ALLOCATE));
            merged_within(&session.run_on_gpu(sql).await, 128);
            let (calls, mut fallbacks) = (emulator::calls(ALLOCATE) - before, 0);
            for nth in (1..calls).step_by(calls / 6) {
                emulator::inject(ALLOCATE, nth, OUT_OF_MEMORY);
                let ran = session.run(sql).await;
                assert_same(&ran.rows(), &expected, &format!("allocation {nth} of {sql}"));
                fallbacks += ran.metric("cpu_fallbacks");
                emulator::expect_nothing_allocated().await;
            }
            assert!(fallbacks > 1, "{fallbacks}");
        }
    });
}

#[test]
fn a_paused_reader_holds_back_the_merge() {
    alone("runs::a_paused_reader_holds_back_the_merge", async {
        let session = limited(ledger(20_000, 2, 60, scattered), 256);
        let plan = session.plan(SORT).await.unwrap();
        let mut batches = execute_stream(Arc::clone(&plan), session.0.task_ctx()).unwrap();
        batches.next().await.unwrap().unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        let paused = Ran { plan, batches: Vec::new() }.metric("bytes_uploaded");
        drop(batches);
        emulator::expect_nothing_allocated().await;
        assert!(paused < session.run_on_gpu(SORT).await.metric("bytes_uploaded") * 9 / 10);
    });
}

#[test]
fn a_stream_is_sorted_beyond_the_limit() {
    alone("runs::a_stream_is_sorted_beyond_the_limit", async {
        let (table, gpu) = (ledger_table(8000, 60, scattered), Gpu::open(0).unwrap());
        let keys = [SortKey::new(1, Default::default())];
        let expected = rows_of(&[gpu.sort(&table, &keys, None).unwrap()], &[0, 1, 2]);
        let gpu = gpu.with_memory_limit(256 << 10);
        assert!(gpu.sort(&table, &keys, None).is_err());
        let input = RecordBatchIterator::new([Ok(table.clone())], table.schema());
        let sorted: Result<Vec<_>, _> = gpu.sort_stream(input, &keys, None).unwrap().collect();
        assert_same(&rows_of(&sorted.unwrap(), &[0, 1, 2]), &expected, "a stream");
    });
}

/// With a memory pool, and temporary files of up to `disk_bytes` in all.
pub fn spilling(session: &Session, pool_bytes: usize, disk_bytes: u64) -> Session {
    let disk = DiskManagerBuilder::default()
        .with_mode(DiskManagerMode::OsTmpDirectory)
        .with_max_temp_directory_size(disk_bytes);
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(FairSpillPool::new(pool_bytes)))
        .with_disk_manager_builder(disk);
    session.with_runtime(runtime)
}

pub async fn expect_nothing_kept(session: &Session) {
    emulator::expect_nothing_allocated().await;
    let runtime = session.0.runtime_env();
    let folder = runtime.disk_manager.temp_dir_paths().pop().expect("it has spilled");
    let kept = || (runtime.memory_pool.reserved(), folder.read_dir().unwrap().count());
    until(|| kept() == (0, 0)).await;
}

#[test]
fn runs_spill_and_leave_no_file() {
    alone("runs::runs_spill_and_leave_no_file", async {
        let roomy = limited(ledger(1500, 3, 2000, scattered), 1024);
        let session = spilling(&roomy, 512 << 10, u64::MAX);
        let sql = "SELECT *, k % 3 = 0 FROM t ORDER BY s, k % 3 = 0, id";
        let ran = session.run_on_gpu(sql).await;
        assert_same(&ran.rows(), &roomy.stock().run(sql).await.rows(), sql);
        assert!(ran.metric("spilled_bytes") > 1 << 20);
        expect_nothing_kept(&session).await;

        let plan = session.plan(SORT).await.unwrap();
        execute_stream(plan, session.0.task_ctx()).unwrap().next().await.unwrap().unwrap();
        expect_nothing_kept(&session).await;

        let session = spilling(&roomy, 512 << 10, 100_000);
        let error = session.error(SORT).await;
        assert!(error.contains("cannot write them to temporary files"), "{error}");
        assert!(
            error.starts_with("Resources exhausted") && error.contains("max_temp_directory_size")
        );
        expect_nothing_kept(&session).await;
    });
}
