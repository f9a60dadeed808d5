//! The native half of the Python package. `sortie/_sortie.pyi` has its interface.

#![deny(unsafe_code)]
#![warn(clippy::undocumented_unsafe_blocks)]

mod capsule;
mod connection;
mod gil;
mod notes;
mod query;
mod rows;
mod tasks;

use pyo3::prelude::*;

// A scan allocates and frees a few megabytes for every batch, which glibc hands back to the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::create_exception!(
    sortie,
    Error,
    pyo3::exceptions::PyException,
    "A statement failed, or a table could not be read."
);

#[pymodule]
fn _sortie(module: &Bound<PyModule>) -> PyResult<()> {
    notes::start();
    let finish_writes = wrap_pyfunction!(tasks::finish_writes, module)?;
    module.py().import("atexit")?.call_method1("register", (finish_writes,))?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<connection::Connection>()?;
    module.add_class::<query::Query>()
}
