//! `COPY` and `INSERT` in an embedder's session. Plain DataFusion reads back what they write.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use datafusion::arrow::datatypes::DataType;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::object_store::memory::InMemory;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionContext;
use futures::StreamExt;
use sortie::SessionStateBuilderExt;

use crate::support::files::{Folder, Gate, until};
use crate::support::random::Random;
use crate::support::{Session, assert_same};

fn session() -> Session {
    Session::with(&[("gpu.placement", "never")])
}

/// All files and folders below `folder`, by name, with the contents of the files.
pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        all.extend(path.is_dir().then(|| contents(&path)).into_iter().flatten());
        all.insert(path.clone(), std::fs::read(path).unwrap_or_default());
    }
    all
}

async fn ids_in(path: &str) -> Vec<i64> {
    Session::plain().run(&format!("SELECT id FROM '{path}' ORDER BY id")).await.ids()
}

#[tokio::test]
async fn a_folder_with_data_needs_overwrite_or_append() {
    let (session, folder) = (session(), Folder::new());
    let path = folder.path();
    folder.write("README.md", b"Trips");
    let copy = |id: i64, rest: &str| {
        format!("COPY (SELECT {id} AS id, {id} AS k) TO '{path}' STORED AS PARQUET {rest}")
    };
    let all = format!("{path}*.parquet");
    session.run(&copy(1, "")).await;
    assert!(session.error(&copy(2, "")).await.contains("OPTIONS (overwrite true)"));
    session.run(&copy(3, "OPTIONS (append true)")).await;
    assert_eq!(ids_in(&all).await, [1, 3]);
    assert!(
        session
            .error(&copy(4, "PARTITIONED BY (k) OPTIONS (append true)"))
            .await
            .contains("partitioned by")
    );
    session.run(&copy(5, "PARTITIONED BY (k) OPTIONS (overwrite true)")).await;
    session.run(&copy(6, "OPTIONS (overwrite true)")).await;
    assert_eq!((ids_in(&all).await, contents(folder.0.path()).len()), (vec![6], 2));

    folder.write("thesis.tex", b"\\begin");
    assert!(session.error(&copy(7, "OPTIONS (overwrite true)")).await.contains("thesis.tex"));
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_copies_to_one_folder_only_one_succeeds() {
    let (session, folder) = (session(), Folder::new());
    let copy = format!(
        "COPY (SELECT value AS id FROM range(20000)) TO '{}' STORED AS PARQUET",
        folder.path()
    );
    let (first, second) = tokio::join!(session.try_run(&copy), session.try_run(&copy));
    assert!(first.is_ok() != second.is_ok());
    assert_eq!(ids_in(&format!("{}*.parquet", folder.path())).await.len(), 20_000);
}

#[tokio::test]
async fn sorted_rows_make_files_of_consecutive_ranges_and_of_the_target_size() {
    for partitions in ["", "PARTITIONED BY (k)"] {
        let (session, folder) = (Session::gpu(), Folder::new());
        let rows = "SELECT value * 7919 % 20011 AS id, 1 AS k FROM range(20011) ORDER BY id";
        let options = "OPTIONS (file_size_bytes '32K', compression uncompressed)";
        session
            .run_on_gpu(&format!(
                "COPY ({rows}) TO '{}' STORED AS PARQUET {partitions} {options}",
                folder.path()
            ))
            .await;
        let files = Vec::from_iter(
            contents(folder.0.path()).into_iter().filter(|(path, _)| path.is_file()),
        );
        let mut ids = Vec::new();
        for (number, (path, bytes)) in files.iter().enumerate() {
            assert!(
                (21 << 10..43 << 10).contains(&bytes.len()) || number + 1 == files.len(),
                "{}",
                bytes.len()
            );
            ids.extend(
                Session::plain().run(&format!("SELECT id FROM '{}'", path.display())).await.ids(),
            );
        }
        assert!(files.len() > 4 && ids.into_iter().eq(0..20_011));
    }
}

#[tokio::test]
async fn a_copy_that_fails_in_one_partition_changes_nothing() {
    let (session, folder) = (session(), Folder::new());
    let copy = |keys: &str| {
        let options = "STORED AS PARQUET PARTITIONED BY (k) OPTIONS (overwrite true)";
        format!("COPY (SELECT 1 AS id, unnest([{keys}]) AS k) TO '{}' {options}", folder.path())
    };
    session.run(&copy("'a'")).await;
    std::fs::write(folder.0.path().join("k=c"), "").unwrap();
    let before = contents(folder.0.path());
    assert!(session.error(&copy("'a', 'b', 'c', 'd'")).await.contains("k=c"));
    assert!(session.error(&copy("'b', '__HIVE_DEFAULT_PARTITION__'")).await.contains("for NULL"));
    assert_eq!(contents(folder.0.path()), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_copy_leaves_nothing() {
    let (session, folder) = (session(), Folder::new());
    let rows = "SELECT value AS id, value / 100000 AS k FROM range(1000000000000)";
    let copy = format!("COPY ({rows}) TO '{}out/' STORED AS CSV PARTITIONED BY (k)", folder.path());
    let mut running =
        execute_stream(session.plan(&copy).await.unwrap(), session.0.task_ctx()).unwrap();
    let has_begun = || folder.0.path().join("out").exists();
    tokio::select! {
        () = until(has_begun) => drop(running),
        _ = running.next() => panic!("the rows have no end"),
    }
    until(|| !has_begun() && session.0.runtime_env().memory_pool.reserved() == 0).await;
}

#[tokio::test]
async fn partitions_keep_their_rows_and_their_order_in_little_memory() {
    let types = ["Utf8View", "List(Int32)", "Dictionary(Int8, Utf8)"]
        .map(|it| it.parse::<DataType>().unwrap());
    for (seed, key) in
        ["id % 300", "id / 500", "id / 700 % 3", "nullif(id * id % 7, 1)"].iter().enumerate()
    {
        let table = Random::new(seed as u64).table(&types, 6000);
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(1 << 20, 1.0).build_arc().unwrap();
        let state = SessionStateBuilder::new().with_default_features().with_runtime_env(runtime);
        let session = Session(SessionContext::new_with_state(state.with_gpu().build()));
        let batches = (0..6000).step_by(250).map(|first| table.slice(first, 250)).collect();
        session.register("t", vec![batches]);
        session.set("datafusion.execution.target_partitions", 1);
        Gate::install(&session, "memory://", InMemory::new());
        let rows = format!("SELECT *, {key} AS k FROM t");
        session
            .run(&format!("COPY ({rows}) TO 'memory:///out/' STORED AS PARQUET PARTITIONED BY (k)"))
            .await;
        assert_eq!(session.0.runtime_env().memory_pool.reserved(), 0);

        let stock = session.stock();
        session.run("CREATE EXTERNAL TABLE out STORED AS PARQUET LOCATION 'memory:///out/'").await;
        let ids = stock.run("SELECT id FROM out").await.ids();
        let keys = stock.run("SELECT coalesce(k::BIGINT, -1) FROM out").await.ids();
        assert!(
            (1..ids.len()).all(|at| keys[at - 1] != keys[at] || ids[at - 1] < ids[at]),
            "{key}"
        );
        let compare = |table: &str| format!("SELECT id, c0, c1, c2, k::BIGINT FROM {table}");
        let mut sides = [
            stock.run(&compare("out")).await.rows(),
            stock.run(&compare(&format!("({rows})"))).await.rows(),
        ];
        sides.iter_mut().for_each(|rows| rows.sort());
        assert_same(&sides[0], &sides[1], key);
    }
}

#[tokio::test]
async fn an_insert_into_a_listing_table_appends_or_overwrites() {
    let (session, folder) = (session(), Folder::new());
    let table = "t (id BIGINT, k BIGINT) STORED AS PARQUET PARTITIONED BY (k) WITH ORDER (id)";
    session.run(&format!("CREATE EXTERNAL TABLE {table} LOCATION '{}'", folder.path())).await;
    for (statement, expected) in [
        ("INTO t VALUES (2, NULL), (1, NULL), (3, 0)", vec![1, 2]),
        ("INTO t VALUES (4, NULL)", vec![1, 2, 4]),
        ("OVERWRITE t SELECT -id, k FROM t WHERE id > 1", vec![-4, -2]),
    ] {
        session.run(&format!("INSERT {statement}")).await;
        assert_eq!(
            session.run("SELECT id FROM t WHERE k IS NULL ORDER BY id").await.ids(),
            expected
        );
    }
}
