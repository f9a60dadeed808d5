//! What the driver says of a device, which takes no context.

use std::ffi::CStr;

use cudarc::driver::sys::{self, CUdevice_attribute, CUdevice_attribute::*};

use super::driver::{check, fetch};
use super::gpu::probe;
use super::stream::Stream;
use crate::error::Result;

pub struct Attributes {
    pub model: String,
    pub multiprocessors: u32,
    /// What one multiprocessor holds.
    pub blocks: u32,
    pub threads: u32,
    pub registers: u32,
    pub shared_bytes: u32,
    pub cache_bytes: u32,
    /// In bytes a second, as the data sheet has it.
    pub memory_bandwidth: f64,
}

impl Attributes {
    pub fn of(ordinal: usize) -> Result<Attributes> {
        let device = probe(ordinal)?;
        let get = |which| attribute(device, which);
        let transfers = 2e3 * f64::from(get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?);
        let bus_bytes = f64::from(get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)? / 8);
        Ok(Attributes {
            model: model_of(device)?,
            multiprocessors: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            blocks: get(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
            threads: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            registers: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
            shared_bytes: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
            cache_bytes: get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
            memory_bandwidth: transfers * bus_bytes,
        })
    }
}

impl Stream {
    pub(super) fn multiprocessors(&self) -> Result<usize> {
        Ok(attribute(probe(self.device())?, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize)
    }
}

pub(super) fn model_of(device: sys::CUdevice) -> Result<String> {
    let mut name = [0u8; 256];
    // SAFETY: a device comes only from a driver that has started, which writes at most the given length.
    let status = unsafe { sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device) };
    check("cuDeviceGetName", status)?;
    let name = CStr::from_bytes_until_nul(&name).expect("the last byte is still zero");
    Ok(name.to_string_lossy().into_owned())
}

pub(super) fn attribute(device: sys::CUdevice, which: CUdevice_attribute) -> Result<u32> {
    // SAFETY: a device comes only from a driver that has started, and the query writes one integer.
    let value = unsafe {
        fetch("cuDeviceGetAttribute", |out| sys::cuDeviceGetAttribute(out, which, device))?
    };
    Ok(value as u32)
}
