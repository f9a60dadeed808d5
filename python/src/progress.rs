//! Tells Python how far the work that a thread waits for has come.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;
use pyo3::prelude::*;
use sortie::connection::rows_read;

thread_local! {
    static LISTENER: RefCell<Option<Py<PyAny>>> = const { RefCell::new(None) };
}

/// Makes this thread call `listener` with the rows read so far, now and then while it waits.
/// Returns the listener that it had before.
#[pyfunction]
pub fn listen(listener: Option<Py<PyAny>>) -> Option<Py<PyAny>> {
    LISTENER.replace(listener)
}

/// Where a task leaves the plan that it runs, for the thread that waits for it.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<Option<Weak<dyn ExecutionPlan>>>>);

impl Progress {
    pub fn follow(&self, plan: &Arc<dyn ExecutionPlan>) {
        *self.0.lock() = Some(Arc::downgrade(plan));
    }

    pub fn report(&self, py: Python) -> PyResult<()> {
        let listener = LISTENER.with_borrow(|it| it.as_ref().map(|it| it.clone_ref(py)));
        let Some(listener) = listener else { return Ok(()) };
        let plan = self.0.lock().as_ref().and_then(Weak::upgrade);
        listener.call1(py, (plan.map_or(0, |plan| rows_read(plan.as_ref())),)).map(drop)
    }
}
