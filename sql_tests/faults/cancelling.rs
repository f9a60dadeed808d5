//! A query's stream is dropped, at every stage.

use std::ffi::{c_char, c_int};
use std::time::Duration;

use datafusion::physical_plan::{collect, execute_stream};
use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use parking_lot::Mutex;

use super::subjects::{IN_RUNS, ON_DEVICES, OPERATORS, SCANS, Trial, expect_nothing_pinned};
use crate::support::Session;
use crate::support::emulator::{self, SUCCESS, isolated};

static QUERY: Mutex<Option<AbortHandle>> = Mutex::new(None);

extern "C" fn cancel(_: *const c_char) -> c_int {
    QUERY.lock().take().inspect(|query| query.abort());
    SUCCESS
}

/// Cancels the query during its `nth` call of this function. Returns whether it made so many.
async fn cancel_at(trial: &Trial, sql: &str, call: &str, nth: usize) -> bool {
    println!("{call} {nth} of {sql}");
    let plan = trial.session.plan(sql).await.unwrap();
    let (query, handle) = abortable(collect(plan, trial.session.0.task_ctx()));
    *QUERY.lock() = Some(handle);
    emulator::intercept(call, nth, cancel);
    if let Ok(finished) = query.await {
        finished.unwrap();
    }
    trial.expect_nothing_left().await;
    !emulator::fault_is_pending()
}

#[test]
fn during_uploads_kernels_and_downloads() {
    let test = "faults::cancelling::during_uploads_kernels_and_downloads";
    isolated(test, &[("EMULATED_GPUS", "2")], async {
        for subject in OPERATORS.iter().chain(&SCANS).chain(&IN_RUNS).chain(&ON_DEVICES) {
            let trial = Trial::of(subject).await;
            for call in ["cuMemcpyHtoDAsync_v2", "cuLaunchKernel", "cuMemcpyDtoHAsync_v2"] {
                let mut nth = 1;
                while cancel_at(&trial, subject.sql, call, nth).await {
                    nth = 3 * nth + 1;
                }
                assert!(nth > 1, "{} makes no {call}", subject.sql);
            }
            trial.expect_it_to_work().await;
        }
        expect_nothing_pinned().await;
    });
}

#[test]
fn large_queries_free_everything() {
    isolated("faults::cancelling::large_queries_free_everything", &[], async {
        let session = Session::gpu();
        let start = async |sql| {
            execute_stream(session.plan(sql).await.unwrap(), session.0.task_ctx()).unwrap()
        };
        let until_allocated = async |bytes| {
            while emulator::allocated_bytes() < bytes {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        // While an endless input goes up, and while kernels run.
        let padded =
            "SELECT n, repeat('x', 2000) || n FROM range(4000) r(n) ORDER BY n * 7919 % 4001";
        for (sql, bytes) in [
            ("SELECT n FROM range(1000000000000) r(n) ORDER BY n % 7", 20 << 20),
            (padded, 12 << 20),
        ] {
            let mut batches = start(sql).await;
            tokio::select! {
                biased;
                () = until_allocated(bytes) => drop(batches),
                _ = batches.next() => {}
            }
        }
        emulator::expect_nothing_allocated().await;

        // The download runs only a few chunks ahead of the reader, so the rest stay on the device.
        session.set("gpu.chunk_rows", 100);
        session.set("datafusion.execution.batch_size", 100);
        let mut batches = start(padded).await;
        let first = batches.next().await.unwrap().unwrap();
        assert!(emulator::allocated_bytes() > 0);
        drop(batches);
        emulator::expect_nothing_allocated().await;
        assert_eq!(session.0.runtime_env().memory_pool.reserved(), 0);

        let again =
            session.run_on_gpu("SELECT n FROM range(4000) r(n) ORDER BY n * 7919 % 4001").await;
        assert_eq!(first.column(0), &again.batches[0].column(0).slice(0, 100));
    });
}
