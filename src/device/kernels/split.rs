use super::abi;
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, MAX_ROWS, Stream};
use crate::error::{Error, Result};

/// The parts of some strings, in order.
pub struct Parts {
    /// Their views, over the heap of the whole strings.
    pub views: Buffer<u8>,
    /// The row that each is from.
    pub rows: Buffer<u32>,
}

impl Stream {
    /// Splits each valid string at a `delimiter` that is not empty. Waits for the device.
    pub fn split_strings(
        &self,
        (views, heap): (&Buffer<u8>, &Buffer<u8>),
        validity: Option<&Buffer<u32>>,
        rows: usize,
        delimiter: &[u8],
    ) -> Result<Parts> {
        assert!(!delimiter.is_empty() && views.len() >= 16 * rows);
        assert!(validity.is_none_or(|bits| 32 * bits.len() >= rows));
        let (on_device, starts) = (self.write_async(delimiter)?, self.alloc(rows + 1)?);
        let input = abi::Splitting {
            views: self.address(views),
            heap: self.address(heap),
            validity: self.address_or_null(validity),
            delimiter: self.address(&on_device),
            delimiter_bytes: count(delimiter.len()),
            rows: count(rows),
        };
        let (grid, counts) = (Grid::threads(rows + 1), self.address(&starts));
        // SAFETY: each row has a view, a bit and a count, and the end has a count too.
        unsafe { launch!(self, abi::count_parts, grid, input, counts)? };
        let total = self.exclusive_sum(&starts)?;
        if total > MAX_ROWS {
            return Err(Error::Unsupported(format!("a batch has more than {MAX_ROWS} parts")));
        }
        let parts = Parts { views: self.alloc(16 * total)?, rows: self.alloc(total)? };
        let (views, rows) = (self.address(&parts.views), self.address(&parts.rows));
        // SAFETY: there is room for the parts that were counted in the same strings.
        unsafe { launch!(self, abi::write_parts, grid, input, counts, views, rows)? };
        Ok(parts)
    }
}
