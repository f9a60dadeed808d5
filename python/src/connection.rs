//! A session, and its tables.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::types::NativeType;
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{DataFrame, SessionConfig};
use futures::TryStreamExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use sortie::Cluster;
use sortie::connection::{
    Bindings, Connection as Session, StreamedTable, has_placeholders, own_metadata,
};

use crate::batch_size::{self, BATCH_ROWS};
use crate::producer::PythonProducer;
use crate::query::{Query, collect, count_in};
use crate::{capsule, host, tasks, values};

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
            let config = batch_size::with_default(SessionConfig::from_env()?, !workers.is_empty());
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
            session.register(&name, in_memory(as_table(&schema), &batches)?)
        })
    }

    /// Registers Parquet files if we read them with the columns of the stream `like`, and tells
    /// whether we do. The layouts of those columns may differ.
    fn register_parquet_like(
        &self,
        name: String,
        files: Vec<String>,
        like: &Bound<PyCapsule>,
    ) -> PyResult<bool> {
        let (session, (schema, _)) = (self.0.clone(), capsule::import(like)?);
        tasks::run(like.py(), async move {
            let Ok(table) = session.open(&files, Some("parquet"), HashMap::new()).await else {
                return Ok(false);
            };
            let meaning = |it: &Arc<Field>| (it.name().clone(), NativeType::from(it.data_type()));
            if !table.schema().fields().iter().map(meaning).eq(schema.fields().iter().map(meaning))
            {
                return Ok(false);
            }
            session.register(&name, table).map(|()| true)
        })
    }

    /// Registers a table with the columns of the stream `like`. Each scan calls `produce`.
    fn register_producer(
        &self,
        name: String,
        produce: Py<PyAny>,
        like: &Bound<PyCapsule>,
    ) -> PyResult<()> {
        let (session, schema) = (self.0.clone(), as_table(&capsule::import(like)?.0));
        let table = StreamedTable { schema, producer: Arc::new(PythonProducer(Arc::new(produce))) };
        tasks::run(like.py(), async move {
            if table.schema.fields().is_empty() {
                return plan_err!("the source of the table '{name}' has no columns");
            }
            session.register(&name, Arc::new(table))
        })
    }

    /// Runs every statement but a query that comes last. The `parameters` are the last one's.
    fn sql(&self, py: Python, text: String, parameters: &Bound<PyAny>) -> PyResult<Query> {
        let (session, parameters) = (self.0.clone(), values::parameters(parameters)?);
        tasks::run_reporting(py, |progress| async move {
            let mut statements = session.parse(&text)?;
            let last = statements.pop_back();
            let mut last = last.ok_or_else(|| plan_datafusion_err!("there is no statement"))?;
            if statements.iter_mut().any(has_placeholders) {
                return plan_err!("only the last statement can have parameters");
            }
            let bindings = Bindings::new(&mut last, parameters)?;
            for statement in statements {
                let frame = session.prepare(statement).await?;
                let (plan, context) = batch_size::plan(&frame).await?;
                progress.follow(&plan);
                let mut batches = execute_stream(Arc::clone(&plan), context)?;
                while batches.try_next().await?.is_some() {}
            }
            let frame = session.prepare_with(last, bindings).await?;
            if !runs_once(&frame) {
                return Ok(Query::new(frame, None));
            }
            let writes = matches!(frame.logical_plan(), LogicalPlan::Copy(_) | LogicalPlan::Dml(_));
            let result = collect(frame, &progress).await?;
            let rows_changed = count_in(&result).filter(|_| writes);
            Ok(Query::new(session.context.read_batch(result)?, rows_changed))
        })
    }

    /// The query that the `datafusion` package has serialized, and whether it scans a folder. `tables`
    /// has a stream for each table that it has numbered.
    fn decode(
        &self,
        py: Python,
        plan: Vec<u8>,
        tables: Vec<Bound<PyCapsule>>,
    ) -> PyResult<(Query, bool)> {
        let context = self.0.context.clone();
        let tables = tables.iter().map(capsule::import).collect::<PyResult<Vec<_>>>()?;
        tasks::run(py, async move {
            let tables = tables.into_iter().map(|(schema, batches)| in_memory(schema, &batches));
            let plan = host::decode(&plan, tables.collect::<Result<_>>()?, &context.task_ctx())?;
            let scans_a_folder = host::scans_a_folder(&plan)?;
            let frame = DataFrame::new(context.state(), plan);
            if runs_once(&frame) {
                return plan_err!("the statement is no query");
            }
            Ok((Query::new(frame, None), scans_a_folder))
        })
    }
}

fn in_memory(schema: SchemaRef, batches: &[RecordBatch]) -> Result<Arc<dyn TableProvider>> {
    let relabel = |batch: RecordBatch| {
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(Arc::clone(&schema), batch.columns().to_vec(), &rows)
    };
    let batches = batches.iter().flat_map(cut).map(relabel).collect::<Result<_, _>>()?;
    Ok(Arc::new(MemTable::try_new(schema, vec![batches])?))
}

fn as_table(schema: &Schema) -> SchemaRef {
    Arc::new(schema.clone().with_metadata(own_metadata(schema)))
}

/// DataFusion shares a table out among its threads by whole batches.
pub fn cut(batch: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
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
