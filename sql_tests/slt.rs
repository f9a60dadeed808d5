//! Runs the sqllogictest files in `cases/`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::DataFusionError;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::corrections::check_sortie;
use crate::support::files::{encode, row_groups_of};
use crate::support::{Ran, Session};

/// Fails any query that does not use the GPU.
struct OnGpu(Session);

#[async_trait]
impl AsyncDB for OnGpu {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        let ran = self.0.try_run(sql).await?;
        if !sql.starts_with("SELECT") {
            return Ok(DBOutput::StatementComplete(0));
        }
        assert!(ran.used_the_gpu(), "{sql} did not run on the GPU:\n{}", ran.text());
        Ok(output_of(&ran))
    }

    async fn shutdown(&mut self) {}
}

pub fn output_of(ran: &Ran) -> DBOutput<DefaultColumnType> {
    let types = vec![DefaultColumnType::Any; ran.plan.schema().fields().len()];
    DBOutput::Rows { types, rows: ran.batches.iter().flat_map(cells).collect() }
}

pub fn cells(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::default().with_null("NULL");
    let cell = |column: &ArrayRef, row| match ArrayFormatter::try_new(column, &options)
        .unwrap()
        .value(row)
        .to_string()
    {
        text if text.is_empty() => "(empty)".to_string(),
        text => text,
    };
    let row = |row| batch.columns().iter().map(|column| cell(column, row)).collect();
    (0..batch.num_rows()).map(row).collect()
}

/// With tiny chunks and batches too, so that each INSERT meets a top-k's bound.
async fn run_cases(file: &str) {
    for (partitions, chunk_rows, batch_size) in [(4, 0, 8192), (1, 2, 3)] {
        let session = Session::gpu();
        session.set("datafusion.execution.target_partitions", partitions);
        session.set("datafusion.execution.batch_size", batch_size);
        session.set("gpu.chunk_rows", chunk_rows);
        let mut runner = Runner::new(|| async { Ok(OnGpu(session.clone())) });
        let outcome = runner.run_file_async(format!("sql_tests/cases/{file}")).await;
        outcome.unwrap_or_else(|error| panic!("{}", error.display(false)));
    }
}

#[tokio::test]
async fn order_by() {
    run_cases("order_by.slt").await;
}

#[tokio::test]
async fn windows() {
    run_cases("windows.slt").await;
}

#[tokio::test]
async fn groups() {
    run_cases("groups.slt").await;
}

#[tokio::test]
async fn holistic() {
    run_cases("holistic.slt").await;
}

#[tokio::test]
async fn bfs() {
    run_cases("bfs.slt").await;
}

#[test]
fn whole_queries() {
    check_sortie("../cases/whole_queries", |folder| {
        for (lot, ids) in
            [("7", vec![1]), ("12", vec![3]), ("__HIVE_DEFAULT_PARTITION__", vec![2, 4])]
        {
            let folder = folder.join(format!("hive_null_folder/lot={lot}"));
            std::fs::create_dir_all(&folder).unwrap();
            let rows =
                RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(ids)) as _)]).unwrap();
            std::fs::write(folder.join("0.parquet"), encode(&rows, row_groups_of(9))).unwrap();
        }
    });
}

#[test]
fn names() {
    check_sortie("../cases/names", |_| {});
}
