//! The GPUs that the driver shows this process.

use std::fmt;

use cudarc::driver::sys;

use super::attributes::model_of;
use super::driver::{device_count, fetch};
use super::gpu::probe;
use crate::error::{Bytes, Error, Result};

/// A GPU, as [`devices`] lists it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {
    /// Its number in `gpu.devices`.
    pub number: usize,
    /// Its name, such as `NVIDIA H100 80GB HBM3`.
    pub model: String,
    /// All its memory in bytes, in use or not.
    pub memory: usize,
    /// Why sortie cannot use it, if it cannot.
    pub objection: Option<String>,
}

/// The GPUs that this process sees, of which there is at least one. The error says why there is none.
///
/// This starts the driver, but opens no GPU. So it does not tell whether another process has one to itself.
pub fn devices() -> Result<Vec<Device>> {
    let describe = |number: usize| {
        // SAFETY: the driver has started and has a device of this number, and each query writes one integer.
        let (device, memory) = unsafe {
            let device = fetch("cuDeviceGet", |out| sys::cuDeviceGet(out, number as i32))?;
            (device, fetch("cuDeviceTotalMem", |out| sys::cuDeviceTotalMem_v2(out, device))?)
        };
        let objection = match probe(number) {
            Err(Error::NoGpu(reason)) => Some(reason),
            probed => probed.map(|_| None)?,
        };
        Ok(Device { number, model: model_of(device)?, memory, objection })
    };
    match device_count()? {
        0 => Err(Error::NoGpu("the driver shows none".to_string())),
        count => (0..count).map(describe).collect(),
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {}: {}, {}", self.number, self.model, Bytes(self.memory))?;
        self.objection.iter().try_for_each(|reason| write!(f, ". It cannot be used: {reason}"))
    }
}
