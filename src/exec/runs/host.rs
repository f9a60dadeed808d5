//! The host memory budget and the spill storage in which a shard keeps rows off the device.

use std::ops::Range;

use arrow::buffer::Buffer;

use crate::error::Result;

/// Host memory that counts against a budget until this is dropped.
pub type Lease = Box<dyn Send + Sync>;

pub trait Host: Send + Sync {
    /// Returns the whole budget in bytes, or `usize::MAX` if there is none.
    fn limit(&self) -> usize;

    /// Reserves memory for transfers, without which the work cannot go on.
    fn lease(&self, bytes: usize) -> Result<Lease>;

    /// Reserves memory, if there is some to spare, for rows that could be spilled instead.
    fn lease_if_spare(&self, bytes: usize) -> Option<Lease>;

    /// Writes `buffers`, for which there was no spare memory, end to end to temporary storage.
    /// Their rows are lost if that fails, so its error must be one that ends the query.
    fn spill(&self, buffers: &[Buffer]) -> Result<Box<dyn Spilled>>;
}

/// Spilled bytes. Their temporary storage is freed once all that it holds has been dropped.
pub trait Spilled: Send + Sync {
    fn read(&self, bytes: Range<usize>) -> Result<Vec<u8>>;
}

/// A host with no budget, which never spills.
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
