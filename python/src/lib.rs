//! The native half of the Python package. `sortie/_sortie.pyi` has its interface.

#![deny(unsafe_code)]
#![warn(clippy::undocumented_unsafe_blocks)]

mod batch_size;
mod capsule;
mod connection;
mod device_column;
mod devices;
mod dlpack;
mod errors;
mod gil;
mod host;
mod notes;
mod producer;
mod progress;
mod query;
mod rows;
mod run;
mod tasks;
mod values;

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
    let stop_producers = wrap_pyfunction!(producer::stop_producers, module)?;
    module.py().import("atexit")?.call_method1("register", (stop_producers,))?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<Error>())?;
    errors::add_to(module)?;
    module.add_function(wrap_pyfunction!(progress::listen, module)?)?;
    module.add_function(wrap_pyfunction!(devices::calibrate, module)?)?;
    module.add_function(wrap_pyfunction!(devices::devices, module)?)?;
    module.add_function(wrap_pyfunction!(devices::release_memory, module)?)?;
    module.add_function(wrap_pyfunction!(host::call_with_a_deep_stack, module)?)?;
    module.add_class::<device_column::DeviceColumn>()?;
    module.add_class::<host::Table>()?;
    module.add_class::<host::TableCodec>()?;
    module.add_class::<run::Run>()?;
    module.add_class::<connection::Connection>()?;
    module.add_class::<query::Query>()
}
