//! Scans whose column chunks go up while their query is planned. Each test has a process of its own, since any
//! scan that is short of memory frees what is kept.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::parquet::basic::Compression;
use datafusion::physical_plan::collect;

use crate::support::emulator::{allocated_bytes, isolated};
use crate::support::files::{Folder, encode, row_groups_of, until};
use crate::support::{Ran, Session};

const ROWS: i64 = 200_000;
/// The bytes of one column's values.
const COLUMN_BYTES: usize = 8 * ROWS as usize;

/// A session whose GPU is open, with a table of `id` and `v`, which is three times `id`.
async fn session() -> (Session, Folder) {
    let (session, folder) = (Session::with(&[("gpu.placement", "always")]), Folder::new());
    let column = |step| Arc::new(Int64Array::from_iter_values((0..ROWS).map(|id| id * step)));
    let table = RecordBatch::try_from_iter([("id", column(1) as ArrayRef), ("v", column(3))]);
    let plain = row_groups_of(50_000).set_dictionary_enabled(false);
    folder.write(
        "t.parquet",
        &encode(&table.unwrap(), plain.set_compression(Compression::UNCOMPRESSED)),
    );
    session.register_files(&folder.path()).await;
    session.run_on_gpu("SELECT id FROM t WHERE id < 3 ORDER BY -id").await;
    (session, folder)
}

#[test]
fn a_scan_finds_what_it_wants_on_the_device() {
    isolated("read_ahead::a_scan_finds_what_it_wants_on_the_device", &[], async {
        let (session, _folder) = session().await;
        until(|| allocated_bytes() == 0).await;
        let plan = session.plan("SELECT sum(v) FROM t WHERE id >= 100000").await.unwrap();
        until(|| allocated_bytes() >= COLUMN_BYTES).await;
        let batches = collect(Arc::clone(&plan), session.0.task_ctx()).await.unwrap();
        let ran = Ran { plan, batches };
        assert_eq!(ran.ids(), [(100_000..ROWS).map(|id| 3 * id).sum::<i64>()]);
        // Half of the row groups are pruned.
        let ahead = ran.metric("bytes_read_ahead");
        assert!((COLUMN_BYTES..COLUMN_BYTES + 4096).contains(&ahead), "{}", ran.text());
        assert_eq!(ran.metric("bytes_shared"), 0);
        assert!(ran.bytes_scanned_up() >= ahead);
        until(|| allocated_bytes() == 0).await;
    });
}

#[test]
fn a_plan_that_never_runs_gives_its_memory_back() {
    isolated("read_ahead::a_plan_that_never_runs_gives_its_memory_back", &[], async {
        let (session, _folder) = session().await;
        until(|| allocated_bytes() == 0).await;
        let _plan = session.plan("SELECT sum(v) FROM t WHERE id >= 100000").await.unwrap();
        until(|| allocated_bytes() >= COLUMN_BYTES).await;
        until(|| allocated_bytes() == 0).await;
    });
}

#[test]
fn a_column_that_a_subquery_has_scanned_does_not_go_up_again() {
    isolated("read_ahead::a_column_that_a_subquery_has_scanned_does_not_go_up_again", &[], async {
        let (session, _folder) = session().await;
        let sql = "SELECT sum(v) FROM t WHERE v + 1 > (SELECT max(v + 1) - 4 FROM t)";
        let ran = session.run_on_gpu(sql).await;
        assert_eq!(ran.ids(), [6 * ROWS - 9]);
        assert!(ran.metric("bytes_shared") >= COLUMN_BYTES, "{}", ran.text());
    });
}
