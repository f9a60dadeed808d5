//! The GPUs of this process, whichever connection uses them.

use std::path::PathBuf;

use pyo3::prelude::*;
use sortie::Calibration;

use crate::errors::Failure;
use crate::tasks;

/// These are the fields of `sortie.Device`.
type Device = (usize, String, usize, Option<String>);

#[pyfunction]
pub fn devices(py: Python) -> PyResult<Vec<Device>> {
    let devices = call_driver(py, sortie::devices)?.into_iter();
    Ok(devices.map(|it| (it.number, it.model, it.memory, it.objection)).collect())
}

#[pyfunction]
pub fn release_memory(py: Python) -> PyResult<()> {
    call_driver(py, sortie::release_memory)
}

#[pyfunction]
pub fn calibrate(py: Python, path: Option<PathBuf>, device: usize) -> PyResult<PathBuf> {
    let calibration = tasks::run(py, Calibration::run(device, |_| ()))?;
    Ok(calibration
        .save(path.as_deref())
        .map_err(|error| Failure::operational(error.to_string()))?)
}

fn call_driver<T: Send>(py: Python, call: fn() -> Result<T, sortie::Error>) -> PyResult<T> {
    // The driver survives a fork no more than the runtime does, which knows its process.
    tasks::runtime()?;
    Ok(py.detach(call).map_err(|error| Failure::operational(error.to_string()))?)
}
