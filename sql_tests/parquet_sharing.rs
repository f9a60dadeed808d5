//! Concurrent scans of one file. A gate in the store holds queries at a known point: a remote scan
//! before it has any bytes, and a local one, which reads the GPU's columns past the store, once those
//! are up and it needs a nested column. Tests that count what is shared have a process of their own,
//! since any scan that is short of memory frees what is kept.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::object_store::ObjectStoreExt;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::object_store::memory::InMemory;
use datafusion::parquet::basic::Compression;
use datafusion::physical_plan::{ExecutionPlan, collect};
use tokio::task::JoinHandle;

use crate::support::emulator::isolated;
use crate::support::files::{Folder, Gate, encode, footer_start, row_groups_of, until};
use crate::support::random::Random;
use crate::support::{Ran, Session, assert_same};

const FLAT: &str = "SELECT id, c0 FROM t ORDER BY id DESC";
const NESTED: &str = "SELECT * FROM t ORDER BY id DESC";

fn file(seed: u64) -> Vec<u8> {
    let table = Random::new(seed).table(&[DataType::Int32, "List(Int8)".parse().unwrap()], 8000);
    encode(&table, row_groups_of(2000).set_compression(Compression::UNCOMPRESSED))
}

async fn remote() -> (Session, Arc<Gate>) {
    let session = Session::gpu();
    let gate = Gate::install(&session, "memory://", InMemory::new());
    gate.put(&"t.parquet".into(), file(1).into()).await.unwrap();
    session.register_files("memory:///t.parquet").await;
    session.set("gpu.chunk_rows", 2000); // A request for each of the four row groups.
    (session, gate)
}

async fn local() -> (Session, Arc<Gate>, Folder) {
    let (session, folder) = (Session::gpu(), Folder::new());
    let gate = Gate::install(&session, "file://", LocalFileSystem::new());
    folder.write("t.parquet", &file(1));
    session.register_files(&folder.path()).await;
    session.plan(FLAT).await.unwrap(); // The footer is then cached, and no gate holds it back.
    (session, gate, folder)
}

/// Returns once the query's scan has read the footer.
async fn start(session: &Session, sql: &str) -> JoinHandle<Result<Ran>> {
    let (plan, context) = (session.plan(sql).await.unwrap(), session.0.task_ctx());
    let watched = Ran { plan: Arc::clone(&plan), batches: Vec::new() };
    let run = async move {
        let batches = collect(Arc::<dyn ExecutionPlan>::clone(&plan), context).await?;
        Ok(Ran { plan, batches })
    };
    let query = tokio::spawn(run);
    until(|| watched.metric("metadata_load_time") > 1).await; // A sum of no time is 1 ns.
    query
}

#[test]
fn eight_queries_read_and_upload_once() {
    isolated("parquet_sharing::eight_queries_read_and_upload_once", &[], async {
        let (session, gate) = remote().await;
        let alone = session.check_scan(FLAT, 2, 0).await;
        for is_shared in [true, false] {
            session.set("gpu.share_scans", is_shared);
            gate.shut();
            let mut queries = Vec::new();
            for _ in 0..8 {
                queries.push(start(&session, FLAT).await);
            }
            gate.open();
            let mut uploaded = 0;
            for query in queries {
                let ran = query.await.unwrap().unwrap();
                assert_same(&ran.rows(), &alone.rows(), FLAT);
                uploaded += ran.bytes_scanned_up();
            }
            let times = if is_shared { 1 } else { 8 };
            assert_eq!((uploaded / alone.bytes_scanned_up(), gate.reads()), (times, 4 * times));
        }
    });
}

