//! Folders that the workers write.

use std::path::PathBuf;

use datafusion::object_store::memory::InMemory;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use sortie::Worker;
use url::Url;

use super::*;
use crate::encoding::File;
use crate::support::files::until;
use crate::support::rows_of;
use crate::writing::contents;

/// The files below `folder` in the order of their names, which begin at the folder.
fn files_in(folder: &Folder) -> Vec<(PathBuf, Vec<u8>)> {
    let root = folder.0.path();
    let files = contents(root).into_iter().filter(|(path, _)| path.is_file());
    files.map(|(path, bytes)| (path.strip_prefix(root).unwrap().into(), bytes)).collect()
}

fn rows_in(folder: &Folder) -> Vec<Vec<u8>> {
    let tables = Vec::from_iter(files_in(folder).into_iter().map(|it| File::new(it.1).table()));
    rows_of(&tables, &Vec::from_iter(0..tables[0].num_columns()))
}

impl Ran {
    /// The workers whose GPUs encoded all that they wrote.
    fn encoded_on_gpus(&self) -> BTreeSet<String> {
        self.workers_with("GpuWriteExec", |write| {
            write.metric("column_chunks_on_gpu") > 0 && write.metric("column_chunks_on_cpu") == 0
        })
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sorted_rows_make_files_of_consecutive_ranges() {
    let workers = start([1; 3]);
    let (spread, folder) = (Spread::ledger(cluster_of(&workers)).await, Folder::new());
    for rows in
        ["SELECT * FROM t ORDER BY k DESC, id", "SELECT id + 1 AS n, s FROM t ORDER BY k, id"]
    {
        let options =
            "overwrite true, file_size_bytes '2K', 'compression::s' snappy, 'metadata::a' 'b'";
        let copy =
            format!("COPY ({rows}) TO '{}' STORED AS PARQUET OPTIONS ({options})", folder.path());
        let ran = spread.coordinator.run(&copy).await;
        assert_eq!(ran.encoded_on_gpus(), addresses(&workers), "{}", ran.text());
        assert_eq!(ran.batches[0].column(0).to_data().buffer::<u64>(0), [2000]);
        let again = collect(Arc::clone(&ran.plan), spread.coordinator.0.task_ctx()).await;
        assert!(again.unwrap_err().to_string().contains("runs only once"));
        assert_same(&rows_in(&folder), &spread.oracle.run(rows).await.rows(), rows);
        for write in ran.nodes("GpuWriteExec") {
            assert!(write.metric("rows_written").abs_diff(2000 / 3) < 50, "{}", ran.text());
        }

        let files = files_in(&folder);
        assert!(
            files.len() > 6 && files.iter().all(|it| it.0.extension().unwrap() == "parquet"),
            "{}",
            files.len()
        );
        let footer = File::new(files[0].1.clone()).metadata;
        let mut keys = footer.file_metadata().key_value_metadata().unwrap().iter();
        assert!(keys.any(|it| (it.key.as_str(), it.value.as_deref()) == ("a", Some("b"))));
        let last = footer.row_group(0).columns().last().unwrap();
        assert_eq!(last.compression().to_string(), "SNAPPY");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_format_and_partitioning_holds_what_one_process_writes() {
    let workers = start([1, 0, 1]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "always");
    let groups = "SELECT k AS id, count(*) AS n, k % 3 AS p FROM t GROUP BY k";
    for (rows, format, rest) in [
        ("SELECT *, id % 4 AS p FROM t", "parquet", "PARTITIONED BY (p)"),
        ("SELECT *, id % 4 AS p FROM t ORDER BY p, id", "parquet", "PARTITIONED BY (p)"),
        (groups, "csv", "OPTIONS (delimiter ';', compression zstd)"),
        (groups, "json", "PARTITIONED BY (p) OPTIONS (compression gzip)"),
        (groups, "arrow", ""),
    ] {
        let read = async |writer: &Session| {
            let folder = Folder::new();
            let copy = format!("COPY ({rows}) TO '{}' STORED AS {format} {rest}", folder.path());
            let ran = writer.run(&copy).await;
            let all = format!("SELECT * FROM '{}' ORDER BY 1", folder.path());
            let read = sortie(0).args(["--format", "csv", "-c", &all]).output().unwrap();
            assert!(read.status.success() && read.stdout.len() > 5000, "{copy}: {read:?}");
            (read.stdout, ran)
        };
        let ((found, ran), (expected, _)) =
            (read(&spread.coordinator).await, read(&spread.oracle).await);
        let writers = ran.workers_with("PrepareExec", |it| it.metric("rows_written") > 0);
        assert_eq!(writers, addresses(&workers), "{}", ran.text());
        assert_same(&found, &expected, format);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_is_appended_to_overwritten_and_emptied() {
    let workers = start([1; 2]);
    let (spread, folder) = (Spread::ledger(cluster_of(&workers)).await, Folder::new());
    let (session, path) = (&spread.coordinator, folder.path());
    let table = "u (id BIGINT NOT NULL) STORED AS PARQUET WITH ORDER (id)";
    session.run(&format!("CREATE EXTERNAL TABLE {table} LOCATION '{path}'")).await;
    for (insert, ids) in [
        ("INTO u SELECT id FROM t WHERE id < 900", 0..900),
        ("INTO u SELECT id FROM t WHERE id >= 900", 0..2000),
        ("OVERWRITE u SELECT id + 5 FROM t", 5..2005),
    ] {
        let ran = session.run(&format!("INSERT {insert}")).await;
        assert_eq!(ran.encoded_on_gpus(), addresses(&workers), "{}", ran.text());
        assert_eq!(session.run("SELECT id FROM u ORDER BY id").await.ids(), Vec::from_iter(ids));
    }

    let before = contents(folder.0.path());
    let nothing = format!("COPY (SELECT id FROM t WHERE id % 9 > 8) TO '{path}' STORED AS PARQUET");
    assert!(session.error(&nothing).await.contains("already holds"));
    let error = session.error("INSERT OVERWRITE u SELECT nullif(id, 1500) FROM t").await;
    assert!(error.contains("non-nullable"), "{error}");
    until(|| contents(folder.0.path()) == before).await;

    session.run(&format!("{nothing} OPTIONS (overwrite true)")).await;
    assert_eq!((files_in(&folder).len(), rows_in(&folder).len()), (1, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_worker_or_a_cancelled_copy_leaves_the_folder_as_it_was() {
    let workers = start([1; 3]);
    let (spread, folder) = (Spread::ledger(cluster_of(&workers)).await, Folder::new());
    let copy = |rows: &str| {
        let (rows, path) = (format!("SELECT n, n % 3 AS p FROM ({rows})"), folder.path());
        let options = "OPTIONS (overwrite true, max_row_group_size 1000)";
        format!("COPY ({rows}) TO '{path}' STORED AS PARQUET PARTITIONED BY (p) {options}")
    };
    spread.coordinator.set("gpu.placement", "never");
    spread.coordinator.run(&copy("SELECT id * 3 AS n FROM t")).await;
    let (before, endless) = (contents(folder.0.path()), copy(ENDLESS));
    let all_are_writing = || {
        let new_folder = std::fs::read_dir(folder.0.path().join("p=2"));
        new_folder.is_ok_and(|files| files.count() >= 3)
    };

    tokio::select! {
        _ = spread.coordinator.run(&endless) => panic!("it has ended"),
        () = until(all_are_writing) => {}
    }
    until(|| !folder.0.path().join("p=2").exists() && !folder.0.path().join("p=1").exists()).await;
    assert!(contents(folder.0.path()) == before);

    let kill = async {
        until(all_are_writing).await;
        workers[1].signal(libc::SIGKILL);
    };
    let (error, ()) = tokio::join!(spread.coordinator.error(&endless), kill);
    assert!(error.contains(&format!("worker {} does not answer", workers[1].address)), "{error}");
    assert!(contents(folder.0.path()) == before);
}

/// A store stands for any folder that only some machines see.
#[tokio::test(flavor = "multi_thread")]
async fn the_coordinator_writes_where_a_worker_sees_another_folder() {
    let (url, store) = (Url::parse("memory://lake").unwrap(), Arc::new(InMemory::new()));
    let worker_with = |store: Arc<InMemory>| {
        let context = SessionContext::new();
        context.register_object_store(&url, store);
        Worker::start("127.0.0.1:0", None, context.state()).unwrap()
    };
    let elsewhere = Arc::new(InMemory::new());
    for (second, files) in [(store.clone(), 2), (elsewhere.clone(), 1)] {
        let workers = [worker_with(store.clone()), worker_with(second)];
        let cluster = Cluster::new(workers.iter().map(|it| it.address().to_string()), None);
        let spread = Spread::ledger(cluster.unwrap()).await;
        spread.coordinator.0.register_object_store(&url, store.clone());
        let rows = "SELECT * FROM t ORDER BY k, id";
        let copy =
            format!("COPY ({rows}) TO '{url}/out/' STORED AS PARQUET OPTIONS (overwrite true)");
        let ran = spread.coordinator.run(&copy).await;
        assert_eq!(ran.nodes("GpuWriteExec").len(), files, "{}", ran.text());

        let mut tables = Vec::new();
        for file in store.list(None).try_collect::<Vec<_>>().await.unwrap() {
            let bytes = store.get(&file.location).await.unwrap().bytes().await.unwrap();
            tables.push(File::new(bytes.into()).table());
        }
        assert_eq!(tables.len(), files);
        assert_same(&rows_of(&tables, &[0, 1, 2]), &spread.oracle.run(rows).await.rows(), rows);
    }
    assert!(elsewhere.list(None).try_next().await.unwrap().is_none());
}
