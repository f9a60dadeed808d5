//! Sorts and windows that work on one range of their keys while the one before it is downloaded.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt};
use tempfile::NamedTempFile;

use crate::support::emulator::{self, isolated};
use crate::support::files::{Folder, row_groups_of, with_file};
use crate::support::ledger::{KEY_SHAPES, ledger_table, scattered, sorts_stably};
use crate::support::profile::profile_of_this_gpu;
use crate::support::random::{Random, encoded_and_nested_types, flat_types};
use crate::support::{Ran, Session, agrees_with_stock, assert_same, rows_of};

const RANGES: &str = "pipelined_ranges";

/// Makes sorting and downloading so slow that even a few rows are worth a pipeline.
#[must_use]
pub fn with_slow_sorting(session: &Session) -> NamedTempFile {
    let changes = [("/units/radix_tile", 1.0), ("/link/down/bandwidth", 1e3)];
    session.use_profile(profile_of_this_gpu(&changes))
}

/// A ledger that its scan passes on in many device batches.
async fn scanned_ledger(key: fn(i64) -> i64) -> (Session, (Folder, NamedTempFile)) {
    let (session, folder) = with_file(&ledger_table(3000, 30, key), row_groups_of(250)).await;
    session.set("gpu.chunk_rows", 500);
    let profile = with_slow_sorting(&session);
    (session, (folder, profile))
}

/// Sorts the output of a join, which has device batches of any type.
async fn sort_after_a_join(random: &mut Random, table: &RecordBatch) -> Ran {
    let session = Session::gpu();
    let _profile = with_slow_sorting(&session);
    session.set("datafusion.optimizer.join_reordering", false);
    session.set("gpu.chunk_rows", 70);
    session.register("t", random.partitions(table));
    session.register("u", vec![vec![table.project(&[0]).unwrap()]]);
    let sql =
        format!("SELECT t.* FROM u JOIN t USING (id) ORDER BY c0 {}, t.id", random.direction());
    agrees_with_stock(&session, &sql).await
}

#[tokio::test]
async fn keys_of_every_type() {
    let (mut random, mut pipelined) = (Random::new(1), 0);
    let types = [flat_types(), encoded_and_nested_types()].concat();
    for key in types.iter().cycle().take(3 * types.len()) {
        let payload = random.pick(&flat_types());
        let table = random.table(&[key.clone(), payload], 300);
        pipelined += usize::from(sort_after_a_join(&mut random, &table).await.metric(RANGES) > 1);
    }
    // Many random columns are all null, or have a common prefix.
    assert!(pipelined > types.len(), "only {pipelined} sorts were pipelined");
}

#[tokio::test]
async fn nulls_stay_apart_from_the_extremes() {
    let mut random = Random::new(2);
    let values = [None, Some(i64::MIN), Some(-1), Some(0), Some(1), Some(i64::MAX)];
    for _ in 0..12 {
        let id: ArrayRef = Arc::new(Int64Array::from_iter_values(0..300));
        let key = Arc::new(Int64Array::from_iter((0..300).map(|_| random.pick(&values))));
        let table = RecordBatch::try_from_iter([("id", id), ("c0", key)]).unwrap();
        assert!(sort_after_a_join(&mut random, &table).await.metric(RANGES) > 1);
    }
}

#[tokio::test]
async fn ties_keep_their_order_however_uneven_the_ranges() {
    for (shape, key) in KEY_SHAPES.into_iter().enumerate() {
        let (session, _files) = scanned_ledger(key).await;
        session.set("datafusion.execution.target_partitions", 1);
        let ranges = sorts_stably(&session).await.metric(RANGES);
        assert_eq!(ranges > 1, shape != 1, "only equal keys make one range: shape {shape}");
    }
}

