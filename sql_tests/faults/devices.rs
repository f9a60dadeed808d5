//! No GPU, and one that is full, busy, ruined or lacks something.

use datafusion::execution::runtime_env::RuntimeEnvBuilder;

use super::subjects::{SORT, session};
use crate::support::emulator::{self, INVALID_VALUE, LAUNCH_FAILED, isolated};
use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::ledger::{ledger_table, scattered};
use crate::support::{Session, agrees_with_stock, messages};

/// The query is right on the CPU, and an error under `require`; both give `reason`.
async fn expect_cpu(options: &[(&str, &str)], reason: &str) {
    let session = session("always");
    options.iter().for_each(|(key, value)| session.set(key, value));
    let ran = session.check(SORT).await;
    assert!(!ran.used_the_gpu() && ran.text().contains(reason), "{}", ran.text());

    session.set("gpu.placement", "require");
    let error = session.error(SORT).await;
    assert!(error.contains(reason) && error.contains("SET gpu.placement = auto"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn input_too_large_for_the_device() {
    expect_cpu(&[("gpu.memory_limit", "4K")], "the memory limit is 4.0 KiB").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_that_is_not_there() {
    expect_cpu(&[("gpu.devices", "0,99")], "there is no GPU 99").await;
}

#[test]
fn no_device() {
    isolated(
        "faults::devices::no_device",
        &[("EMULATED_GPUS", "0")],
        expect_cpu(&[], "no CUDA-capable device"),
    );
}

#[test]
fn an_old_driver() {
    let old = [("EMULATED_CUDA_VERSION", "12020")];
    isolated("faults::devices::an_old_driver", &old, expect_cpu(&[], "supports CUDA 12.2"));
}

#[test]
fn driver_550_is_new_enough() {
    let oldest = [("EMULATED_CUDA_VERSION", "12040")];
    isolated("faults::devices::driver_550_is_new_enough", &oldest, async {
        agrees_with_stock(&session("require"), SORT).await;
    });
}

#[test]
fn the_chosen_device_is_used() {
    isolated("faults::devices::the_chosen_device_is_used", &[("EMULATED_GPUS", "2")], async {
        let session = session("require");
        session.set("gpu.devices", "1");
        agrees_with_stock(&session, SORT).await;
        session.set("gpu.memory_limit", "1K");
        assert!(session.error(SORT).await.contains("on GPU 1"));
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn no_pinned_memory_is_only_slower() {
    let session = session("require");
    session.set("gpu.pinned_limit", "0");
    agrees_with_stock(&session, SORT).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn host_buffers_count_against_the_memory_pool() {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(1000, 1.0);
    let error = session("require").with_runtime(runtime).error(SORT).await;
    assert!(error.contains("DataFusion's memory pool"), "{error}");
}

#[test]
fn after_a_fatal_error_queries_run_on_the_cpu() {
    isolated("faults::devices::after_a_fatal_error_queries_run_on_the_cpu", &[], async {
        emulator::inject("cuStreamSynchronize", 1, LAUNCH_FAILED);
        let error = session("always").error(SORT).await;
        assert!(error.contains("unspecified launch failure"), "{error}");
        expect_cpu(&[], "after an earlier fault").await;
    });
}

#[test]
fn errors_that_cudarc_may_not_know_are_fatal_too() {
    let test = "faults::devices::errors_that_cudarc_may_not_know_are_fatal_too";
    isolated(test, &[("EMULATED_GPUS", "4")], async {
        for (device, status) in [("0", 226), ("1", 709), ("2", 810)] {
            let session = session("always");
            session.set("gpu.devices", device);
            emulator::inject("cuStreamSynchronize", 1, status);
            assert!(session.error(SORT).await.contains(&format!("CUDA error {status}")));
            expect_cpu(&[("gpu.devices", device)], "after an earlier fault").await;
        }
        agrees_with_stock(&session("require"), SORT).await;
    });
}

#[test]
fn a_busy_device_is_passed_over() {
    let machine = [("EMULATED_GPUS", "2"), ("EMULATED_BUSY", "0")];
    isolated("faults::devices::a_busy_device_is_passed_over", &machine, async {
        // The first query is planned before any device is open, and its scan must move too.
        let (files, folder) = (Session::gpu(), Folder::new());
        folder.write("t.parquet", &encode(&ledger_table(500, 20, scattered), row_groups_of(200)));
        files.register_files(&folder.path()).await;
        let ran = agrees_with_stock(&files, "SELECT * FROM t ORDER BY k, id").await;
        assert!(ran.text().contains("GpuParquetExec") && ran.metric("bytes_swapped") == 0);

        let (session, attempts) = (session("require"), emulator::calls("cuDevicePrimaryCtxRetain"));
        agrees_with_stock(&session, SORT).await;
        agrees_with_stock(&session, "SELECT id, array_sort(c3) FROM t ORDER BY id").await;
        assert_eq!(emulator::calls("cuDevicePrimaryCtxRetain"), attempts);
        expect_cpu(&[("gpu.devices", "0")], "the device is busy").await;
    });
}

#[test]
fn a_device_without_memory_pools_is_mentioned_once() {
    let test = "faults::devices::a_device_without_memory_pools_is_mentioned_once";
    isolated(test, &[("EMULATED_POOLS", "0")], async {
        messages::record();
        for _ in 0..2 {
            expect_cpu(&[], "has no memory pools").await;
        }
        assert_eq!((messages::count("no usable GPU"), emulator::calls("cuModuleLoadData")), (1, 0));
    });
}

#[test]
fn a_device_that_fails_to_open_keeps_nothing() {
    isolated("faults::devices::a_device_that_fails_to_open_keeps_nothing", &[], async {
        emulator::inject("cuMemPoolSetAttribute", 1, INVALID_VALUE);
        assert!(session("require").error(SORT).await.contains("GPU 0 did not open"));
        let releases = ["cuMemPoolDestroy", "cuModuleUnload", "cuDevicePrimaryCtxRelease_v2"];
        assert_eq!(releases.map(emulator::calls), [1; 3]);
        agrees_with_stock(&session("require"), SORT).await;
    });
}

#[test]
fn a_refusal_to_pin_is_remembered() {
    isolated(
        "faults::devices::a_refusal_to_pin_is_remembered",
        &[("EMULATED_PINNING", "0")],
        async {
            messages::record();
            agrees_with_stock(&session("require"), SORT).await;
            assert_eq!(
                (emulator::calls("cuMemHostRegister_v2"), messages::count("to pin")),
                (1, 1)
            );
        },
    );
}
