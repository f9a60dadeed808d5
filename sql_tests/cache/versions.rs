//! The cache never serves the rows of an older version, or of another store.

use std::fs::File;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::object_store::ObjectStoreExt;
use datafusion::object_store::memory::InMemory;
use datafusion::parquet::basic::Compression;
use datafusion::physical_plan::collect;

use super::{caching, check, counts};
use crate::support::Session;
use crate::support::emulator::{self, isolated};
use crate::support::files::{Folder, Gate, encode, row_groups_of, until};

const SQL: &str = "SELECT n FROM t ORDER BY -n";

fn table_of(value: i64) -> RecordBatch {
    RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![value; 100])) as ArrayRef)])
        .unwrap()
}

/// Every such file has the same size.
fn file_of(value: i64) -> Vec<u8> {
    encode(&table_of(value), row_groups_of(100).set_compression(Compression::UNCOMPRESSED))
}

/// The table's one part holds `value`. It is read the first time, and cached the second.
async fn expect_new(session: &Session, value: i64) {
    for hits in [0, 1] {
        let ran = check(session, SQL).await;
        assert_eq!(
            (ran.ids(), ran.metric("cache_hits")),
            (vec![value; 100], hits),
            "{}",
            ran.text()
        );
    }
}

#[test]
fn a_file_that_is_rewritten_with_its_size_and_time() {
    isolated("cache::versions::a_file_that_is_rewritten_with_its_size_and_time", &[], async {
        let (session, folder) = (caching(), Folder::new());
        let path = folder.write("t.parquet", &file_of(0));
        session.register_files(&folder.path()).await;
        for value in 1..7 {
            match value % 2 {
                0 => drop(folder.write("t.parquet", &file_of(value))),
                _ => std::fs::write(&path, file_of(value)).unwrap(),
            }
            File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
            expect_new(&session, value).await;
        }
    });
}

#[test]
fn a_file_that_changes_or_goes_after_planning_is_an_error() {
    isolated(
        "cache::versions::a_file_that_changes_or_goes_after_planning_is_an_error",
        &[],
        async {
            for (is_local, is_deleted) in
                [(true, false), (true, true), (false, false), (false, true)]
            {
                let (session, folder) = (caching(), Folder::new());
                let store = Gate::install(&session, "memory://", InMemory::new());
                let path = folder.write("t.parquet", &file_of(1));
                store.put(&"t.parquet".into(), file_of(1).into()).await.unwrap();
                session
                    .register_files(&if is_local { folder.path() } else { "memory:///".into() })
                    .await;
                expect_new(&session, 1).await;

                let plan = session.plan(SQL).await.unwrap();
                if is_deleted {
                    std::fs::remove_file(path).unwrap();
                    store.delete(&"t.parquet".into()).await.unwrap();
                } else {
                    folder.write("t.parquet", &file_of(2));
                    store.put(&"t.parquet".into(), file_of(2).into()).await.unwrap();
                }
                let error = collect(plan, session.0.task_ctx()).await.unwrap_err().to_string();
                assert!(error.contains("t.parquet"), "{error}");
            }
        },
    );
}

/// These stores have the same URL, and their files the same name, size and tag.
#[test]
fn each_store_has_its_own_entries_and_they_go_with_it() {
    isolated("cache::versions::each_store_has_its_own_entries_and_they_go_with_it", &[], async {
        let mut sessions = Vec::new();
        for value in 0..8 {
            let session = caching();
            let store = Gate::install(&session, "memory://", InMemory::new());
            store.put(&"t.parquet".into(), file_of(value).into()).await.unwrap();
            session.register_files("memory:///t.parquet").await;
            expect_new(&session, value).await;
            store.put(&"t.parquet".into(), file_of(-1 - value).into()).await.unwrap();
            expect_new(&session, -1 - value).await;

            store.shut();
            assert_eq!((session.run(SQL).await.metric("cache_hits"), store.reads()), (1, 0));
            sessions.extend((value % 2 == 0).then_some(session));
        }
        assert!(emulator::allocated_bytes() > 0);
        drop(sessions);
        emulator::expect_nothing_allocated().await;
    });
}

/// The allocator is quick to give a dropped table's addresses to the next.
#[test]
fn a_table_in_memory_that_is_replaced_or_dropped() {
    isolated("cache::versions::a_table_in_memory_that_is_replaced_or_dropped", &[], async {
        let session = caching();
        for value in 0..20 {
            let table = table_of(value);
            let array = Arc::downgrade(table.column(0));
            session.register("t", vec![vec![table]]);
            expect_new(&session, value).await;
            session.run("DROP TABLE t").await;
            until(|| array.strong_count() == 0).await;
        }
        emulator::expect_nothing_allocated().await;
    });
}

#[test]
fn a_table_in_memory_that_is_changed() {
    isolated("cache::versions::a_table_in_memory_that_is_changed", &[], async {
        let session = caching();
        session.set("datafusion.execution.target_partitions", 1);
        session.run("CREATE TABLE t AS SELECT value AS n FROM range(500)").await;
        assert_eq!(counts(&session, SQL).await, (0, 3));
        session.run("INSERT INTO t VALUES (-1)").await;
        assert_eq!(counts(&session, SQL).await, (2, 1));
        for change in [
            "UPDATE t SET n = n + 1000 WHERE n = 7",
            "DELETE FROM t WHERE n % 3 = 0",
            "CREATE OR REPLACE TABLE t AS SELECT n * 2 AS n FROM t",
        ] {
            let before = check(&session, SQL).await.ids();
            session.run(change).await;
            assert_ne!(check(&session, SQL).await.ids(), before, "{change}");
            assert_eq!(counts(&session, SQL).await.1, 0, "{change}");
        }
    });
}
