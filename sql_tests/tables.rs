//! The tables of a connection: those that threads share, and folders that change.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::common::config::ExtensionOptions;
use datafusion::error::Result;
use datafusion::prelude::SessionConfig;
use futures::future::try_join_all;
use sortie::GpuOptions;
use sortie::connection::Connection;

use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::random::Random;

/// The rows of the last statement.
async fn count(connection: &Connection, sql: &str) -> Result<usize> {
    let mut rows = 0;
    for statement in connection.parse(sql)? {
        let batches = connection.prepare(statement).await?.collect().await?;
        rows = batches.iter().map(|batch| batch.num_rows()).sum();
    }
    Ok(rows)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn a_table_is_replaced_in_one_step() {
    let (connection, folder) =
        (Connection::new(SessionConfig::new(), None).unwrap(), Folder::new());
    let file = folder.write("three.csv", b"n\n1\n2\n3\n").display().to_string();
    count(&connection, "CREATE SCHEMA s").await.unwrap();
    let threads = (0..8).map(|thread| {
        let (connection, file) = (connection.clone(), file.clone());
        tokio::spawn(async move {
            let files = connection
                .open(std::slice::from_ref(&file), None, Default::default())
                .await
                .unwrap();
            for round in 0..8 {
                let name = ["t", "s.t"][round % 2];
                let definition = match thread % 4 {
                    0 => format!("OR REPLACE TABLE {name} AS SELECT * FROM range(3)"),
                    1 => format!("OR REPLACE VIEW {name} AS VALUES (1), (2), (3)"),
                    2 => {
                        format!("OR REPLACE EXTERNAL TABLE {name} STORED AS CSV LOCATION '{file}'")
                    }
                    _ => format!("TABLE IF NOT EXISTS {name}{round} AS SELECT * FROM range(3)"),
                };
                count(&connection, &format!("CREATE {definition}")).await.unwrap();
                connection.register("t", files.clone()).unwrap();
                assert_eq!(count(&connection, "SELECT * FROM t").await.unwrap(), 3);
            }
        })
    });
    try_join_all(threads).await.unwrap();
    assert_eq!(count(&connection, "SELECT * FROM s.t").await.unwrap(), 3);
}

#[tokio::test]
async fn a_replacement_that_fails_leaves_the_old_table() {
    let connection = Connection::new(SessionConfig::new(), None).unwrap();
    let run = |sql| count(&connection, sql);
    run("CREATE TABLE t AS SELECT * FROM range(3)").await.unwrap();
    for (sql, cause) in [
        ("CREATE OR REPLACE TABLE t AS SELECT 1 / value FROM t", "Divide by zero"),
        ("CREATE OR REPLACE TABLE nowhere.t AS SELECT 1", "no schema datafusion.nowhere"),
        ("CREATE TABLE t AS SELECT 1", "already exists"),
    ] {
        let error = run(sql).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let edges = "SELECT * FROM bfs('t', 'value', 'value', 1)";
    let sql = format!("CREATE OR REPLACE TABLE t AS {edges}; SELECT * FROM t");
    assert_eq!(count(&connection, &sql).await.unwrap(), 1);
}

fn parquet_of(rows: usize) -> Vec<u8> {
    encode(&Random::new(1).table(&[], rows), row_groups_of(100))
}

#[tokio::test(flavor = "multi_thread")]
async fn each_query_sees_a_folder_of_many_files_as_it_is_now() {
    let (connection, folder) =
        (Connection::new(SessionConfig::new(), None).unwrap(), Folder::new());
    let name = |file: usize| format!("{}/{file} é.parquet", file % 2);
    let paths = Vec::from_iter((0..300).map(|file| folder.write(&name(file), &parquet_of(2))));
    let table = connection.open(&[folder.path()], None, Default::default()).await.unwrap();
    connection.register("t", table).unwrap();
    let rows = async |sql| count(&connection, sql).await.unwrap();
    assert_eq!(rows("SELECT * FROM t").await, 600);

    fs::remove_file(&paths[7]).unwrap();
    folder.write("1/new.parquet", &parquet_of(5));
    folder.write("1/unfinished.parquet#1", b"PAR1");
    assert_eq!(rows("SELECT * FROM t").await, 603);

    // Only the time of the last change tells this version from the one whose footer is cached.
    let ids = |ids: [i64; 2]| {
        let ids = Arc::new(Int64Array::from(ids.to_vec())) as ArrayRef;
        encode(&RecordBatch::try_from_iter([("id", ids)]).unwrap(), row_groups_of(100))
    };
    fs::write(&paths[0], ids([0, 1])).unwrap();
    assert_eq!(rows("SELECT * FROM t WHERE id > 50").await, 0);
    let before = fs::metadata(&paths[0]).unwrap();
    tokio::time::sleep(Duration::from_millis(20)).await;
    fs::write(&paths[0], ids([60, 61])).unwrap();
    let file = fs::File::options().write(true).open(&paths[0]).unwrap();
    file.set_modified(before.modified().unwrap()).unwrap();
    assert_eq!(file.metadata().unwrap().len(), before.len());
    assert_eq!(rows("SELECT * FROM t WHERE id > 50").await, 2);
}

#[tokio::test]
async fn a_listing_follows_links_but_not_in_a_loop() {
    let connection = Connection::new(SessionConfig::new(), None).unwrap();
    let (folder, elsewhere) = (Folder::new(), Folder::new());
    let root = folder.0.path();
    folder.write("a.parquet", &parquet_of(1));
    symlink(elsewhere.write("b.parquet", &parquet_of(10)), root.join("b.parquet")).unwrap();
    symlink(elsewhere.0.path(), root.join("more")).unwrap();
    symlink("nowhere", root.join("broken.parquet")).unwrap();
    let rows = async |pattern| {
        count(&connection, &format!("SELECT * FROM '{}/{pattern}'", root.display())).await
    };
    assert_eq!((rows("").await.unwrap(), rows("*.parquet").await.unwrap()), (21, 11));

    symlink(root, elsewhere.0.path().join("back")).unwrap();
    let error = rows("").await.unwrap_err().to_string();
    assert!(error.contains("its links form a loop"), "{error}");
}

#[tokio::test]
async fn reset_gives_an_option_its_default() {
    let connection = Connection::new(SessionConfig::new(), None).unwrap();
    let changed = "SELECT * FROM information_schema.df_settings \
                   WHERE name = 'gpu.memory_limit' AND value = '1G' \
                   OR name = 'gpu.placement' AND value <> 'auto'";
    let after = async |sql| count(&connection, &format!("{sql}; {changed}")).await;
    assert_eq!(after("SET gpu.placement = never; SET gpu.memory_limit = '1G'").await.unwrap(), 2);
    assert_eq!(after("RESET gpu.placement").await.unwrap(), 1);
    assert_eq!(after("RESET gpu.memory_limit").await.unwrap(), 0);
    for option in GpuOptions::default().entries() {
        count(&connection, &format!("RESET {}", option.key)).await.unwrap();
    }
    let error = after("RESET gpu.nope").await.unwrap_err().to_string();
    assert!(error.contains("there is no option gpu.nope"), "{error}");
}

#[tokio::test]
async fn a_copy_to_a_name_without_an_ending_says_what_it_lacks() {
    let (connection, folder) =
        (Connection::new(SessionConfig::new(), None).unwrap(), Folder::new());
    for name in ["out/", "out"] {
        let sql = format!("COPY (SELECT 1) TO '{}/{name}'", folder.0.path().display());
        let error = count(&connection, &sql).await.unwrap_err().to_string();
        assert!(error.contains(&format!("{name}' STORED AS PARQUET")), "{error}");
    }
}
