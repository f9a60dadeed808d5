//! No GPU, too little memory, failing driver calls, and cancellation.

use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionContext;
use futures::StreamExt;

use crate::support::emulator::{self, LAUNCH_FAILED, OUT_OF_MEMORY, isolated};
use crate::support::random::Random;
use crate::support::{Session, assert_same};

const SORT: &str = "SELECT * FROM t ORDER BY c0 DESC, c1, id";
const QUERIES: [&str; 7] = [
    SORT,
    "SELECT * FROM t ORDER BY c1, id % 7, id LIMIT 20",
    "SELECT * FROM (SELECT * FROM t ORDER BY c1, id LIMIT 110) ORDER BY c0, id",
    "SELECT id, c0, sum(c1) FILTER (WHERE c4) OVER w, lag(c2) OVER w, rank() OVER (PARTITION BY c4 ORDER BY c1, id) AS r
     FROM t WINDOW w AS (ORDER BY id RANGE 3 PRECEDING) QUALIFY r < 20 ORDER BY c4, c1, id",
    "SELECT c4, median(c1), array_agg(c0 ORDER BY id DESC), count(*) FROM t GROUP BY c4 ORDER BY c4",
    "SELECT c0, c1 + 1 FROM (SELECT * FROM t ORDER BY c2, id LIMIT 110) WHERE c4 ORDER BY id % 7, id",
    "SELECT id, array_sort(c3) FROM t ORDER BY id",
];

fn session(placement: &str) -> Session {
    let session = Session::with(&[("gpu.placement", placement), ("gpu.chunk_rows", "25")]);
    let types = ["Utf8", "Int16", "Dictionary(Int32, Utf8)", "List(Int32)", "Boolean"];
    let table = Random::new(11).table(&types.map(|name| name.parse().unwrap()), 120);
    session.register(
        "t",
        vec![vec![table.slice(0, 33), table.slice(33, 37)], vec![table.slice(70, 50)]],
    );
    session
}

/// The query is right on the CPU, and an error under `require`; both give `reason`.
async fn expect_cpu(options: &[(&str, &str)], reason: &str) {
    let session = session("always");
    options.iter().for_each(|(key, value)| session.set(key, value));
    let ran = session.run(SORT).await;
    assert_same(&ran.rows(), &session.stock().run(SORT).await.rows(), reason);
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
        "faults::no_device",
        &[("EMULATED_GPUS", "0")],
        expect_cpu(&[], "no CUDA-capable device"),
    );
}

#[test]
fn an_old_driver() {
    let old = [("EMULATED_CUDA_VERSION", "12040")];
    isolated("faults::an_old_driver", &old, expect_cpu(&[], "supports CUDA 12.4"));
}

#[test]
fn the_chosen_device_is_used() {
    isolated("faults::the_chosen_device_is_used", &[("EMULATED_GPUS", "2")], async {
        let session = session("require");
        session.set("gpu.devices", "1");
        assert_same(
            &session.run_on_gpu(SORT).await.rows(),
            &session.stock().run(SORT).await.rows(),
            SORT,
        );
        session.set("gpu.memory_limit", "1K");
        assert!(session.error(SORT).await.contains("on GPU 1"));
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn no_pinned_memory_is_only_slower() {
    let session = session("require");
    session.set("gpu.pinned_limit", "0");
    assert_same(
        &session.run_on_gpu(SORT).await.rows(),
        &session.stock().run(SORT).await.rows(),
        SORT,
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn host_buffers_count_against_the_memory_pool() {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(1000, 1.0).build_arc().unwrap();
    let state = SessionStateBuilder::new_from_existing(session("require").0.state());
    let session = Session(SessionContext::new_with_state(
        state.with_runtime_env(Arc::clone(&runtime)).build(),
    ));
    let error = session.error(SORT).await;
    assert!(error.contains("DataFusion's memory pool"), "{error}");
}

/// Fails each call of `call` in turn. Returns how many there were.
async fn fail_each(session: &Session, sql: &str, call: &str, status: i32, recovers: bool) -> usize {
    let expected = session.stock().run(sql).await.rows();
    for nth in 1.. {
        let case = format!("{call} {nth} of {sql}");
        emulator::inject(call, nth, status);
        let outcome = session.try_run(sql).await;
        let fired = !emulator::fault_is_pending();
        emulator::inject(call, 0, 0);
        match outcome {
            Ok(ran) => {
                assert_same(&ran.rows(), &expected, &case);
                let evaluated_on_cpu = usize::from(ran.metric("rows_evaluated_on_cpu") > 0);
                let fallbacks = ran.metric("cpu_fallbacks").max(evaluated_on_cpu);
                assert_eq!(fallbacks, usize::from(fired), "{case}");
            }
            Err(error) => assert!(
                fired && !recovers && error.to_string().contains("failed: invalid"),
                "{case}: {error}"
            ),
        }
        emulator::expect_nothing_allocated().await;
        if !fired {
            return nth - 1;
        }
    }
    unreachable!()
}

#[test]
fn any_allocation_may_fail() {
    isolated("faults::any_allocation_may_fail", &[], async {
        let session = session("always");
        for sql in QUERIES {
            let calls =
                fail_each(&session, sql, "cuMemAllocFromPoolAsync", OUT_OF_MEMORY, true).await;
            assert!(calls > 20, "{sql} allocated {calls} times");
        }
    });
}

#[test]
fn a_failed_copy_or_launch_is_an_error_and_the_next_query_works() {
    isolated("faults::a_failed_copy_or_launch_is_an_error_and_the_next_query_works", &[], async {
        let session = session("always");
        for call in [
            "cuLaunchKernel",
            "cuMemcpyHtoDAsync_v2",
            "cuMemcpyDtoHAsync_v2",
            "cuStreamCreateWithPriority",
        ] {
            assert!(fail_each(&session, SORT, call, 1, false).await > 0, "{call}");
        }
    });
}

#[test]
fn after_a_fatal_error_queries_run_on_the_cpu() {
    isolated("faults::after_a_fatal_error_queries_run_on_the_cpu", &[], async {
        emulator::inject("cuStreamSynchronize", 1, LAUNCH_FAILED);
        let error = session("always").error(SORT).await;
        assert!(error.contains("unspecified launch failure"), "{error}");
        expect_cpu(&[], "after an earlier fault").await;
    });
}

#[test]
fn cancelling_frees_everything() {
    isolated("faults::cancelling_frees_everything", &[], async {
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

        // With parcels on their way down.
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
