//! What a device keeps from one query to the next.
//!
//! The cache's memory is the first that the pool takes back, so all other work sees it as free. For that to
//! hold, an entry is an allocation of its own, outside the heap's blocks, and its readers copy it and let go.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::buffer::Buffer;
use super::stream::{Resources, Stream};
use crate::error::Result;

/// The cache does not grow into this last part of the memory limit, which its readers' copies need.
const SPARED_PART: usize = 8;

/// The value of an entry.
pub trait Cached: Any + Send + Sync {
    /// The bytes of its buffer, which is from [`Stream::alloc_for_cache`].
    fn bytes(&self) -> usize;

    /// Whether a query could still ask for it.
    fn is_reachable(&self) -> bool;
}

/// How one query may use the cache of each device.
#[derive(Clone, Copy, Debug)]
pub struct CachePolicy {
    pub limit: usize,
    /// The query's entries take the place only of those that were last used before this time. Otherwise
    /// a scan that is larger than the cache would evict each entry just before its next use.
    began: u64,
}

impl CachePolicy {
    /// Returns `None` for a `limit` of zero.
    pub fn starting_now(limit: usize) -> Option<CachePolicy> {
        (limit > 0).then(|| CachePolicy { limit, began: now() })
    }
}

/// A time that is later than all before it.
fn now() -> u64 {
    static CLOCK: AtomicU64 = AtomicU64::new(0);
    CLOCK.fetch_add(1, Relaxed)
}

#[derive(Default)]
pub struct Cache {
    /// Entries are freed under this lock. So work that finds none left also finds their memory free.
    entries: Mutex<Entries>,
    bytes: AtomicUsize,
    /// This stream frees the entries, and has no other work.
    owner: OnceLock<Stream>,
}

#[derive(Default)]
struct Entries {
    /// Each value, with the time of its last use.
    by_key: HashMap<Arc<str>, (u64, Arc<dyn Cached>)>,
    by_last_use: BTreeMap<u64, Arc<str>>,
}

impl Cache {
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Evicts the least recently used entries until so many `bytes` are freed. Tells whether there were any.
    pub fn evict(&self, bytes: usize) -> bool {
        let mut entries = self.entries.lock();
        let before = self.bytes();
        self.shrink(&mut entries, before.saturating_sub(bytes), u64::MAX);
        self.bytes() < before
    }

    /// Evicts the entries whose tables or stores are gone.
    pub fn evict_unreachable(&self) {
        let Entries { by_key, by_last_use } = &mut *self.entries.lock();
        for (_, (last_use, value)) in by_key.extract_if(|_, (_, value)| !value.is_reachable()) {
            by_last_use.remove(&last_use);
            self.bytes.fetch_sub(value.bytes(), Relaxed);
        }
    }

    /// Waits until the evicted entries have been freed.
    pub fn synchronize(&self) -> Result<()> {
        self.owner.get().map_or(Ok(()), Stream::synchronize)
    }

    /// Evicts entries that were last used before the time `end`, until at most `kept` bytes are left.
    fn shrink(&self, entries: &mut Entries, kept: usize, end: u64) {
        while self.bytes() > kept
            && let Some(oldest) = entries.by_last_use.first_entry().filter(|it| *it.key() < end)
        {
            let (_, value) = entries.by_key.remove(&oldest.remove()).expect("both maps have it");
            self.bytes.fetch_sub(value.bytes(), Relaxed);
        }
    }
}

impl Stream {
    /// The entry of `key` on this device. Any stream may read it at once, and should then
    /// [let go of it](Self::finish_with).
    pub fn cached<T: Cached>(&self, key: &str) -> Option<Arc<T>> {
        let Entries { by_key, by_last_use } = &mut *self.gpu().cache.entries.lock();
        let (last_use, value) = by_key.get_mut(key)?;
        let key = by_last_use.remove(last_use).expect("both maps have it");
        *last_use = now();
        by_last_use.insert(*last_use, key);
        (Arc::clone(value) as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// Evicts older entries for `wanted` bytes of new ones, and returns the bytes that there is room for.
    pub fn make_room_in_cache(&self, policy: CachePolicy, wanted: usize) -> usize {
        let (cache, spared) = (&self.gpu().cache, self.memory_limit() / SPARED_PART);
        let capacity = policy.limit.min(self.free_bytes().saturating_sub(spared));
        cache.shrink(&mut cache.entries.lock(), capacity.saturating_sub(wanted), policy.began);
        capacity.saturating_sub(cache.bytes())
    }

    /// Allocates the buffer of a new entry, which this stream is to fill.
    pub fn alloc_for_cache(&self, bytes: usize) -> Result<Buffer<u8>> {
        let owner = &self.gpu().cache.owner;
        let resources =
            Resources { device: self.device(), name: "the cache", ..Default::default() };
        let opened = owner.get().cloned().map_or_else(|| Stream::open(resources), Ok)?;
        self.alloc_apart(bytes, owner.get_or_init(|| opened))
    }

    /// Adds entries whose buffers have been filled, and brings the cache within the `policy`'s limit.
    pub fn add_to_cache(&self, policy: CachePolicy, new: Vec<(Arc<str>, Arc<dyn Cached>)>) {
        let cache = &self.gpu().cache;
        let mut entries = cache.entries.lock();
        for (key, value) in new {
            // Another query may have been first.
            if !entries.by_key.contains_key(&key) {
                let last_use = now();
                cache.bytes.fetch_add(value.bytes(), Relaxed);
                entries.by_last_use.insert(last_use, Arc::clone(&key));
                entries.by_key.insert(key, (last_use, value));
            }
        }
        cache.shrink(&mut entries, policy.limit, u64::MAX);
    }
}
