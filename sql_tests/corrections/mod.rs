//! Each correction has a sqllogictest file here with SQL's answers. `sortie` must give them on the
//! CPU and on the GPU, with one partition and with four, and plain DataFusion must miss at least one.
//!
//! The GPU's runs are under `gpu.placement = require`. A record can be limited to some runs with
//! `onlyif` or `skipif` and one of the labels `cpu`, `gpu` and `stock`. `${FILES}` is a new folder
//! for each run, given `control substitution on`.

/// Declares a test for each named file in the folder `$area`.
macro_rules! corrected {
    ($area:ident: $($name:ident),+ $(,)?) => {$(
        #[test]
        fn $name() {
            let file = concat!(stringify!($area), "/", stringify!($name));
            $crate::corrections::check(file, |_| {});
        }
    )+};
}

mod aggregates;
mod categories;
mod joined_dictionaries;
mod orderings;
pub mod parquet;
mod simplifications;
mod subqueries;
mod syntax;
mod windows;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::collect;
use sortie::connection::Connection;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::slt::output_of;
use crate::support::{Ran, Session};

/// The files in these folders go through what the shell and Python add to a session.
const NEED_A_CONNECTION: [&str; 2] = ["syntax/", "../cases/"];

/// A session, and the connection through which its statements go, if any.
struct Engine(Session, Option<Connection>);

#[async_trait]
impl AsyncDB for Engine {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        let Some(connection) = &self.1 else { return Ok(output_of(&self.0.try_run(sql).await?)) };
        let statement = connection.parse(sql)?.pop_front().unwrap();
        let plan = connection.prepare(statement).await?.create_physical_plan().await?;
        let batches = collect(plan.clone(), connection.context.task_ctx()).await?;
        Ok(output_of(&Ran { plan, batches }))
    }

    async fn shutdown(&mut self) {}
}

/// Checks `sortie` against `file`, and that stock fails it. `write_files` fills `${FILES}`.
pub fn check(file: &str, write_files: impl Fn(&Path)) {
    check_sortie(file, &write_files);
    let fails_on_stock = |partitions| {
        let run = || run(file, "stock", partitions, &write_files);
        !matches!(catch_unwind(AssertUnwindSafe(run)), Ok(Ok(())))
    };
    assert!(
        [1, 4].into_iter().any(fails_on_stock),
        "plain DataFusion passes {file}.slt, so its correction can be deleted"
    );
}

/// Checks `sortie` alone against `file`.
pub fn check_sortie(file: &str, write_files: impl Fn(&Path)) {
    for (label, partitions) in [("cpu", 1), ("cpu", 4), ("gpu", 1), ("gpu", 4)] {
        if let Err(error) = run(file, label, partitions, &write_files) {
            panic!("on the {label} with {partitions} partitions: {error}");
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn run(
    file: &str,
    label: &str,
    partitions: usize,
    write_files: &dyn Fn(&Path),
) -> Result<(), String> {
    let session = match label {
        "cpu" => Session::with(&[("gpu.placement", "never")]),
        "gpu" => Session::gpu(),
        _ => Session::plain(),
    };
    session.set("datafusion.execution.target_partitions", partitions);
    let files = tempfile::tempdir().unwrap();
    write_files(files.path());
    let config = session.0.copied_config().with_create_default_catalog_and_schema(true);
    let connection = (NEED_A_CONNECTION.iter().any(|folder| file.starts_with(folder))
        && label != "stock")
        .then(|| Connection::new(config, None).unwrap());
    let mut runner = Runner::new(|| async { Ok(Engine(session.clone(), connection.clone())) });
    runner.add_label(label);
    runner.set_var("FILES".to_string(), files.path().display().to_string());
    let outcome = runner.run_file_async(format!("sql_tests/corrections/{file}.slt")).await;
    outcome.map_err(|error| error.display(false).to_string())
}
