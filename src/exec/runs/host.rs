//! What a shard needs of the program around it, to keep rows off the device.

use std::ops::Range;

use arrow::buffer::Buffer;

use crate::error::Result;

/// Host memory that counts against a budget until this is dropped.
pub type Lease = Box<dyn Send + Sync>;

pub trait Host: Send + Sync {
    /// The whole budget; `usize::MAX` if there is none.
    fn limit(&self) -> usize;

    /// For transfers, without which the work cannot go on.
    fn lease(&self, bytes: usize) -> Result<Lease>;

    /// For rows that could as well wait elsewhere.
    fn lease_if_spare(&self, bytes: usize) -> Option<Lease>;

    /// Writes `buffers`, for which there was no spare memory, end to end to temporary storage.
    /// Their rows are lost if that fails, so its error must be one that ends the query.
    fn spill(&self, buffers: &[Buffer]) -> Result<Box<dyn Spilled>>;
}

/// Bytes in temporary storage, which is given back when nothing in it is left.
pub trait Spilled: Send + Sync {
    fn read(&self, bytes: Range<usize>) -> Result<Vec<u8>>;
}

/// Keeps everything in memory.
pub struct Unlimited;

impl Host for Unlimited {
    fn limit(&self) -> usize {
        usize::MAX
    }

    fn lease(&self, _: usize) -> Result<Lease> {
        Ok(Box::new(()))
    }

    fn lease_if_spare(&self, bytes: usize) -> Option<Lease> {
        self.lease(bytes).ok()
    }

    fn spill(&self, _: &[Buffer]) -> Result<Box<dyn Spilled>> {
        unreachable!("it always has memory to spare")
    }
}
