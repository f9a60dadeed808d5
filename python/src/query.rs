//! A planned query. It runs anew for each reader.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::util::display::FormatOptions;
use datafusion::arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::error::Result;
use datafusion::prelude::DataFrame;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::rows::{Mailbox, Rows};
use crate::{capsule, notes, tasks};

#[pyclass(frozen, module = "sortie._sortie")]
pub struct Query {
    frame: Arc<DataFrame>,
    mailbox: Option<Mailbox>,
}

impl Query {
    pub fn new(frame: DataFrame) -> Query {
        Query { frame: Arc::new(frame), mailbox: None }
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
        let frame = Arc::clone(&self.frame);
        let plan = tasks::run(py, async move { frame.create_physical_plan().await })?;
        capsule::export(py, Rows::new(plan, Arc::new(self.frame.task_ctx()), self.mailbox.clone()))
    }

    /// Calls `consumer` with this query. If the query fails, raises that and not the consumer's echo.
    fn feed<'py>(&self, consumer: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let mailbox = Mailbox::default();
        let watched = Query { frame: Arc::clone(&self.frame), mailbox: Some(Arc::clone(&mailbox)) };
        let outcome = consumer.call1((watched,));
        notes::deliver(consumer.py())?;
        let failure = mailbox.lock().take();
        failure.map_or(outcome, Err)
    }

    fn explain(&self, py: Python, analyze: bool) -> PyResult<String> {
        let frame = Arc::clone(&self.frame);
        tasks::run(py, async move {
            let plans = collect(Arc::unwrap_or_clone(frame).explain(false, analyze)?).await?;
            let physical = plans.column(1).as_string::<i32>().iter().flatten().next_back();
            Ok(physical.unwrap_or_default().trim_end().to_string())
        })
    }

    /// The first `rows` rows as a table.
    fn preview(&self, py: Python, rows: usize) -> PyResult<String> {
        let frame = Arc::clone(&self.frame);
        if frame.schema().fields().is_empty() {
            return Ok("(no result)".to_string());
        }
        tasks::run(py, async move {
            let head = collect(Arc::unwrap_or_clone(frame).limit(0, Some(rows + 1))?).await?;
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

/// A small result, as one batch.
pub async fn collect(frame: DataFrame) -> Result<RecordBatch> {
    let planned = Arc::clone(frame.schema().inner());
    let batches = frame.collect().await?;
    Ok(concat_batches(&batches.first().map_or(planned, RecordBatch::schema), &batches)?)
}
