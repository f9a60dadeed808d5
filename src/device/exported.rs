//! Device memory that another library in this process reads and writes, on streams that are unknown here.

use cudarc::driver::sys;

use super::buffer::Buffer;
use super::stream::Stream;
use crate::error::Result;

/// An allocation of its own in the device's primary context, which other CUDA libraries use too.
pub struct Exported {
    /// Only the drop takes it.
    buffer: Option<Buffer<u8>>,
    address: u64,
}

impl Exported {
    /// Allocates `bytes`, has `fill` queue the work that writes them on a stream beside `beside`, and waits
    /// for that. So any stream may use the memory at once.
    pub fn new(
        beside: &Stream,
        bytes: usize,
        fill: impl FnOnce(&Stream, &Buffer<u8>) -> Result<()>,
    ) -> Result<Exported> {
        let stream = beside.sibling()?;
        let buffer = stream.alloc_apart(bytes, &stream)?;
        fill(&stream, &buffer).and_then(|()| stream.synchronize())?;
        Ok(Exported { address: stream.address(&buffer), buffer: Some(buffer) })
    }

    /// The address on the device, or 0 if there are no bytes.
    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn device(&self) -> usize {
        self.buffer().owner().device()
    }

    /// Copies the memory as it is once all queued work has ended.
    pub fn copy(&self) -> Result<Exported> {
        let from = self.buffer();
        self.wait_for_all_streams()?;
        Exported::new(from.owner(), from.len(), |stream, to| {
            stream.copy(from, to).and_then(|()| stream.finish_with([from].into_iter()))
        })
    }

    fn buffer(&self) -> &Buffer<u8> {
        self.buffer.as_ref().expect("only the drop takes it")
    }

    fn wait_for_all_streams(&self) -> Result<()> {
        // SAFETY: the call takes no arguments.
        let wait = || unsafe { sys::cuCtxSynchronize() };
        self.buffer().owner().gpu().call("cuCtxSynchronize", wait)
    }
}

/// A library may let go of memory that its queued kernels still use, as it may with `cudaFree`. If the wait
/// for those fails, the memory is never reused.
impl Drop for Exported {
    fn drop(&mut self) {
        if self.address != 0 && self.wait_for_all_streams().is_err() {
            std::mem::forget(self.buffer.take());
        }
    }
}
