//! Tables that stay on the device. The cache is the whole process's, so each test has a process of its own.

mod answers;
mod memory;
mod versions;

use datafusion::arrow::array::RecordBatch;

use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::{Ran, Session, assert_same, emulator};

/// The rows of a row group, and of a part of a table in memory.
const PART_ROWS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Home {
    Memory,
    Parquet,
}

const HOMES: [Home; 2] = [Home::Memory, Home::Parquet];

/// A session with a cache, whose operators must run on the GPU.
fn caching() -> Session {
    let session = Session::gpu();
    session.set("gpu.cache_limit", "64M");
    session.set("gpu.chunk_rows", PART_ROWS);
    session
}

/// Makes `table` the table `name`: in memory as two partitions of uneven batches, or as a file in `folder`.
async fn register(session: &Session, name: &str, table: &RecordBatch, home: Home, folder: &Folder) {
    if home == Home::Parquet {
        let path =
            folder.write(&format!("{name}.parquet"), &encode(table, row_groups_of(PART_ROWS)));
        let path = path.display().to_string();
        return session.0.register_parquet(name, path, Default::default()).await.unwrap();
    }
    let rows = table.num_rows();
    let batch = |start: usize, end: usize| table.slice(start, end - start);
    let first = vec![batch(0, 33), batch(33, 33), batch(33, rows / 2)];
    session.register(name, vec![first, vec![batch(rows / 2, rows)]]);
}

/// Runs `sql`, whose rows have one order, on the GPU alone, and compares them with the CPU's.
async fn check(session: &Session, sql: &str) -> Ran {
    let ran = session.run(sql).await;
    assert_same(&ran.rows(), &session.cpu().run(sql).await.rows(), sql);
    let help = ran.metric("cpu_fallbacks") + ran.metric("rows_evaluated_on_cpu");
    assert!(ran.metric("bytes_downloaded") > 0 && help == 0, "{sql}\n{}", ran.text());
    ran
}

/// The hits and the misses of [`check`].
async fn counts(session: &Session, sql: &str) -> (usize, usize) {
    let ran = check(session, sql).await;
    (ran.metric("cache_hits"), ran.metric("cache_misses"))
}

async fn release_and_expect_nothing_left() {
    sortie::release_memory().unwrap();
    emulator::expect_nothing_allocated().await;
}
