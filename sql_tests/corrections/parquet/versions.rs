//! An embedder's query reads one version of each file, and believes only what that one's footer proves.

use std::fs::File;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::parquet::basic::Compression;
use datafusion::physical_plan::execute_stream;
use futures::StreamExt;

use crate::support::Session;
use crate::support::files::{Folder, encode, row_groups_of};

fn sessions() -> [Session; 2] {
    [Session::with(&[("gpu.placement", "never")]), Session::gpu()]
}

/// Every such file has the same size.
fn file_of(value: i64) -> Vec<u8> {
    let column = Arc::new(Int64Array::from(vec![value; 4000])) as ArrayRef;
    let table = RecordBatch::try_from_iter([("n", column)]).unwrap();
    encode(&table, row_groups_of(100).set_compression(Compression::UNCOMPRESSED))
}

#[tokio::test]
async fn a_file_that_is_replaced_during_a_scan_is_an_error() {
    let ([session, _], folder) = (sessions(), Folder::new());
    session.set("datafusion.execution.target_partitions", 1);
    session.set("datafusion.execution.collect_statistics", false);
    folder.write("t.parquet", &file_of(1));
    session.register_files(&folder.path()).await;
    let plan = session.plan("SELECT n FROM t").await.unwrap();
    let mut batches = execute_stream(plan, session.0.task_ctx()).unwrap();
    batches.next().await.unwrap().unwrap();
    folder.write("t.parquet", &file_of(2));
    let error =
        batches.filter_map(|it| async { it.err() }).boxed().next().await.unwrap().to_string();
    assert!(error.contains("t.parquet") && error.contains("changed while"), "{error}");
}

#[tokio::test]
async fn a_file_of_the_same_size_and_time_has_its_own_statistics() {
    for session in sessions() {
        let folder = Folder::new();
        for value in [1, 2] {
            let path = folder.write("t.parquet", &file_of(value));
            File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
            if value == 1 {
                session.register_files(&folder.path()).await;
            }
            for sql in [
                "SELECT max(n) FROM t",
                &format!("SELECT n FROM t WHERE n = {value} ORDER BY n LIMIT 1"),
            ] {
                assert_eq!(session.run(sql).await.ids(), [value], "{sql}");
            }
        }
    }
}

/// DataFusion gives the number of a field where the format wants that of a leaf, and the other way round
/// when it reads. The first release wrote its files with it.
#[tokio::test]
async fn false_sorting_columns_are_not_believed() {
    let folder = Folder::new();
    let rows = "SELECT {a: 1, b: 2} AS s, lsn, id FROM (VALUES (3, 1), (1, 2), (2, 3)) v(lsn, id) ORDER BY id";
    let [ours, _] = sessions();
    for (writer, name) in [(Session::plain(), "stock"), (ours, "ours")] {
        let file = format!("'{}{name}.parquet'", folder.path());
        writer.run(&format!("COPY ({rows}) TO {file}")).await;
        for session in sessions() {
            assert_eq!(
                session.run(&format!("SELECT lsn FROM {file} ORDER BY lsn")).await.ids(),
                [1, 2, 3]
            );
        }
    }
}
