//! The size of a device's memory pool: how far it can grow beside other programs, and when it
//! shrinks.
//!
//! The driver tells only how much of the device is free now. So the ceiling is measured again when
//! work starts, as the pool grows, and before an allocation is refused.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cudarc::driver::sys;

use super::driver::Handle;
use super::gpu::Gpu;
use crate::error::Result;

/// Of the memory that the pool could have, this part is left to other programs.
pub(super) const SPARED_PART: usize = 10;
/// The ceiling is measured again once the pool has grown by this part, which is less than `SPARED_PART` leaves free.
const GROWTH_PART: usize = 32;
/// Work that starts within this time of the last measurement relies on it.
const FRESH: Duration = Duration::from_millis(200);
/// An idle process keeps this part of the default limit for its next query.
const KEPT_PART: usize = 32;
/// The driver grows a pool in steps of this many bytes.
pub(super) const GROWTH_STEP: usize = 32 << 20;

impl Gpu {
    /// The most bytes that this process can hold, given what other programs held when last measured.
    pub(super) fn ceiling(&self) -> usize {
        self.ceiling.load(Relaxed)
    }

    /// Sets the ceiling from what the device has free, and returns those bytes.
    ///
    /// The ceiling always leaves room for half of what is free. Work whose memory another program
    /// has taken midway needs that room to spill.
    pub(super) fn measure_ceiling(&self) -> Result<usize> {
        let (pooled, mut free) = (self.pooled_bytes()?, 0);
        // SAFETY: the call writes one size through each pointer.
        self.call("cuMemGetInfo", || unsafe { sys::cuMemGetInfo_v2(&mut free, &mut 0) })?;
        let spared = usize::min((pooled + free) / SPARED_PART, free / 2);
        self.ceiling.store(pooled + free - spared, Relaxed);
        let size = pooled.max(self.allocated.load(Relaxed));
        self.next_measurement.store(size + size / GROWTH_PART, Relaxed);
        *self.measured_at.lock() = Some(Instant::now());
        Ok(free)
    }

    /// Measuring costs a short query several percent, so a fresh ceiling stands unless it is low.
    pub(super) fn measure_ceiling_if_stale(&self) -> Result<()> {
        let is_fresh = self.measured_at.lock().is_some_and(|time| time.elapsed() < FRESH);
        let is_low = self.ceiling() < self.default_limit - self.default_limit / SPARED_PART;
        if is_fresh && !is_low { Ok(()) } else { self.measure_ceiling().map(drop) }
    }

    pub(super) fn measure_ceiling_if_grown(&self) {
        if self.allocated.load(Relaxed) > self.next_measurement.load(Relaxed) {
            // If this fails, the ceiling is merely out of date.
            _ = self.measure_ceiling();
        }
    }

    /// The bytes that the pool has from the device, whether or not they are in use.
    fn pooled_bytes(&self) -> Result<usize> {
        let reserved = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT;
        let mut bytes = 0_u64;
        // SAFETY: the pool lives as long as the process, and this attribute is a 64-bit integer.
        self.call("cuMemPoolGetAttribute", || unsafe {
            sys::cuMemPoolGetAttribute(self.pool.0, reserved, (&raw mut bytes).cast())
        })?;
        Ok(bytes as usize)
    }

    /// Gives unused memory back to the device until the pool has no more than `kept` bytes.
    pub(super) fn shrink_to(&self, kept: usize) -> Result<()> {
        if self.pooled_bytes()? <= kept {
            return Ok(());
        }
        self.release_spare_blocks();
        // The driver releases only memory whose free the host has seen complete.
        self.cache.synchronize()?;
        let streams = std::mem::take(&mut *self.spare_streams.lock());
        let seen = streams.iter().try_for_each(|Handle(stream)| {
            // SAFETY: a spare stream is live.
            self.call("cuStreamSynchronize", || unsafe { sys::cuStreamSynchronize(*stream) })
        });
        self.spare_streams.lock().extend(streams);
        seen?;
        // SAFETY: the pool lives as long as the process.
        self.call("cuMemPoolTrimTo", || unsafe { sys::cuMemPoolTrimTo(self.pool.0, kept) })
    }

    /// Keeps only the cache, and what paused work has reserved or small queries need to start quickly.
    pub(super) fn shrink_to_idle_size(&self) -> Result<()> {
        let least = self.cache.bytes() + self.default_limit / KEPT_PART;
        self.shrink_to(self.allocated.load(Relaxed).max(least))
    }

    /// Gives back all the memory and the events that were kept for later work, except for the cache.
    pub(super) fn trim(&self) -> Result<()> {
        let events = std::mem::take(&mut *self.spare_events.lock());
        events.into_iter().for_each(|event| self.destroy_event(event));
        self.shrink_to(self.allocated.load(Relaxed))
    }
}
