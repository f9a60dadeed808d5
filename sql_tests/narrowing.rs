//! Results that come down narrowed, as they do where the cores are faster than the link.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Decimal128Array, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringViewArray,
};
use datafusion::physical_plan::collect;
use sortie::connection::expand_views;
use tempfile::NamedTempFile;

use crate::support::ledger::{SEGMENTED, ledger, scattered};
use crate::support::profile::profile_of_this_gpu;
use crate::support::random::{Random, flat_types};
use crate::support::{Ran, Session, agrees_with_stock};

const ROWS: usize = 1001;

#[must_use]
fn slow_the_link(session: &Session) -> NamedTempFile {
    session.use_profile(profile_of_this_gpu(&[("/link/down/bandwidth", 1e5)]))
}

async fn reverse(table: RecordBatch, batch_size: usize) -> Ran {
    let session = Session::gpu();
    let _profile = slow_the_link(&session);
    session.register("t", vec![vec![table]]);
    session.set("datafusion.execution.batch_size", batch_size);
    agrees_with_stock(&session, "SELECT * FROM t ORDER BY id DESC").await
}

#[tokio::test]
async fn a_column_takes_the_bytes_of_its_range() {
    let ids = 0..ROWS as i64;
    let longs = |ends: [i64; 3]| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(ids.clone().map(|id| ends[id as usize % 3])))
    };
    let decimals = |ends: [i128; 3]| -> ArrayRef {
        Arc::new(Decimal128Array::from_iter_values(ids.clone().map(|id| ends[id as usize % 3])))
    };
    let (least, most) = (i128::from(i64::MIN), i128::from(i64::MAX));
    let cases: [(ArrayRef, usize); 14] = [
        (longs([7, 7, 7]), 1),
        (longs([-128, 0, 127]), 1),
        (longs([-128, 1, 128]), 2),
        (longs([i64::MIN, 0, 1 << 62]), 1),
        (longs([i64::MAX, i64::MAX - 1, i64::MAX - (1 << 32) + 1]), 4),
        (longs([0, 1, 1 << 32]), 8),
        (decimals([-300, 1, 300]), 2),
        (decimals([least + 1, 0, most - 1]), 8),
        (decimals([0, 1, most + 1]), 16),
        (decimals([least - 1, least - 2, least - 3]), 16),
        (Arc::new(Int32Array::from_iter_values(ids.clone().map(|id| id as i32 - 500))), 2),
        (Arc::new(Int32Array::from_iter_values(ids.clone().map(|id| i32::MIN + id as i32 % 9))), 1),
        (Arc::new(Float64Array::from_iter_values(ids.clone().map(|id| (id % 50 + 1) as f64))), 1),
        (
            Arc::new(StringViewArray::from_iter_values(
                ids.clone().map(|id| ["A", "N"][id as usize % 2]),
            )),
            1,
        ),
    ];
    for (column, bytes) in cases {
        let id: ArrayRef = Arc::new(Int64Array::from_iter_values(ids.clone()));
        let table = RecordBatch::try_from_iter([("id", id), ("x", Arc::clone(&column))]).unwrap();
        let downloaded = reverse(table, 8192).await.metric("bytes_downloaded");
        assert_eq!(downloaded / ROWS, 2 + bytes, "{:?}", column.slice(0, 3));
    }
}

#[tokio::test]
async fn views_that_come_down_as_offsets_are_not_narrowed() {
    let session = Session::gpu();
    let _profile = slow_the_link(&session);
    let flags = (0..ROWS).map(|id| ["A", "N"][id % 2]);
    let id: ArrayRef = Arc::new(Int64Array::from_iter_values(0..ROWS as i64));
    let flag = Arc::new(StringViewArray::from_iter_values(flags.clone()));
    session.register(
        "t",
        vec![vec![RecordBatch::try_from_iter([("id", id), ("flag", flag)]).unwrap()]],
    );
    let plan = expand_views(&session.plan("SELECT * FROM t ORDER BY id").await.unwrap()).unwrap();
    let batches = collect(Arc::clone(&plan), session.0.task_ctx()).await.unwrap();
    assert!(batches[0].column(1).as_string::<i64>().iter().flatten().eq(flags));
    let downloaded = Ran { plan, batches }.metric("bytes_downloaded");
    assert_eq!(downloaded / ROWS, 2 + 8 + 1, "the ids are narrowed, beside offsets and letters");
}

#[tokio::test]
async fn random_columns_of_every_type() {
    let mut random = Random::new(1);
    for (rows, batch_size) in [(1, 8192), (2, 1), (70, 31), (333, 100), (3000, 1000), (900, 8192)] {
        reverse(random.table(&flat_types(), rows), batch_size).await;
    }
}

#[tokio::test]
async fn windows_and_groups() {
    let session = ledger(3000, 2, 30, scattered);
    let _profile = slow_the_link(&session);
    for sql in SEGMENTED {
        agrees_with_stock(&session, sql).await;
    }
    let ranks =
        session.run_on_gpu("SELECT row_number() OVER (PARTITION BY k ORDER BY id) FROM t").await;
    assert!(ranks.metric("bytes_downloaded") < 2 * 3000);
}
