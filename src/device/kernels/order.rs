use super::Limb;
use super::abi;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Limbs by which kernels compare rows.
pub struct Order {
    /// Keeps the columns alive that `raw` points to.
    limbs: Vec<Limb>,
    raw: Buffer<abi::Limb>,
    rows: usize,
}

impl Order {
    /// `limbs` are over a table of `rows` rows. With none, all rows are equal.
    pub fn new(stream: &Stream, limbs: Vec<Limb>, rows: usize) -> Result<Order> {
        let raw =
            stream.write_async(&Vec::from_iter(limbs.iter().map(|limb| limb.raw(stream, rows))))?;
        Ok(Order { limbs, raw, rows })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.limbs.is_empty()
    }

    /// For a kernel that compares up to `rows` rows.
    pub(super) fn raw(&self, stream: &Stream, rows: usize) -> abi::ByKey {
        assert!(self.is_empty() || rows <= self.rows, "the limbs have these rows");
        abi::ByKey { rest: stream.address(&self.raw), limbs: self.limbs.len() as u64 }
    }
}
