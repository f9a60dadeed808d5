//! Device memory: allocated and freed in stream order, and counted against the limit.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys;
use parking_lot::Mutex;
use zerocopy::{Immutable, IntoBytes};

use super::heap::SubAllocation;
use super::pool::GROWTH_STEP;
use super::stream::Stream;
use crate::error::{Error, Result};

/// A type that a kernel can take as bytes: its layout is fixed, and has no padding.
pub trait Plain: IntoBytes + Immutable + Copy + Send + Sync + 'static {}

impl<T: IntoBytes + Immutable + Copy + Send + Sync + 'static> Plain for T {}

/// Allocations end on this boundary, so that kernels may read the whole word around a last byte.
const PADDING: usize = 16;

fn padded_bytes<T>(len: usize) -> usize {
    (len * size_of::<T>()).next_multiple_of(PADDING)
}

/// A range of device memory. Clones and slices share the allocation; the last one frees it.
///
/// The free waits for every stream that used the memory. Ordering a read after another stream's
/// write is up to the caller, with an event.
#[derive(Clone)]
pub struct Buffer<T> {
    allocation: Arc<Allocation>,
    offset: usize,
    len: usize,
    element: PhantomData<T>,
}

struct Allocation {
    address: u64,
    bytes: usize,
    /// If it is one, its block counts against the limit in its place.
    suballocation: Option<SubAllocation>,
    owner: Stream,
    users: Mutex<Vec<Stream>>,
}

impl<T: Plain> Buffer<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    pub fn slice(&self, range: Range<usize>) -> Buffer<T> {
        assert!(range.start <= range.end && range.end <= self.len, "a slice lies in its buffer");
        Buffer {
            offset: self.offset + range.start * size_of::<T>(),
            len: range.len(),
            ..self.clone()
        }
    }

    /// The same bytes as elements of another type.
    pub fn cast<U: Plain>(&self) -> Buffer<U> {
        assert!(self.is_aligned_to(align_of::<U>()), "a cast keeps elements aligned");
        Buffer {
            allocation: Arc::clone(&self.allocation),
            offset: self.offset,
            len: self.bytes() / size_of::<U>(),
            element: PhantomData,
        }
    }

    /// Whether the two are the very same memory.
    pub fn is(&self, other: &Buffer<T>) -> bool {
        Arc::ptr_eq(&self.allocation, &other.allocation)
            && (self.offset, self.len) == (other.offset, other.len)
    }

    /// The stream that allocated it.
    pub(super) fn owner(&self) -> &Stream {
        &self.allocation.owner
    }

    pub(super) fn is_aligned_to(&self, bytes: usize) -> bool {
        self.offset.is_multiple_of(bytes)
    }
}

impl Stream {
    /// Allocates `len` elements that hold garbage.
    pub fn alloc<T: Plain>(&self, len: usize) -> Result<Buffer<T>> {
        let suballocation = self.suballocate(padded_bytes::<T>(len))?;
        self.alloc_in(suballocation, len, self)
    }

