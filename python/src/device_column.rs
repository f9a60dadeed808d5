//! A column of a result that has stayed on the device.

use std::sync::Arc;

use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;
use sortie::connection;

use crate::errors::Failure;
use crate::{dlpack, tasks};

/// Numbers in a GPU's memory, for `torch.from_dlpack` or `cupy.from_dlpack`.
#[pyclass(frozen, module = "sortie")]
pub struct DeviceColumn(pub Arc<connection::DeviceColumn>);

#[pymethods]
impl DeviceColumn {
    /// Shares the values, unless `copy` is true. They are complete, so no `stream` has to wait for them.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<i128>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, usize)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        // The device's memory survives a fork no more than the runtime does, which knows its process.
        tasks::runtime()?;
        if let Some(other) = dl_device.filter(|wanted| *wanted != self.__dlpack_device__()) {
            let own = self.0.device();
            return Err(PyBufferError::new_err(format!(
                "the column is on GPU {own}, and cannot be exported to the DLPack device {other:?}"
            )));
        }
        if let Some(stream) = stream.filter(|stream| *stream == 0 || *stream < -1) {
            return Err(PyValueError::new_err(format!(
                "stream must be None, -1, 1 or 2 for a default stream, or a stream's address, not {stream}"
            )));
        }
        let is_copy = copy == Some(true);
        let column = match is_copy {
            true => Arc::new(py.detach(|| self.0.copy()).map_err(Failure::from)?),
            false => Arc::clone(&self.0),
        };
        let is_versioned = max_version.is_some_and(|(major, _)| major >= dlpack::VERSION[0]);
        dlpack::export(py, column, is_versioned, is_copy)
    }

    /// DLPack's number for CUDA, and the GPU's.
    fn __dlpack_device__(&self) -> (i32, usize) {
        (dlpack::CUDA, self.0.device())
    }

    fn __len__(&self) -> usize {
        self.0.rows
    }

    fn __repr__(&self) -> String {
        let (field, rows, device) = (&self.0.field, self.0.rows, self.0.device());
        format!(
            "<DeviceColumn '{}': {rows} of {} on GPU {device}>",
            field.name(),
            field.data_type()
        )
    }
}