#[tokio::test]
async fn a_window_has_each_partition_in_one_range() {
    let (session, _files) = scanned_ledger(scattered).await;
    for sql in [
        "SELECT id, sum(id) OVER w, lag(s) OVER w FROM t WINDOW w AS (PARTITION BY k ORDER BY id)",
        "SELECT id, count(*) OVER (PARTITION BY s, k % 2) FROM t",
        "SELECT id, s FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY id DESC) = 2",
    ] {
        let (ran, expected) = (session.run_on_gpu(sql).await, session.stock().run(sql).await);
        assert!(ran.metric(RANGES) > 1, "{sql}");
        let [mut found, mut expected] = [ran.rows(), expected.rows()];
        [&mut found, &mut expected].into_iter().for_each(|rows| rows.sort());
        assert_same(&found, &expected, sql);
    }
}

#[tokio::test]
async fn work_that_needs_all_rows_together_has_no_ranges() {
    let (session, _files) = scanned_ledger(scattered).await;
    for sql in [
        "SELECT id, rank() OVER (ORDER BY k) FROM t",
        "SELECT id, count(*) OVER (PARTITION BY k * -0.0) FROM t",
        "SELECT * FROM t ORDER BY k, id LIMIT 2000",
    ] {
        assert_eq!(session.run_on_gpu(sql).await.metric(RANGES), 0, "{sql}");
    }
}

#[tokio::test]
async fn strings_that_rows_share_are_not_copied_for_each() {
    let id: ArrayRef = Arc::new(Int64Array::from_iter_values((0..3000).map(scattered)));
    let text =
        StringArray::from_iter_values((0..3000).map(|row| (row % 3).to_string().repeat(500)));
    let table = RecordBatch::try_from_iter([("id", id), ("s", Arc::new(text))]).unwrap();
    let (session, _folder) = with_file(&table, row_groups_of(500)).await;
    let _profile = with_slow_sorting(&session);
    assert!(agrees_with_stock(&session, "SELECT id FROM t ORDER BY id").await.metric(RANGES) > 1);
    assert_eq!(
        agrees_with_stock(&session, "SELECT * FROM t ORDER BY id, s").await.metric(RANGES),
        0
    );
}

#[tokio::test]
async fn a_memory_pool_with_no_room_for_two_downloads_has_one() {
    let (session, _files) = scanned_ledger(scattered).await;
    let tight = session.with_runtime(RuntimeEnvBuilder::new().with_memory_limit(1 << 20, 1.0));
    let sql = "SELECT * FROM t ORDER BY k, id";
    let (roomy, tight) = (agrees_with_stock(&session, sql).await, tight.run_on_gpu(sql).await);
    assert!(roomy.metric(RANGES) > 1 && tight.metric(RANGES) == 0);
    assert_same(&tight.rows(), &roomy.rows(), sql);
}

#[tokio::test]
async fn a_small_sort_is_done_all_at_once() {
    let (session, _folder) =
        with_file(&ledger_table(3000, 30, scattered), row_groups_of(250)).await;
    session.set("datafusion.execution.target_partitions", 1);
    assert_eq!(sorts_stably(&session).await.metric(RANGES), 0);
}

#[test]
fn the_cpu_sorts_the_last_ranges_if_the_device_fills_up() {
    let test = "pipelines::the_cpu_sorts_the_last_ranges_if_the_device_fills_up";
    isolated(test, &[], async {
        // With ascending keys the last range has most rows, and needs more than the others free.
        let (session, _files) = scanned_ledger(|id| id / 3).await;
        session.set("datafusion.execution.target_partitions", 1);
        session.set("gpu.placement", "always");
        session.set("datafusion.execution.batch_size", 10);
        session.set("gpu.chunk_rows", 10);
        let sql = "SELECT * FROM t ORDER BY k, id";
        let plan = session.plan(sql).await.unwrap();
        let mut batches = execute_stream(Arc::clone(&plan), session.0.task_ctx()).unwrap();
        let first = batches.next().await.unwrap().unwrap();
        emulator::crowd(0);
        let rest: Vec<_> = batches.try_collect().await.unwrap();
        let ran = Ran { plan, batches: [vec![first], rest].concat() };
        assert!(ran.metric(RANGES) > 2);
        assert_eq!(ran.metric("cpu_fallbacks"), 1);
        let expected = session.stock().run(sql).await;
        assert_same(&rows_of(&ran.batches, &[0, 1, 2]), &expected.rows(), sql);
    });
}
