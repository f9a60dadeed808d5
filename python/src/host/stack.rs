//! The host serializes plans by recursion, with larger frames than it needs to run them.

use std::thread;

use pyo3::prelude::*;

use crate::errors::Failure;

/// Untouched stack costs nothing.
const STACK_BYTES: usize = 256 << 20;

/// Calls `function` on a thread whose stack holds any plan that the host can run.
#[pyfunction]
pub fn call_with_a_deep_stack(py: Python, function: Py<PyAny>) -> PyResult<Py<PyAny>> {
    let call = move || Python::try_attach(|py| function.call0(py));
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(call)?;
    let outcome = py.detach(|| thread.join()).unwrap_or_else(|it| std::panic::resume_unwind(it));
    outcome.ok_or_else(|| Failure::operational("Python is shutting down"))?
}
