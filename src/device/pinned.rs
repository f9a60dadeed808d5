//! The process's pool of pinned host memory.
//!
//! The pool is a few large arenas. A [`HostBuffer`] is a range of one, and can be split, so each
//! Arrow buffer of a result holds just its own bytes and gives them back when it is dropped.

use std::ops::{Deref, DerefMut};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arrow::error::ArrowError;
use parking_lot::Mutex;

use super::arena::Arena;
use super::gpu::Gpu;
use super::stream::Stream;
use super::{fork, host};
use crate::error::{Bytes, Error, Result};

const ALIGNMENT: usize = 64;
const SMALLEST_ARENA: usize = 32 << 20;
const LARGEST_STEP: usize = 1 << 30;
/// Once the driver has refused to pin memory, it is not asked again for this long.
const AFTER_REFUSAL: Duration = Duration::from_secs(60);

pub(super) static ARENAS: Mutex<Vec<Arc<Arena>>> = Mutex::new(Vec::new());
/// The pinned bytes that buffers hold.
static LENT: AtomicUsize = AtomicUsize::new(0);

pub fn default_limit() -> usize {
    host::memory_bytes() / 4
}

/// What the pool can lend without growing.
pub fn free_pinned_bytes() -> usize {
    pooled().saturating_sub(LENT.load(Relaxed))
}

fn pooled() -> usize {
    ARENAS.lock().iter().map(|arena| arena.len).sum()
}

/// Gives back the arenas of which no buffer is left.
pub fn trim() {
    let unused: Vec<_> =
        ARENAS.lock().extract_if(.., |arena| Arc::strong_count(arena) == 1).collect();
    drop(unused); // Slow, and so not under the lock.
}

/// Host memory for a transfer: pinned, or pageable once the pool has reached its limit.
pub struct HostBuffer {
    arena: Arc<Arena>,
    start: usize,
    len: usize,
}

impl Stream {
    /// Lends at least `len` bytes, aligned for any Arrow type. May block while the pool grows.
    pub fn host_buffer(&self, len: usize) -> Result<HostBuffer> {
        let len = len.max(1).next_multiple_of(ALIGNMENT);
        let limit = self.account().pinned_limit;
        let grown = || (LENT.load(Relaxed) + len <= limit).then(|| grow(self.gpu(), len, limit))?;
        if let Some(buffer) = self.pooled_buffer(len).or_else(grown) {
            return Ok(buffer);
        }
        let arena = Arena::map(len).map_err(|error| {
            ArrowError::MemoryError(format!("no {} of host memory: {error}", Bytes(len)))
        })?;
        Ok(HostBuffer { arena: Arc::new(arena), start: 0, len })
    }

    /// As [`Self::host_buffer`], but only what the pool has at hand. Never blocks.
    pub fn pooled_buffer(&self, len: usize) -> Option<HostBuffer> {
        let len = len.max(1).next_multiple_of(ALIGNMENT);
        (LENT.load(Relaxed) + len <= self.account().pinned_limit).then(|| lend(len))?
    }
}

fn lend(len: usize) -> Option<HostBuffer> {
    ARENAS.lock().iter().find_map(|arena| arena.lend(len))
}

/// Adds an arena, half the size of the pool so far, and lends from it.
fn grow(gpu: &'static Gpu, len: usize, limit: usize) -> Option<HostBuffer> {
    // Its lock also lets only one thread grow the pool at a time.
    static LAST_REFUSAL: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last_refusal = LAST_REFUSAL.lock();
    if let Some(buffer) = lend(len) {
        return Some(buffer);
    }
    if last_refusal.is_some_and(|refusal| refusal.elapsed() < AFTER_REFUSAL) {
        return None;
    }
    if pooled() + len > limit {
        trim();
    }
    let step = (pooled() / 2).clamp(SMALLEST_ARENA, LARGEST_STEP).max(len);
    let size = step.next_multiple_of(SMALLEST_ARENA).min(limit.saturating_sub(pooled()));
    if size < len {
        return None;
    }
    fork::install_handlers();
    let remember = |error: &Error| {
        log::debug!("host memory could not be pinned: {error}");
        if last_refusal.replace(Instant::now()).is_none() {
            log::warn!("the driver refuses to pin host memory, so transfers are slower");
        }
    };
    let arena = Arc::new(Arena::map(size).ok()?.pin(gpu).inspect_err(remember).ok()?);
    let buffer = arena.lend(len);
    ARENAS.lock().push(arena);
    buffer
}

impl HostBuffer {
    /// Splits off the first `len` bytes.
    pub fn split_front(&mut self, len: usize) -> HostBuffer {
        assert!(len <= self.len, "a split lies in its buffer");
        let front = HostBuffer { arena: Arc::clone(&self.arena), start: self.start, len };
        self.start += len;
        self.len -= len;
        front
    }

    fn pointer(&self) -> *mut u8 {
        self.arena.base.wrapping_add(self.start)
    }
}

impl Deref for HostBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range is mapped, hence initialised, and no other buffer overlaps it. While
        // the device uses it, a `Transfer` owns the buffer.
        unsafe { slice::from_raw_parts(self.pointer(), self.len) }
    }
}

impl DerefMut for HostBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { slice::from_raw_parts_mut(self.pointer(), self.len) }
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        if self.arena.pinned_by.is_some() && self.len > 0 {
            self.arena.take_back(self.start, self.len);
        }
    }
}

impl Arena {
    fn lend(self: &Arc<Self>, len: usize) -> Option<HostBuffer> {
        let start = self.free.lock().take(len, ALIGNMENT)?;
        LENT.fetch_add(len, Relaxed);
        Some(HostBuffer { arena: Arc::clone(self), start, len })
    }

    fn take_back(&self, start: usize, len: usize) {
        LENT.fetch_sub(len, Relaxed);
        self.free.lock().give(start..start + len);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::device::free_list::FreeList;
    use crate::testing;

    #[test]
    fn split_buffers_never_overlap_and_return_as_one_range() {
        let arena = Arc::new(Arena::map(1 << 20).unwrap().pin(testing::stream().gpu()).unwrap());
        let mut random = StdRng::seed_from_u64(1);
        let mut held: Vec<(HostBuffer, u8)> = Vec::new();
        for round in 0..2000 {
            if let Some(mut buffer) = arena.lend(random.random_range(1..20_000)) {
                assert!(buffer.pointer().addr().is_multiple_of(ALIGNMENT));
                buffer.fill(round as u8);
                let front = buffer.split_front(random.random_range(0..=buffer.len()));
                held.extend([(front, round as u8), (buffer, round as u8)]);
            }
            while held.len() > 60 {
                let (buffer, mark) = held.swap_remove(random.random_range(0..held.len()));
                assert!(buffer.iter().all(|byte| *byte == mark));
            }
        }
        drop(held);
        assert_eq!(*arena.free.lock(), FreeList::whole(1 << 20));
    }

    #[test]
    fn memory_is_pageable_beyond_the_limit() {
        let limited = crate::device::Resources { pinned_limit: Some(0), ..Default::default() };
        let buffer = Stream::open(limited).unwrap().host_buffer(1000).unwrap();
        assert!(buffer.arena.pinned_by.is_none());
        assert!(testing::stream().host_buffer(1000).unwrap().arena.pinned_by.is_some());
    }
}