    /// Like [`Self::alloc`], but from the driver. Memory that is kept for long would otherwise fill the heap,
    /// which short-lived buffers need.
    pub fn alloc_lasting<T: Plain>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_in(None, len, self)
    }

    /// Like [`Self::alloc`], for memory that outlasts this piece of work. It holds no block of the heap, and
    /// `owner` frees it. Neither stream has a reservation.
    pub(super) fn alloc_apart<T: Plain>(&self, len: usize, owner: &Stream) -> Result<Buffer<T>> {
        assert!(self.quota().is_none() && owner.quota().is_none(), "no reservation is charged");
        // The free must follow the allocation, which is work of this stream.
        self.alloc_in(None, len, owner).inspect(|buffer| _ = self.address(buffer))
    }

    fn alloc_in<T: Plain>(
        &self,
        suballocation: Option<SubAllocation>,
        len: usize,
        owner: &Stream,
    ) -> Result<Buffer<T>> {
        let (bytes, usage) = (padded_bytes::<T>(len), owner.usage());
        let address = match &suballocation {
            Some(suballocation) => suballocation.address(),
            None if bytes == 0 => 0,
            None => {
                self.charge(bytes)?;
                self.alloc_from_driver(bytes).inspect_err(|_| self.refund(bytes))?
            }
        };
        usage.peak.fetch_max(usage.held.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        self.gpu().changes.fetch_add(1, Relaxed);
        let (owner, users) = (owner.clone(), Mutex::default());
        let allocation = Arc::new(Allocation { address, bytes, suballocation, owner, users });
        Ok(Buffer { allocation, offset: 0, len, element: PhantomData })
    }

    /// Allocates bytes that count against the limit already. The heap's spare blocks yield to them,
    /// at the limit or when the device is full, and then the cache does.
    fn alloc_from_driver(&self, bytes: usize) -> Result<u64> {
        let gpu = self.gpu();
        if self.unused_bytes() < gpu.heap.lock().spare_bytes() {
            gpu.release_spare_blocks();
        }
        let mut address = self.take_from_pool(bytes);
        while address.as_ref().is_err_and(Error::allows_fallback)
            && (gpu.release_spare_blocks() || gpu.cache.evict(bytes))
        {
            address = self.take_from_pool(bytes);
        }
        match address {
            // Another program has taken the memory since the ceiling was measured. To the work that
            // asked, that is a limit like any other, under which it can spill.
            Err(error)
                if error.allows_fallback()
                    && gpu.measure_ceiling().is_ok_and(|free| free < bytes + GROWTH_STEP) =>
            {
                Err(self.refusal(gpu.allocated.load(Relaxed)))
            }
            address => address,
        }
    }

    pub(super) fn take_from_pool(&self, bytes: usize) -> Result<u64> {
        let (gpu, mut address) = (self.gpu(), 0);
        // SAFETY: the pool and the stream are live, and the call writes one address.
        gpu.call("cuMemAllocFromPoolAsync", || unsafe {
            sys::cuMemAllocFromPoolAsync(&mut address, bytes, gpu.pool.0, self.raw())
        })?;
        gpu.measure_ceiling_if_grown();
        Ok(address)
    }

    /// # Safety
    ///
    /// `address` is from [`Self::take_from_pool`], and nothing uses it after this stream's work.
    pub(super) unsafe fn give_to_pool(&self, address: u64) -> Result<()> {
        // SAFETY: as the caller vouches.
        self.gpu().call("cuMemFreeAsync", || unsafe { sys::cuMemFreeAsync(address, self.raw()) })
    }

    pub fn zeros<T: Plain>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.alloc(len)?;
        self.clear(&buffer)?;
        Ok(buffer)
    }

    pub fn clear<T: Plain>(&self, buffer: &Buffer<T>) -> Result<()> {
        self.fill(buffer, 0)
    }

    pub fn fill<T: Plain>(&self, buffer: &Buffer<T>, byte: u8) -> Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        // SAFETY: the range is the buffer's own.
        self.gpu().call("cuMemsetD8Async", || unsafe {
            sys::cuMemsetD8Async(self.address(buffer), byte, buffer.bytes(), self.raw())
        })
    }

    /// The buffer's address, for work on this stream that is queued before the buffer is dropped.
    pub(super) fn address<T>(&self, buffer: &Buffer<T>) -> u64 {
        let allocation = &buffer.allocation;
        if allocation.owner.raw() != self.raw() {
            let mut users = allocation.users.lock();
            if users.iter().all(|user| user.raw() != self.raw()) {
                users.push(self.clone());
            }
        }
        allocation.address + buffer.offset as u64
    }

    /// Waits for this stream, whose last work on `buffers` has been queued. Their frees then need not follow
    /// it, so a buffer that outlasts many queries holds on to none of their streams.
    pub fn finish_with<'a>(&self, buffers: impl Iterator<Item = &'a Buffer<u8>>) -> Result<()> {
        self.synchronize()?;
        buffers.for_each(|it| it.allocation.users.lock().retain(|user| user.raw() != self.raw()));
        Ok(())
    }

    pub(super) fn address_or_null<T>(&self, buffer: Option<&Buffer<T>>) -> u64 {
        buffer.map_or(0, |buffer| self.address(buffer))
    }
}

impl Allocation {
    fn free(&mut self) -> Result<()> {
        let (owner, users) = (&self.owner, self.users.get_mut());
        if let Some(suballocation) = self.suballocation.take() {
            suballocation.give_back(owner.gpu(), users.iter().chain([owner]));
            return Ok(());
        }
        let followed = users.iter().try_for_each(|user| {
            user.record().and_then(|event| owner.wait_event(&event)).or_else(|_| user.synchronize())
        });
        // SAFETY: no buffer is left, and the free follows all work that used the address.
        let freed = followed.and_then(|()| unsafe { owner.give_to_pool(self.address) });
        owner.refund(self.bytes);
        freed
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.bytes > 0
            && let Err(error) = self.free()
        {
            log::debug!("device memory could not be freed: {error}");
        }
        self.owner.usage().held.fetch_sub(self.bytes, Relaxed);
        self.owner.gpu().changes.fetch_add(1, Relaxed);
    }
}
