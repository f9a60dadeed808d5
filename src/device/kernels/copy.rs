//! Moves a few values over the link with a kernel, so that they do not queue behind large transfers.

use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys;
use zerocopy::{FromZeros, IntoBytes};

use super::abi;
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, Plain, Stream};
use crate::error::Result;

/// Beyond this many launches, an upload and a wait for it are cheaper.
const MOST_LAUNCHES: usize = 16;

impl Stream {
    /// Like [`Self::write`], but it waits only if the `values` are many. They go up as a kernel's parameters.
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

    /// # Safety
    ///
    /// `to` must be pinned, writable for the bytes of `from`, and otherwise unused until the kernel ends.
    pub(in crate::device) unsafe fn store_to_host(
        &self,
        from: &Buffer<u8>,
        to: *mut u8,
    ) -> Result<()> {
        let mut mapped = 0;
        // SAFETY: the call writes one address.
        let map = || unsafe { sys::cuMemHostGetDevicePointer_v2(&mut mapped, to.cast(), 0) };
        self.gpu().call("cuMemHostGetDevicePointer", map)?;
        self.usage().downloaded.fetch_add(from.len(), Relaxed);
        let (grid, bytes) = (Grid::threads(from.len()), count(from.len()));
        // SAFETY: the device range is the buffer's own, and the caller vouches for the other.
        unsafe { launch!(self, abi::copy_bytes, grid, self.address(from), bytes, mapped) }
    }
}
