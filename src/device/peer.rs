//! Copies from one device to another, or within one.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys;
use parking_lot::Mutex;

use super::buffer::{Buffer, Plain};
use super::gpu::{Gpu, probe};
use super::stream::Stream;
use super::trace::Activity;
use crate::error::Result;

/// Of each copy through the host. One comes down while the last goes up.
const STAGING_BYTES: usize = 8 << 20;

/// `CUmemAccessDesc`, whose fields cudarc names differently for each CUDA version.
#[repr(C)]
struct Access {
    location_type: sys::CUmemLocationType,
    device: i32,
    flags: sys::CUmemAccess_flags,
}

const _: () = assert!(size_of::<Access>() == size_of::<sys::CUmemAccessDesc>());

impl Stream {
    /// Queues a copy of `from`, which is on any device, to new memory on this one. Where this one
    /// cannot reach that, the host stages the bytes, and waits for them.
    pub fn fetch<T: Plain>(&self, from: &Buffer<T>) -> Result<Buffer<T>> {
        let (to, source, gpu) = (self.alloc(from.len())?, from.owner().gpu(), self.gpu());
        if from.is_empty() {
            return Ok(to);
        }
        self.usage().swapped.fetch_add(from.bytes(), Relaxed);
        if !reaches(gpu, source)? {
            return self.stage(&from.cast(), &to.cast()).map(|()| to);
        }
        self.traced(Activity::Upload, || self.copy(from, &to)).map(|()| to)
    }

    /// Queues a copy of `from`, which this device can reach, to the front of `to`, which is on it.
    pub fn copy<T: Plain>(&self, from: &Buffer<T>, to: &Buffer<T>) -> Result<()> {
        assert!(from.len() <= to.len(), "a copy has room");
        if from.is_empty() {
            return Ok(());
        }
        let (source, gpu) = (from.owner().gpu(), self.gpu());
        // SAFETY: both ranges are their buffers' own, in the contexts that allocated them.
        let copy = || unsafe {
            let (target, origin) = (self.address(to), self.address(from));
            let (bytes, stream) = (from.bytes(), self.raw());
            sys::cuMemcpyPeerAsync(target, gpu.context.0, origin, source.context.0, bytes, stream)
        };
        gpu.call("cuMemcpyPeerAsync", copy)
    }

    fn stage(&self, from: &Buffer<u8>, to: &Buffer<u8>) -> Result<()> {
        let (source, mut uploading) = (from.owner().sibling()?, None);
        source.wait_event(&self.record()?)?;
        for start in (0..from.len()).step_by(STAGING_BYTES) {
            let bytes = start..from.len().min(start + STAGING_BYTES);
            let memory = source.host_buffer(bytes.len())?;
            let memory = source.download(&from.slice(bytes.clone()), memory)?.wait()?;
            if let Some(last) = uploading.replace(self.upload(memory, &to.slice(bytes))?) {
                last.wait()?;
            }
        }
        Ok(())
    }
}

/// Whether `visitor` can reach the memory of `owner`, which the first asking opens to it.
fn reaches(visitor: &Gpu, owner: &Gpu) -> Result<bool> {
    static KNOWN: Mutex<BTreeMap<(usize, usize), bool>> = Mutex::new(BTreeMap::new());
    let (pair, mut known) = ((visitor.ordinal, owner.ordinal), KNOWN.lock());
    if let Some(answer) = known.get(&pair).copied().or((pair.0 == pair.1).then_some(true)) {
        return Ok(answer);
    }
    let (device, peer, mut can) = (probe(pair.0)?, probe(pair.1)?, 0);
    // SAFETY: the query writes one integer.
    let ask = || unsafe { sys::cuDeviceCanAccessPeer(&mut can, device, peer) };
    visitor.call("cuDeviceCanAccessPeer", ask)?;
    let access = Access {
        location_type: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        device,
        flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    };
    // SAFETY: the pool lives as long as the process, and the call reads one description.
    let open = || unsafe { sys::cuMemPoolSetAccess(owner.pool.0, (&raw const access).cast(), 1) };
    // A device takes only so many peers, and the others go through the host.
    let answer = can != 0 && owner.call("cuMemPoolSetAccess", open).is_ok();
    known.insert(pair, answer);
    Ok(answer)
}
