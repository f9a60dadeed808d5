//! The driver calls of a query fail in turn.
//!
//! A query of n calls runs n times, so `cargo test` steps through them by a stride: a prime, which
//! meets every place in a pattern that repeats. `SORTIE_FAULT_SEED` shifts the sample, so that runs
//! with seeds 0 to 996 take them all between them. `SORTIE_FAULT_STRIDE=1` does so in one run.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::subjects::{
    HEAP, IN_RUNS, ON_DEVICES, OPERATORS, PIPELINES, SCANS, Subject, TRACED, Trial, WRITES,
    expect_nothing_pinned,
};
use crate::support::assert_same;
use crate::support::emulator::{self, INVALID_VALUE, OUT_OF_MEMORY, isolated};

const ALLOCATE: &str = "cuMemAllocFromPoolAsync";

static FAILED: Mutex<Option<String>> = Mutex::new(None);

/// Any call may find the device full, and an operator may then go on. So half of them do.
extern "C" fn fail(call: *const c_char) -> c_int {
    static FAILURES: AtomicUsize = AtomicUsize::new(0);
    let call = unsafe { CStr::from_ptr(call) }.to_string_lossy().into_owned();
    let is_full = call == ALLOCATE || FAILURES.fetch_add(1, Relaxed).is_multiple_of(2);
    eprintln!("{call} fails{}", if is_full { " for want of memory" } else { "" });
    *FAILED.lock() = Some(call);
    if is_full { OUT_OF_MEMORY } else { INVALID_VALUE }
}

/// Runs the query with its `nth` call of this name, or of any, failing. Returns whether it made so
/// many.
async fn fail_one(trial: &Trial, subject: &Subject, call: &str, nth: usize) -> bool {
    let sql = subject.sql;
    eprintln!("call {nth} of {sql}");
    emulator::intercept(call, nth, fail);
    let outcome = trial.session.try_run(&trial.statement()).await.map(|ran| trial.rows_of(&ran));
    trial.expect_nothing_left().await;
    emulator::inject("", 0, 0);
    let failed = FAILED.lock().take();
    match outcome {
        Ok(rows) => assert_same(&rows, &trial.expected, sql),
        Err(error) => {
            let (error, call) = (error.to_string(), failed.as_deref());
            assert!(
                call.is_some_and(|call| call != ALLOCATE || !subject.always_recovers),
                "{error}"
            );
            let causes =
                ["failed: invalid argument", "out of memory", "has no more free", "exhausted"];
            assert!(causes.iter().any(|cause| error.contains(cause)), "unclear: {error}");
        }
    }
    failed.is_some()
}

fn from_environment(name: &str, otherwise: usize) -> usize {
    std::env::var(name).map_or(otherwise, |value| value.parse().unwrap())
}

async fn sweep(subjects: &'static [Subject], call: &str, stride: usize) {
    for subject in subjects {
        let first = 1 + from_environment("SORTIE_FAULT_SEED", 0) % stride;
        let (trial, mut nth) = (Trial::of(subject).await, first);
        while fail_one(&trial, subject, call, nth).await {
            nth += stride;
        }
        assert!(nth - first >= 20, "{} made under {nth} calls", subject.sql);
        trial.expect_it_to_work().await;
    }
}

async fn sweep_all_functions(subjects: &'static [Subject], stride: usize) {
    sweep(subjects, "", from_environment("SORTIE_FAULT_STRIDE", stride)).await;
    expect_nothing_pinned().await;
}

#[test]
fn every_allocation_of_each_operator() {
    let test = "faults::calls::every_allocation_of_each_operator";
    isolated(test, &[], sweep(&OPERATORS, ALLOCATE, 1));
}

#[test]
fn of_each_operator() {
    isolated("faults::calls::of_each_operator", &[], sweep_all_functions(&OPERATORS, 23));
}

#[test]
fn of_operators_on_the_heap() {
    isolated("faults::calls::of_operators_on_the_heap", &[(HEAP, "always")], async {
        // If the heap cannot have a block, the driver serves that buffer.
        let trial = Trial::of(&OPERATORS[0]).await;
        assert!(fail_one(&trial, &OPERATORS[0], ALLOCATE, 1).await);
        assert!(emulator::allocated_bytes() >= 128 << 20, "the heap has no block");
        drop(trial);
        sweep_all_functions(&OPERATORS[..3], 23).await;
        emulator::expect_nothing_allocated().await;
    });
}

/// A timeline records an event after each copy, by when the copy is in flight.
#[test]
fn every_event_of_a_timeline() {
    isolated("faults::calls::every_event_of_a_timeline", &[], sweep(&TRACED, "cuEventRecord", 1));
}

#[test]
fn of_a_scan() {
    isolated("faults::calls::of_a_scan", &[], sweep_all_functions(&SCANS, 23));
}

#[test]
fn every_allocation_of_a_pipeline() {
    let test = "faults::calls::every_allocation_of_a_pipeline";
    isolated(test, &[], sweep(&PIPELINES, ALLOCATE, 1));
}

#[test]
fn of_a_pipeline() {
    isolated("faults::calls::of_a_pipeline", &[], sweep_all_functions(&PIPELINES, 23));
}

#[test]
fn every_allocation_of_a_write() {
    isolated("faults::calls::every_allocation_of_a_write", &[], sweep(&WRITES, ALLOCATE, 1));
}

#[test]
fn of_a_write() {
    isolated("faults::calls::of_a_write", &[], sweep_all_functions(&WRITES, 23));
}

#[test]
fn of_work_in_runs() {
    isolated("faults::calls::of_work_in_runs", &[], sweep_all_functions(&IN_RUNS, 997));
}

#[test]
fn of_several_devices() {
    let (test, machine) = ("faults::calls::of_several_devices", [("EMULATED_GPUS", "2")]);
    isolated(test, &machine, sweep_all_functions(&ON_DEVICES, 199));
}
