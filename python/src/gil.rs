//! Getting back to Python from within a consumer's call.

#![allow(unsafe_code)]

use pyo3::ffi;
use pyo3::prelude::*;

/// Whether this thread may wait for the GIL. A consumer's own thread must not: the Python thread
/// that waits for it could be holding the GIL.
pub fn is_python_thread() -> bool {
    // SAFETY: any thread may ask, with or without the GIL.
    !unsafe { ffi::PyGILState_GetThisThreadState() }.is_null()
}

/// Holds the GIL for `work`, unless Python is shutting down. pyo3 alone would skip taking it if our
/// own code called the consumer, though that may have released it since.
pub fn hold<T>(work: impl FnOnce(Python) -> T) -> Option<T> {
    // SAFETY: any thread may take the GIL, even one that holds it.
    let before = unsafe { ffi::PyGILState_Ensure() };
    let outcome = Python::try_attach(work);
    // SAFETY: this undoes the call above, on its thread.
    unsafe { ffi::PyGILState_Release(before) };
    outcome
}

/// Makes Ctrl-C pending again, for a consumer that can report only Arrow's errors.
pub fn repeat_interrupt(_: Python) {
    // SAFETY: it sets a flag.
    unsafe { ffi::PyErr_SetInterrupt() }
}
