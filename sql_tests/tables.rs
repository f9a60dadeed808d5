//! The tables of a connection that threads share.

use datafusion::error::Result;
use datafusion::prelude::SessionConfig;
use futures::future::try_join_all;
use sortie::connection::Connection;

use crate::support::files::Folder;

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
