//! Concurrent scans of a file share one read and upload of each column chunk.
//!
//! The first scan that wants a chunk puts its load in the file's cache, a `FileCache`. Any scan that
//! awaits a load can drive it, so none depends on another's pace or survival. Loads stay cached for
//! scans that are behind, until their memory is needed or the file's last scan ends.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::chunk::ColumnChunk;
use super::load::Uploaded;
use super::readers::discard;

/// A shared upload. It gives `None` on failure, and each scan then retries alone for its own error.
pub type Load = Shared<BoxFuture<'static, Option<Arc<Uploaded>>>>;

/// A load, and a chunk's position among those that it brings.
pub type Claim = (Load, usize);

/// A version of a file.
type Key = Arc<str>;

/// A column chunk on a device.
type Place = (usize, ColumnChunk);

static UPLOADS: LazyLock<Mutex<UploadCache>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct UploadCache {
    files: HashMap<Key, FileCache>,
    /// The loads of all files by age, each with its chunks and its bytes.
    loads: BTreeMap<u64, (Key, Vec<Place>, usize)>,
    next_age: u64,
    bytes: usize,
}

#[derive(Default)]
struct FileCache {
    members: usize,
    chunks: HashMap<Place, (u64, Claim)>,
}

impl UploadCache {
    /// Evicts a load. The caller must drop the returned claims only after it releases the lock.
    fn remove(&mut self, age: u64) -> Vec<Claim> {
        let Some((key, chunks, bytes)) = self.loads.remove(&age) else { return Vec::new() };
        self.bytes -= bytes;
        let cached = self.files.get_mut(&key).expect("a cached outlasts its loads");
        chunks.iter().filter_map(|chunk| cached.chunks.remove(chunk)).map(|it| it.1).collect()
    }

    fn shrink_to(&mut self, room: usize) -> Vec<Claim> {
        let mut removed = Vec::new();
        while self.bytes > room
            && let Some((&oldest, _)) = self.loads.first_key_value()
        {
            removed.extend(self.remove(oldest));
        }
        removed
    }
}

/// Gives back the device memory that is kept only for scans that are behind.
pub fn release_all() {
    let removed = UPLOADS.lock().shrink_to(0);
    drop(removed);
}

/// One scan's registration in a file's cache, which lasts until its last member is dropped.
pub struct Member(Key);

/// Loads that one scan begins: each with its chunks, in order, and its bytes.
pub type Loads = Vec<(Load, Vec<ColumnChunk>, usize)>;

impl Member {
    pub fn of(version: String) -> Member {
        let key = Key::from(version);
        UPLOADS.lock().files.entry(Arc::clone(&key)).or_default().members += 1;
        Member(key)
    }

    /// Returns a claim for each of `chunks`, which are distinct. `begin` makes loads for those that
    /// the device lacks. The caches of all files together then keep at most `room` bytes.
    pub fn claim(
        &self,
        device: usize,
        chunks: &[ColumnChunk],
        room: usize,
        begin: impl FnOnce(&[ColumnChunk]) -> Loads,
    ) -> Vec<Claim> {
        let mut guard = UPLOADS.lock();
        let UploadCache { files, loads, next_age, bytes: kept } = &mut *guard;
        let cached = &mut files.get_mut(&self.0).expect("a cached outlasts its members").chunks;
        let lacking = chunks.iter().filter(|chunk| !cached.contains_key(&(device, **chunk)));
        for (load, chunks, bytes) in begin(&lacking.copied().collect::<Vec<_>>()) {
            let claims = (0..).map(|position| (*next_age, (load.clone(), position)));
            let chunks: Vec<_> = chunks.into_iter().map(|chunk| (device, chunk)).collect();
            cached.extend(chunks.iter().copied().zip(claims));
            loads.insert(*next_age, (Arc::clone(&self.0), chunks, bytes));
            *next_age += 1;
            *kept += bytes;
        }
        let claims = chunks.iter().map(|chunk| cached[&(device, *chunk)].1.clone()).collect();
        let removed = guard.shrink_to(room);
        if !removed.is_empty() {
            discard(removed);
        }
        claims
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut uploads = UPLOADS.lock();
        let cached = uploads.files.get_mut(&self.0).expect("a cached outlasts its members");
        cached.members -= 1;
        if cached.members == 0 {
            let chunks = std::mem::take(&mut cached.chunks);
            chunks.values().for_each(|(age, _)| drop(uploads.remove(*age)));
            uploads.files.remove(&self.0);
            if !chunks.is_empty() {
                discard(chunks);
            }
        }
    }
}
