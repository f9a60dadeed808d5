//! Device memory that is set aside, for work that allocates again and again and must not find that
//! other work has taken it meanwhile.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::stream::Stream;
use crate::error::{Error, Holder, Result};

/// With less than this part of the limit free, or under this limit, so few rows are not halved.
const FAIR_PART: usize = 16;
const LEAST_LIMIT: usize = 64 << 10;
const FEW_ROWS: usize = 64;

/// The greater of the two counts against the limit.
#[derive(Default)]
pub(super) struct Quota {
    reserved: usize,
    held: usize,
}

impl Quota {
    fn excess(&self) -> usize {
        self.held.saturating_sub(self.reserved)
    }
}

/// Its stream, and that one's siblings, allocate from it first and from what is free after that.
pub struct Reservation {
    pub stream: Stream,
    quota: Arc<Mutex<Quota>>,
}

impl Reservation {
    /// An empty one, for the piece of work that `stream` belongs to.
    pub fn beside(stream: &Stream) -> Result<Reservation> {
        let quota = Arc::default();
        Ok(Reservation { stream: stream.sibling_with(Some(Arc::clone(&quota)))?, quota })
    }

    /// Grows toward `bytes` as far as the limit allows, and returns its size.
    pub fn grow_to(&self, bytes: usize) -> usize {
        let (mut quota, limit) = (self.quota.lock(), self.stream.memory_limit());
        let counted = quota.reserved.max(quota.held);
        let wanted = bytes.saturating_sub(counted);
        self.stream.gpu().cache.evict(wanted.saturating_sub(self.stream.unused_bytes()));
        let growth = |all: usize| wanted.min(limit.saturating_sub(all));
        let grow = |all| Some(all + growth(all));
        let (Ok(before) | Err(before)) =
            self.stream.gpu().allocated.fetch_update(Relaxed, Relaxed, grow);
        let added = bytes.min(counted + growth(before)).saturating_sub(quota.reserved);
        self.stream.account().reserved.fetch_add(added, Relaxed);
        quota.reserved += added;
        quota.reserved
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut quota = self.quota.lock();
        self.stream.account().reserved.fetch_sub(quota.reserved, Relaxed);
        let unused = std::mem::take(&mut quota.reserved).saturating_sub(quota.held);
        self.stream.gpu().allocated.fetch_sub(unused, Relaxed);
    }
}

impl Stream {
    /// What the limit leaves, of which nothing is set aside, or held by anything but the cache.
    pub fn free_bytes(&self) -> usize {
        let limit = self.memory_limit().saturating_add(self.gpu().cache.bytes());
        limit.saturating_sub(self.gpu().allocated.load(Relaxed))
    }

    /// The free bytes that can be had without evicting from the cache.
    pub fn unused_bytes(&self) -> usize {
        self.memory_limit().saturating_sub(self.gpu().allocated.load(Relaxed))
    }

    /// Whether half of so many `rows` is worth a try after `error`. A few rows are only if the device has
    /// a fair amount free, or else work would go on a row at a time.
    pub fn should_halve(&self, rows: usize, error: &Error) -> bool {
        let is_starved = self.free_bytes() < self.memory_limit() / FAIR_PART
            || self.memory_limit() < LEAST_LIMIT;
        error.is_over_limit() && rows > if is_starved { FEW_ROWS } else { 1 }
    }

    /// The error for work that would take more than any limit.
    pub fn over_limit(&self) -> Error {
        self.shortage(self.memory_limit() + 1, Vec::new())
    }

    /// The error for an allocation that would bring the process to `needed` bytes.
    pub(super) fn refusal(&self, needed: usize) -> Error {
        self.shortage(needed, self.other_holders())
    }

    fn shortage(&self, needed: usize, holders: Vec<Holder>) -> Error {
        let (device, limit) = (self.device(), self.memory_limit());
        let is_device_full = limit < self.account().memory_limit;
        Error::OutOfMemory { device, needed, limit: Some(limit), is_device_full, holders }
    }

    /// The other pieces of work that hold memory on this device, from the largest.
    fn other_holders(&self) -> Vec<Holder> {
        let accounts = self.gpu().accounts.lock();
        let others = accounts.iter().filter_map(Weak::upgrade);
        let others = others.filter(|account| !std::ptr::eq(&**account, self.account()));
        let holders = others.map(|account| Holder {
            name: account.name,
            bytes: account.usage.held.load(Relaxed).max(account.reserved.load(Relaxed)),
            age: account.started.elapsed(),
        });
        let mut holders: Vec<_> = holders.filter(|holder| holder.bytes > 0).collect();
        holders.sort_by_key(|holder| Reverse(holder.bytes));
        holders
    }

    /// Counts an allocation, if the limit allows it once the cache has made room. One that it does not
    /// allow is never counted, or for that moment it would make others fail.
    pub(super) fn charge(&self, bytes: usize) -> Result<()> {
        let (mut quota, gpu) = (self.quota(), self.gpu());
        let covered = quota.as_ref().map_or(0, |quota| quota.reserved.saturating_sub(quota.held));
        let uncovered = bytes.saturating_sub(covered);
        if uncovered > self.unused_bytes() && gpu.ceiling() < self.account().memory_limit {
            gpu.measure_ceiling()?;
        }
        let limit = self.memory_limit();
        let add = |all: usize| Some(all + uncovered).filter(|all| uncovered == 0 || *all <= limit);
        let mut may_evict = true;
        while let Err(all) = gpu.allocated.fetch_update(Relaxed, Relaxed, add) {
            if !may_evict {
                return Err(self.refusal(all + uncovered));
            }
            // An empty cache is worth one more try, since other work may just have emptied it.
            may_evict = gpu.cache.evict(all + uncovered - limit);
        }
        quota.iter_mut().for_each(|quota| quota.held += bytes);
        Ok(())
    }

    pub(super) fn refund(&self, bytes: usize) {
        let mut quota = self.quota();
        let uncovered = quota.as_mut().map_or(bytes, |quota| {
            let uncovered = bytes.min(quota.excess());
            quota.held -= bytes;
            uncovered
        });
        self.gpu().allocated.fetch_sub(uncovered, Relaxed);
    }
}
