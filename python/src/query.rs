//! A planned query. It runs anew for each reader.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::arrow::util::display::FormatOptions;
use datafusion::arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{self, ExecutionPlan};
use datafusion::prelude::DataFrame;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use sortie::connection::{copy_to_parquet, end_on_device, export};

use crate::device_column::DeviceColumn;
use crate::progress::Progress;
use crate::rows::Rows;
use crate::run::Run;
use crate::{batch_size, capsule, tasks};

#[pyclass(frozen, module = "sortie._sortie")]
pub struct Query {
    frame: Arc<DataFrame>,
    /// How many rows the statement wrote or changed, if it is of a kind that does.
    #[pyo3(get)]
    rows_changed: Option<u64>,
}

impl Query {
    pub fn new(frame: DataFrame, rows_changed: Option<u64>) -> Query {
        Query { frame: Arc::new(frame), rows_changed }
    }

    fn plan(&self, py: Python) -> PyResult<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
        let frame = Arc::clone(&self.frame);
        tasks::run(py, async move { batch_size::plan(&frame).await })
    }
}

#[pymethods]
impl Query {
    /// The protocol lets a producer ignore the requested schema.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let (plan, context) = self.plan(py)?;
        capsule::export(py, Rows::new(plan, context, None))
    }

    /// Settles the tables' contents for one run, which starts when its stream is first pulled.
    fn start(&self, py: Python) -> PyResult<Run> {
        self.plan(py).map(|(plan, context)| Run::new(plan, context))
    }

    #[getter]
    fn has_columns(&self) -> bool {
        !self.frame.schema().fields().is_empty()
    }

    /// Returns the number of rows written.
    fn write_parquet(
        &self,
        py: Python,
        target: String,
        partition_by: Vec<String>,
        options: HashMap<String, String>,
    ) -> PyResult<Option<u64>> {
        let frame = Arc::clone(&self.frame);
        tasks::run_reporting(py, |progress| async move {
            let copy =
                copy_to_parquet(Arc::unwrap_or_clone(frame), &target, partition_by, options)?;
            Ok(count_in(&collect(copy, &progress).await?))
        })
    }

    /// Runs the query, and returns its columns with their names.
    fn to_device(&self, py: Python) -> PyResult<Vec<(String, DeviceColumn)>> {
        let frame = Arc::clone(&self.frame);
        let columns = tasks::run_reporting(py, |progress| async move {
            let (fields, mut names) = (frame.schema().fields(), HashSet::new());
            if let Some(name) = fields.iter().map(|it| it.name()).find(|name| !names.insert(*name))
            {
                return plan_err!("two columns are named '{name}'. Rename one with AS.");
            }
            let (plan, context) = (frame.create_physical_plan().await?, Arc::new(frame.task_ctx()));
            let (plan, device) = end_on_device(&plan, context.session_config().options())?;
            progress.follow(&plan);
            export(plan, device, context).await
        })?;
        let named =
            columns.into_iter().map(|it| (it.field.name().clone(), DeviceColumn(it.into())));
        Ok(named.collect())
    }

    fn explain(&self, py: Python, analyze: bool) -> PyResult<String> {
        let frame = Arc::clone(&self.frame);
        tasks::run_reporting(py, |progress| async move {
            let plans =
                collect(Arc::unwrap_or_clone(frame).explain(false, analyze)?, &progress).await?;
            let physical = plans.column(1).as_string::<i32>().iter().flatten().next_back();
            Ok(physical.unwrap_or_default().trim_end().to_string())
        })
    }

    /// The first `rows` rows as a table.
    fn preview(&self, py: Python, rows: usize) -> PyResult<String> {
        let frame = Arc::clone(&self.frame);
        if !self.has_columns() {
            return Ok("(no result)".to_string());
        }
        tasks::run_reporting(py, |progress| async move {
            let head =
                collect(Arc::unwrap_or_clone(frame).limit(0, Some(rows + 1))?, &progress).await?;
            let shown = [head.slice(0, rows.min(head.num_rows()))];
            let options = FormatOptions::default().with_null("NULL").with_types_info(true);
            let table = pretty_format_batches_with_options(&shown, &options)?;
            Ok(match head.num_rows() {
                found if found > rows => format!("{table}\n(the first {rows} rows)"),
                _ => table.to_string(),
            })
        })
    }
}

/// The number in the result of a statement that writes or changes rows.
pub fn count_in(result: &RecordBatch) -> Option<u64> {
    result.columns().first()?.as_primitive_opt::<UInt64Type>()?.iter().sum()
}

/// A small result, as one batch.
pub async fn collect(frame: DataFrame, progress: &Progress) -> Result<RecordBatch> {
    let planned = Arc::clone(frame.schema().inner());
    let (plan, context) = batch_size::plan(&frame).await?;
    progress.follow(&plan);
    let batches = physical_plan::collect(Arc::clone(&plan), context).await?;
    Ok(concat_batches(&batches.first().map_or(planned, RecordBatch::schema), &batches)?)
}
