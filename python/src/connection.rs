//! A session, and its tables.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::MemTable;
use datafusion::common::plan_datafusion_err;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionConfig};
use futures::TryStreamExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use sortie::Cluster;
use sortie::connection::{Connection as Session, own_metadata};

use crate::query::{Query, collect};
use crate::{capsule, tasks};

/// Each batch costs microseconds per column to pass to Python. With DataFusion's 8,192 rows, that
/// would take as long as the GPU's whole query.
const BATCH_ROWS: usize = 1 << 16;

#[pyclass(frozen, module = "sortie._sortie")]
pub struct Connection(Session);

#[pymethods]
impl Connection {
    #[new]
    fn new(
        py: Python,
        options: Vec<(String, String)>,
        workers: Vec<String>,
        token: Option<String>,
    ) -> PyResult<Connection> {
        tasks::run(py, async move {
            let mut config = SessionConfig::from_env()?;
            if std::env::var_os("DATAFUSION_EXECUTION_BATCH_SIZE").is_none() {
                config = config.with_batch_size(BATCH_ROWS);
            }
            let session = Session::new(config, None)?;
            if !workers.is_empty() {
                Cluster::new(workers, token.as_deref())?.attach(&session.context);
            }
            for (option, value) in options {
                session.set(&option, &value).await?;
            }
            Ok(Connection(session))
        })
    }

    fn register_files(
        &self,
        py: Python,
        name: String,
        locations: Vec<String>,
        format: Option<String>,
        options: HashMap<String, String>,
    ) -> PyResult<()> {
        let session = self.0.clone();
        tasks::run(py, async move {
            session.register(&name, session.open(&locations, format.as_deref(), options).await?)
        })
    }

    fn register_stream(&self, name: String, stream: &Bound<PyCapsule>) -> PyResult<()> {
        let (session, (schema, batches)) = (self.0.clone(), capsule::import(stream)?);
        tasks::run(stream.py(), async move {
            let schema = Arc::new(Schema::clone(&schema).with_metadata(own_metadata(&schema)));
            let relabel = |batch: RecordBatch| {
                let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
                RecordBatch::try_new_with_options(
                    Arc::clone(&schema),
                    batch.columns().to_vec(),
                    &rows,
                )
            };
            let batches = batches.iter().flat_map(cut).map(relabel).collect::<Result<_, _>>()?;
            session.register(&name, Arc::new(MemTable::try_new(schema, vec![batches])?))
        })
    }

    /// Runs every statement but a query that comes last.
    fn sql(&self, py: Python, text: String) -> PyResult<Query> {
        let session = self.0.clone();
        tasks::run(py, async move {
            let mut statements = session.parse(&text)?;
            let last = statements.pop_back();
            let last = last.ok_or_else(|| plan_datafusion_err!("there is no statement"))?;
            for statement in statements {
                let mut batches = session.prepare(statement).await?.execute_stream().await?;
                while batches.try_next().await?.is_some() {}
            }
            let frame = session.prepare(last).await?;
            let frame = if runs_once(&frame) {
                session.context.read_batch(collect(frame).await?)?
            } else {
                frame
            };
            Ok(Query::new(frame))
        })
    }
}

/// DataFusion shares a table out among its threads by whole batches.
fn cut(batch: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    (0..rows).step_by(BATCH_ROWS).map(move |first| batch.slice(first, BATCH_ROWS.min(rows - first)))
}

fn runs_once(frame: &DataFrame) -> bool {
    use LogicalPlan::{Analyze, Copy, Ddl, DescribeTable, Dml, Explain, Statement};
    matches!(
        frame.logical_plan(),
        Analyze(_) | Copy(_) | Ddl(_) | DescribeTable(_) | Dml(_) | Explain(_) | Statement(_)
    )
}
