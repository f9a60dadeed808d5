//! Other programs use the device too.

use std::ffi::{c_char, c_int};

use crate::support::Session;
use crate::support::emulator::{self, SUCCESS, isolated};
use crate::support::files::until;
use crate::support::ledger::{ledger, scattered, sorts_stably};

fn large_ledger() -> Session {
    let session = ledger(20_000, 2, 60, scattered);
    session.set("gpu.chunk_rows", 500);
    session
}

#[test]
fn a_query_spills_while_another_program_holds_the_memory() {
    let test = "faults::sharing::a_query_spills_while_another_program_holds_the_memory";
    isolated(test, &[], async {
        let session = large_ledger();
        emulator::crowd(1 << 20);
        assert!(sorts_stably(&session).await.metric("runs") > 1);
        emulator::crowd(8 << 30);
        assert_eq!(sorts_stably(&session).await.metric("runs"), 0);
    });
}

#[test]
fn a_query_that_is_crowded_in_midway_spills() {
    extern "C" fn crowd(_: *const c_char) -> c_int {
        emulator::crowd(300 << 10);
        SUCCESS
    }
    isolated("faults::sharing::a_query_that_is_crowded_in_midway_spills", &[], async {
        emulator::intercept("cuMemcpyHtoDAsync_v2", 10, crowd);
        assert!(sorts_stably(&large_ledger()).await.metric("runs") > 1);
    });
}

#[test]
fn a_full_device_is_not_blamed_on_the_limit() {
    isolated("faults::sharing::a_full_device_is_not_blamed_on_the_limit", &[], async {
        emulator::crowd(1 << 10);
        let error = large_ledger().error("SELECT * FROM t ORDER BY k").await;
        assert!(error.contains("but the device has only"), "{error}");
        assert!(!error.contains("Raise gpu.memory_limit"), "{error}");
    });
}

#[test]
fn an_idle_process_keeps_little() {
    isolated("faults::sharing::an_idle_process_keeps_little", &[("EMULATED_MIB_0", "32")], async {
        let peak = sorts_stably(&large_ledger()).await.metric("peak_device_memory");
        assert!(peak > 2 << 20, "{peak}");
        until(|| emulator::pooled_bytes() <= 1 << 20).await;
    });
}

#[test]
fn idle_memory_is_given_back_on_request() {
    isolated("faults::sharing::idle_memory_is_given_back_on_request", &[], async {
        sorts_stably(&large_ledger()).await;
        emulator::expect_nothing_allocated().await;
        assert!(emulator::pooled_bytes() > 0);
        sortie::release_memory().unwrap();
        assert_eq!(emulator::pooled_bytes(), 0);
    });
}

#[test]
fn a_lowered_limit_shrinks_the_pool() {
    isolated("faults::sharing::a_lowered_limit_shrinks_the_pool", &[], async {
        let session = Session::gpu();
        let wide = "SELECT repeat('x', 20000) || n FROM range(2000) r(n) ORDER BY n * 7919 % 2003";
        session.run_on_gpu(wide).await;
        assert!(emulator::pooled_bytes() > 40 << 20);
        session.set("gpu.memory_limit", "32M");
        session.run_on_gpu("SELECT n FROM range(100) r(n) ORDER BY n % 7").await;
        assert!(emulator::pooled_bytes() <= 32 << 20);
    });
}
