//! Brings a few values to the device as the parameters of a kernel, which needs no pinned memory and no wait.

use zerocopy::{FromZeros, IntoBytes};

use super::abi;
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, Plain, Stream};
use crate::error::Result;

/// Beyond this many launches, an upload and a wait for it are cheaper.
const MOST_LAUNCHES: usize = 16;

impl Stream {
    /// Like [`Self::write`], but it waits only if the `values` are many.
    pub fn write_async<T: Plain>(&self, values: &[T]) -> Result<Buffer<T>> {
        let parts = values.as_bytes().chunks(size_of::<abi::Parameters>());
        if parts.len() > MOST_LAUNCHES {
            return self.write(values.to_vec());
        }
        let buffer = self.alloc(values.len())?;
        for (part, start) in parts.zip((0..).step_by(size_of::<abi::Parameters>())) {
            let mut from = abi::Parameters { words: FromZeros::new_zeroed() };
            from.words.as_mut_bytes()[..part.len()].copy_from_slice(part);
            let (words, to) = (part.len().div_ceil(8), self.address(&buffer) + start as u64);
            // SAFETY: `buffer` has room for this part from `start` on, and its padding for the rest of the last word.
            unsafe {
                launch!(self, abi::copy_parameters, Grid::threads(words), from, count(words), to)?
            };
        }
        Ok(buffer)
    }
}