#[test]
fn a_stalled_query_serves_a_late_one_and_nothing_outlasts_both() {
    isolated(
        "parquet_sharing::a_stalled_query_serves_a_late_one_and_nothing_outlasts_both",
        &[],
        async {
            let (session, gate, _folder) = local().await;
            let expected = (session.stock().run(FLAT).await, session.stock().run(NESTED).await);
            gate.shut();
            let stalled = start(&session, NESTED).await;
            until(|| gate.reads() == 4).await;
            let late = session.run(FLAT).await;
            assert_same(&late.rows(), &expected.0.rows(), FLAT);
            assert!(late.metric("bytes_shared") > 5 * late.bytes_scanned_up(), "{}", late.text());

            gate.open();
            assert_same(&stalled.await.unwrap().unwrap().rows(), &expected.1.rows(), NESTED);
            assert_eq!(session.check_scan(FLAT, 2, 0).await.metric("bytes_shared"), 0);
        },
    );
}

#[test]
fn the_loads_of_a_cancelled_query_go_on_for_another() {
    isolated("parquet_sharing::the_loads_of_a_cancelled_query_go_on_for_another", &[], async {
        let (session, gate) = remote().await;
        let expected = session.stock().run(FLAT).await;
        gate.shut();
        let first = start(&session, FLAT).await;
        until(|| gate.reads() == 4).await;
        let second = start(&session, FLAT).await;
        first.abort();
        assert!(first.await.is_err_and(|error| error.is_cancelled()));
        gate.open();
        assert_same(&second.await.unwrap().unwrap().rows(), &expected.rows(), FLAT);
        assert_eq!(gate.reads(), 4);
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_without_room_does_not_fail_the_others() {
    let (session, gate) = remote().await;
    let expected = session.stock().run(FLAT).await;
    gate.shut();
    session.set("gpu.placement", "always");
    session.set("gpu.memory_limit", "1K");
    let cramped = start(&session, FLAT).await;
    session.set("gpu.placement", "require");
    session.set("gpu.memory_limit", "auto");
    let roomy = start(&session, FLAT).await;
    gate.open();
    for (query, on_gpu) in [(cramped, false), (roomy, true)] {
        let ran = query.await.unwrap().unwrap();
        assert_same(&ran.rows(), &expected.rows(), FLAT);
        assert_eq!(ran.used_the_gpu(), on_gpu);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replaced_file_is_never_served_stale() {
    let (session, gate, folder) = local().await;
    gate.shut();
    let stalled = start(&session, NESTED).await;
    until(|| gate.reads() == 4).await;

    // Another session has a store of its own, which is not shut.
    let (other, path) = (Session::gpu(), folder.write("t.parquet", &file(2)));
    other.register_files(&folder.path()).await;
    let fresh = other.check_scan(FLAT, 2, 0).await;
    assert_eq!(fresh.metric("bytes_shared"), 0);

    gate.open();
    let error = stalled.await.unwrap().err().unwrap().to_string();
    assert!(error.contains("t.parquet") && error.contains("changed while"), "{error}");
    // The first session's listing and statistics are those of the old file.
    assert_same(&session.run_on_gpu(FLAT).await.rows(), &fresh.rows(), &path.to_string_lossy());
}

#[tokio::test(flavor = "multi_thread")]
async fn nor_is_the_footer_of_one_with_the_same_size_and_time() {
    let table = Random::new(3).table(&[DataType::Int64], 100);
    let write = |columns| {
        let plain = row_groups_of(100).set_compression(Compression::UNCOMPRESSED);
        let mut bytes = encode(&table.project(columns).unwrap(), plain);
        // Readers find the footer from the end, and the pages from that.
        let at = footer_start(&bytes);
        bytes.splice(at..at, vec![0; 10_000 - bytes.len()]);
        bytes
    };
    let (session, folder) = (Session::gpu(), Folder::new());
    let path = folder.write("t.parquet", &write(&[0, 1]));
    session.register_files(&folder.path()).await;
    let before = session.check_scan(FLAT, 2, 0).await;

    let modified = path.metadata().unwrap().modified().unwrap();
    folder.write("t.parquet", &write(&[1, 0]));
    std::fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    assert_same(&session.run_on_gpu(FLAT).await.rows(), &before.rows(), FLAT);
}
