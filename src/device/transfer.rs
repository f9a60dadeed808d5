//! Copies over the link.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::buffer::Buffer as ArrowBuffer;
use cudarc::driver::sys;
use zerocopy::FromBytes;

use super::buffer::{Buffer, Plain};
use super::janitor;
use super::pinned::HostBuffer;
use super::stream::{Event, Stream};
use super::trace::Activity;
use crate::error::Result;

/// A read of up to this many bytes passes through pinned memory, which saves it one of two waits.
const SHORT_READ: usize = 64 << 10;
/// Beside downloads, a kernel stores up to this many bytes there, since a copy would wait for its turn.
const LONGEST_STORE: usize = 4 << 20;

/// A copy in flight. It owns the host memory, so nothing can touch that before the copy ends.
/// Dropping it does not block: the janitor waits instead.
pub struct Transfer<Memory: Send + 'static = HostBuffer>(Option<(Arc<Event>, Memory)>);

impl<Memory: Send> Transfer<Memory> {
    pub fn end(&self) -> Arc<Event> {
        Arc::clone(&self.0.as_ref().expect("only `wait` takes it").0)
    }

    /// Blocks until the copy has ended.
    pub fn wait(mut self) -> Result<Memory> {
        self.end().synchronize()?;
        Ok(self.0.take().expect("only `wait` takes it").1)
    }
}

impl<Memory: Send> Drop for Transfer<Memory> {
    fn drop(&mut self) {
        if let Some((done, memory)) = self.0.take() {
            janitor::drop_after(done, memory);
        }
    }
}

impl Stream {
    /// Queues a copy that fills `to` from the front of `from`.
    pub fn upload(&self, from: HostBuffer, to: &Buffer<u8>) -> Result<Transfer> {
        assert!(to.len() <= from.len(), "an upload has its bytes");
        // SAFETY: the transfer keeps `from` unchanged until the copy has ended.
        let queued = unsafe { self.copy_up(from.as_ptr(), to) };
        self.guard(from, queued)
    }

    /// Queues a copy from each Arrow buffer to the device memory of its length beside it.
    pub fn upload_all(
        &self,
        copies: Vec<(ArrowBuffer, Buffer<u8>)>,
    ) -> Result<Transfer<Vec<ArrowBuffer>>> {
        assert!(copies.iter().all(|(from, to)| from.len() == to.len()), "an upload has its bytes");
        // SAFETY: the transfer keeps the buffers alive, and nothing changes one that is shared.
        let queued =
            copies.iter().try_for_each(|(from, to)| unsafe { self.copy_up(from.as_ptr(), to) });
        self.guard(copies.into_iter().map(|(from, _)| from).collect(), queued)
    }

    /// Queues a copy of `from` to the front of `to`.
    pub fn download(&self, from: &Buffer<u8>, to: HostBuffer) -> Result<Transfer> {
        self.download_at(from, to, 0)
    }

    /// Queues a copy of `from` to `to[at..]`.
    pub fn download_at(
        &self,
        from: &Buffer<u8>,
        mut to: HostBuffer,
        at: usize,
    ) -> Result<Transfer> {
        assert!(at + from.len() <= to.len(), "a download has room");
        // SAFETY: the transfer keeps `to` out of reach until the copy has ended.
        let queued = unsafe { self.copy_down(from, to[at..].as_mut_ptr()) };
        self.guard(to, queued)
    }

    /// Keeps `memory` until the stream's copies have ended. One may be in flight even if `queued` is
    /// an error, since a trace records an event after it.
    fn guard<Memory: Send>(&self, memory: Memory, queued: Result<()>) -> Result<Transfer<Memory>> {
        match queued.and_then(|()| self.record()) {
            Ok(done) => Ok(Transfer(Some((Arc::new(done), memory)))),
            Err(error) => self.outwait(memory).and(Err(error)),
        }
    }

    /// Copies a few values to new device memory, and waits for the stream.
    pub fn write<T: Plain>(&self, values: Vec<T>) -> Result<Buffer<T>> {
        let buffer = self.alloc(values.len())?;
        // SAFETY: `values` lives until the stream has been waited for.
        let queued = unsafe { self.copy_up(values.as_ptr(), &buffer) };
        self.outwait(values).and(queued).map(|()| buffer)
    }

