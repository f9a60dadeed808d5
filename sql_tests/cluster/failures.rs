//! Workers that die, hang or panic, and queries that are cancelled.

use std::time::{Duration, Instant};

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_plan::{collect, execute_stream};
use futures::TryStreamExt;
use sortie::Worker;
use tokio::time::{sleep, timeout};

use super::*;
use crate::support::emulator::{allocated_bytes, expect_nothing_allocated, isolated};
use crate::support::files::until;

/// Generous, since other tests share the cores.
const PROMPTLY: Duration = Duration::from_secs(30);

#[track_caller]
fn assert_lost(error: &str, address: &str) {
    assert!(error.contains(&format!("worker {address} does not answer")), "{error}");
}

/// The error of an endless query, if `end` is called once it has given some rows.
async fn cut_short(session: &Session, end: impl FnOnce()) -> String {
    let mut rows =
        execute_stream(session.plan(ENDLESS).await.unwrap(), session.0.task_ctx()).unwrap();
    rows.try_next().await.unwrap().unwrap();
    end();
    let rest = rows.try_for_each(|_| async { Ok(()) });
    timeout(PROMPTLY, rest).await.unwrap().expect_err("the result is short").to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_killed_midway_fails_the_query_and_serves_again_once_restarted() {
    let mut workers = start([1; 3]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    let lost = workers[1].address.clone();
    assert_lost(&cut_short(&spread.coordinator, || workers[1].signal(libc::SIGKILL)).await, &lost);
    assert_lost(&spread.coordinator.error(RANKS).await, &lost);

    workers[1].child.wait().unwrap();
    workers[1] = Process::at(&lost, sortie(1), &[]);
    assert_eq!(spread.check(RANKS).await.ran_on_gpus("GpuWindowExec"), addresses(&workers));
}

/// One worker is held, so the windows of the others are waiting for its rows.
#[tokio::test(flavor = "multi_thread")]
async fn a_death_is_noticed_while_the_query_waits_for_another_worker() {
    let workers = start([1; 3]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("cluster.timeout", 600);
    workers[0].signal(libc::SIGSTOP);
    let kill = async {
        sleep(Duration::from_secs(1)).await;
        workers[2].signal(libc::SIGKILL);
    };
    let (error, ()) = tokio::join!(timeout(PROMPTLY, spread.coordinator.error(RANKS)), kill);
    assert_lost(&error.unwrap(), &workers[2].address);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_goes_silent_fails_the_query() {
    let workers = start([0]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("cluster.timeout", 3);
    let error = cut_short(&spread.coordinator, || workers[0].signal(libc::SIGSTOP)).await;
    assert_lost(&error, &workers[0].address);

    let started = Instant::now();
    assert_lost(&spread.coordinator.error(RANKS).await, &workers[0].address);
    assert!(started.elapsed() < PROMPTLY);
}

/// A worker in this process, with the functions and the memory pool of `session`.
async fn embedded(session: &Session) -> (Worker, Spread) {
    let worker = Worker::start("127.0.0.1:0", None, session.0.state()).unwrap();
    let cluster = Cluster::new([worker.address().to_string()], None).unwrap();
    (worker, Spread::ledger(cluster).await)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_is_dropped_fails_the_query() {
    let (worker, spread) = embedded(&Session::gpu()).await;
    let address = worker.address().to_string();
    assert_lost(&cut_short(&spread.coordinator, || drop(worker)).await, &address);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_is_an_error_and_a_long_computation_is_none() {
    let function = |name, effect: fn()| {
        let call = move |values: &[ColumnarValue]| {
            effect();
            Ok(values[0].clone())
        };
        create_udf(
            name,
            vec![DataType::Int64],
            DataType::Int64,
            Volatility::Volatile,
            Arc::new(call),
        )
    };
    let session = Session::gpu();
    session.0.register_udf(function("panics", || panic!("on purpose")));
    session.0.register_udf(function("blocks", || std::thread::sleep(Duration::from_secs(2))));
    let (worker, spread) = embedded(&session).await;
    for name in ["panics", "blocks", "unknown"] {
        spread.coordinator.0.register_udf(function(name, || ()));
    }
    for (name, reason) in [("panics", "cut short"), ("unknown", "unknown")] {
        let error = spread.coordinator.error(&format!("SELECT {name}(id) FROM t")).await;
        assert!(error.contains(&format!("worker {} failed: ", worker.address())), "{error}");
        assert!(error.contains(reason), "{error}");
    }
    spread.coordinator.set("cluster.timeout", 2);
    let ran = spread.coordinator.run("SELECT blocks(id) FROM t").await;
    assert_eq!(ran.ids().len(), 2000);
}

#[test]
fn cancelling_frees_the_workers() {
    isolated("cluster::failures::cancelling_frees_the_workers", &[], async {
        let session = Session::gpu();
        let (_worker, spread) = embedded(&session).await;
        let sql = format!("SELECT rank() OVER (PARTITION BY n % 7 ORDER BY n) FROM ({ENDLESS})");
        let (plan, context) = (spread.coordinator.plan(&sql).await.unwrap(), session.0.task_ctx());
        let pool = Arc::clone(context.memory_pool());
        tokio::select! {
            outcome = collect(Arc::clone(&plan), Arc::clone(&context)) => panic!("{outcome:?}"),
            () = until(|| allocated_bytes() > 0 && pool.reserved() > 0) => {}
        }
        expect_nothing_allocated().await;
        until(|| pool.reserved() == 0).await;

        let again = collect(plan, context).await.unwrap_err().to_string();
        assert!(again.contains("runs only once"), "{again}");
        assert_eq!(spread.check(RANKS).await.ran_on_gpus("GpuWindowExec").len(), 1);
    });
}
