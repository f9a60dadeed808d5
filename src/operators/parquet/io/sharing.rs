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
    devices: HashMap<usize, DeviceLoads>,
    next_age: u64,
}

/// What the caches of all files keep on one device.
#[derive(Default)]
struct DeviceLoads {
    /// The loads by age, each with its file, its chunks and its bytes.
    by_age: BTreeMap<u64, (Key, Vec<ColumnChunk>, usize)>,
    bytes: usize,
}

#[derive(Default)]
struct FileCache {
    members: usize,
    chunks: HashMap<Place, (u64, Claim)>,
}

impl UploadCache {
    /// Evicts a load. The caller must drop the returned claims only after it releases the lock.
    fn remove(&mut self, device: usize, age: u64) -> Vec<Claim> {
        let loads = self.devices.entry(device).or_default();
        let Some((key, chunks, bytes)) = loads.by_age.remove(&age) else { return Vec::new() };
        loads.bytes -= bytes;
        let cached =
            &mut self.files.get_mut(&key).expect("a file's cache outlasts its loads").chunks;
        chunks.iter().filter_map(|chunk| cached.remove(&(device, *chunk))).map(|it| it.1).collect()
    }

    fn shrink_to(&mut self, device: usize, room: usize) -> Vec<Claim> {
        let mut removed = Vec::new();
        while let Some(loads) = self.devices.get(&device).filter(|loads| loads.bytes > room)
            && let Some((&oldest, _)) = loads.by_age.first_key_value()
        {
            removed.extend(self.remove(device, oldest));
        }
        removed
    }
}

/// Gives back the device memory that is kept only for scans that are behind.
pub fn release_all() {
    let mut uploads = UPLOADS.lock();
    let devices: Vec<_> = uploads.devices.keys().copied().collect();
    let removed: Vec<_> = devices.into_iter().map(|device| uploads.shrink_to(device, 0)).collect();
    drop(uploads);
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
    /// the device lacks. The caches of all files together then keep at most `room` bytes there.
    pub fn claim(
        &self,
        device: usize,
        chunks: &[ColumnChunk],
        room: usize,
        begin: impl FnOnce(&[ColumnChunk]) -> Loads,
    ) -> Vec<Claim> {
        let mut guard = UPLOADS.lock();
        let UploadCache { files, devices, next_age } = &mut *guard;
        let loads = devices.entry(device).or_default();
        let cached =
            &mut files.get_mut(&self.0).expect("a file's cache outlasts its members").chunks;
        let lacking = chunks.iter().filter(|chunk| !cached.contains_key(&(device, **chunk)));
        for (load, chunks, bytes) in begin(&lacking.copied().collect::<Vec<_>>()) {
            let claims = (0..).map(|position| (*next_age, (load.clone(), position)));
            cached.extend(chunks.iter().map(|chunk| (device, *chunk)).zip(claims));
            loads.by_age.insert(*next_age, (Arc::clone(&self.0), chunks, bytes));
            *next_age += 1;
            loads.bytes += bytes;
        }
        let claims = chunks.iter().map(|chunk| cached[&(device, *chunk)].1.clone()).collect();
        let removed = guard.shrink_to(device, room);
        if !removed.is_empty() {
            discard(removed);
        }
        claims
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut uploads = UPLOADS.lock();
        let cached = uploads.files.get_mut(&self.0).expect("a file's cache outlasts its members");
        cached.members -= 1;
        if cached.members == 0 {
            let chunks = std::mem::take(&mut cached.chunks);
            chunks.iter().for_each(|((device, _), (age, _))| drop(uploads.remove(*device, *age)));
            uploads.files.remove(&self.0);
            if !chunks.is_empty() {
                discard(chunks);
            }
        }
    }
}