    /// Waits for the stream and copies a buffer to ordinary host memory. Allocates nothing on the
    /// device.
    pub fn read<T: Plain + FromBytes>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        let longest = if self.is_beside_downloads() { LONGEST_STORE } else { SHORT_READ };
        let is_short = (1..=longest).contains(&buffer.bytes());
        if let Some(mut pinned) = is_short.then(|| self.pooled_buffer(buffer.bytes())).flatten() {
            // SAFETY: there is room, and the stream is waited for before `pinned` is used.
            let queued = unsafe {
                match self.is_beside_downloads() {
                    true => self.store_to_host(&buffer.cast(), pinned.as_mut_ptr()),
                    false => self.copy_down(buffer, pinned.as_mut_ptr().cast()),
                }
            };
            return queued.and(self.outwait(pinned)).map(|pinned| values_in(&pinned, buffer));
        }
        let mut values = Vec::with_capacity(buffer.len());
        // Waiting within the copy would hold up other threads' copies of pageable memory.
        self.synchronize()?;
        // SAFETY: there is room, and the stream is waited for before `values` is used.
        let queued = unsafe { self.copy_down(buffer, values.as_mut_ptr()) };
        let mut values = queued.and(self.outwait(values))?;
        // SAFETY: the copy has filled them, and any bytes are a valid `T`.
        unsafe { values.set_len(buffer.len()) };
        Ok(values)
    }

    /// Waits for the stream, whose copies use `memory`. If that fails twice they still might, so the
    /// memory is never freed.
    fn outwait<T>(&self, memory: T) -> Result<T> {
        let Err(error) = self.synchronize() else { return Ok(memory) };
        if self.synchronize().is_err() {
            std::mem::forget(memory);
        }
        Err(error)
    }

    /// As [`Self::read`], but the thread sleeps while it waits. It wakes later, and leaves its core
    /// to others meanwhile.
    pub fn read_asleep<T: Plain + FromBytes>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        let memory = self.download(&buffer.cast(), self.host_buffer(buffer.bytes())?)?.wait()?;
        Ok(values_in(&memory, buffer))
    }

    /// # Safety
    ///
    /// `from` must be readable for `to.len()` elements until the copy has read them.
    unsafe fn copy_up<T: Plain>(&self, from: *const T, to: &Buffer<T>) -> Result<()> {
        if to.is_empty() {
            return Ok(());
        }
        self.usage().uploaded.fetch_add(to.bytes(), Relaxed);
        // SAFETY: the device range is the buffer's own, and the caller vouches for the other.
        let copy = || unsafe {
            sys::cuMemcpyHtoDAsync_v2(self.address(to), from.cast(), to.bytes(), self.raw())
        };
        self.traced(Activity::Upload, || self.gpu().call("cuMemcpyHtoDAsync", copy))
    }

    /// # Safety
    ///
    /// `to` must be writable for `from.len()` elements, and otherwise unused, until the copy ends.
    unsafe fn copy_down<T: Plain>(&self, from: &Buffer<T>, to: *mut T) -> Result<()> {
        if from.is_empty() {
            return Ok(());
        }
        self.usage().downloaded.fetch_add(from.bytes(), Relaxed);
        // SAFETY: the device range is the buffer's own, and the caller vouches for the other.
        let copy = || unsafe {
            sys::cuMemcpyDtoHAsync_v2(to.cast(), self.address(from), from.bytes(), self.raw())
        };
        self.traced(Activity::Download, || self.gpu().call("cuMemcpyDtoHAsync", copy))
    }
}

/// The values that a download of `buffer` has left in `memory`.
fn values_in<T: Plain + FromBytes>(memory: &HostBuffer, buffer: &Buffer<T>) -> Vec<T> {
    let values = <[T]>::ref_from_bytes(&memory[..buffer.bytes()]);
    values.expect("host buffers are aligned for any type").to_vec()
}
