//! One run of a query, whose stream one consumer takes and may read over many calls.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use sortie::connection::expand_views;

use crate::errors::ProgrammingError;
use crate::rows::{Mailbox, Rows};
use crate::{capsule, notes, tasks};

#[pyclass(frozen, module = "sortie._sortie")]
pub struct Run {
    /// The stream takes the plan, so that releasing the stream frees what the operators hold.
    plan: Mutex<Option<Arc<dyn ExecutionPlan>>>,
    context: Arc<TaskContext>,
    mailbox: Mailbox,
}

impl Run {
    pub fn new(plan: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Run {
        Run { plan: Mutex::new(Some(plan)), context, mailbox: Mailbox::default() }
    }
}

#[pymethods]
impl Run {
    /// The rows as a C stream. Without `views`, its strings and binaries have offsets instead.
    fn stream<'py>(&self, py: Python<'py>, views: bool) -> PyResult<Bound<'py, PyCapsule>> {
        let plan = self.plan.lock().take();
        let plan =
            plan.ok_or_else(|| ProgrammingError::new_err("the rows have been read already"))?;
        let plan = if views { plan } else { tasks::run(py, async move { expand_views(&plan) })? };
        let mailbox = Some(Arc::clone(&self.mailbox));
        capsule::export(py, Rows::new(plan, Arc::clone(&self.context), mailbox))
    }

    /// Calls `read`, which pulls the stream. If the query fails, raises that and not the reader's echo.
    fn guard<'py>(&self, read: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let outcome = read.call0();
        notes::deliver(read.py())?;
        let failure = self.mailbox.lock().take();
        failure.map_or(outcome, Err)
    }
}
