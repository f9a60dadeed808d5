//! Concurrent scans of a file share one read and upload of each column chunk.
//!
//! The first scan that wants a chunk puts its load in the file's cache, a `FileCache`. Any scan that
//! awaits a load can drive it, so none depends on another's pace or survival. Loads stay cached for
//! scans that are behind, until their memory is needed or the file's last scan ends. A read-ahead puts loads
//! there before any scan wants them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::file::ColumnChunk;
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
    /// The chunks that were read ahead, and that no scan has claimed yet.
    unclaimed: HashSet<Place>,
}

impl UploadCache {
    fn file(&mut self, key: &Key) -> &mut FileCache {
        self.files.get_mut(key).expect("a file's cache outlasts its members and loads")
    }

    /// Those of a file's `chunks` that `device` lacks.
    fn lacking(&mut self, key: &Key, device: usize, chunks: &[ColumnChunk]) -> Vec<ColumnChunk> {
        let cached = &self.file(key).chunks;
        chunks.iter().copied().filter(|chunk| !cached.contains_key(&(device, *chunk))).collect()
    }

    fn insert(&mut self, key: &Key, device: usize, (load, chunks, bytes): Begun) {
        let age = self.next_age;
        self.next_age += 1;
        let claims = (0..).map(|position| (age, (load.clone(), position)));
        self.file(key).chunks.extend(chunks.iter().map(|chunk| (device, *chunk)).zip(claims));
        let loads = self.devices.entry(device).or_default();
        loads.by_age.insert(age, (Arc::clone(key), chunks, bytes));
        loads.bytes += bytes;
    }

    /// Evicts a load. The caller must drop the returned claims only after it releases the lock.
    fn remove(&mut self, device: usize, age: u64) -> Vec<Claim> {
        let loads = self.devices.entry(device).or_default();
        let Some((key, chunks, bytes)) = loads.by_age.remove(&age) else { return Vec::new() };
        loads.bytes -= bytes;
        let file = self.file(&key);
        let remove = |chunk: &ColumnChunk| {
            file.unclaimed.remove(&(device, *chunk));
            Some(file.chunks.remove(&(device, *chunk))?.1)
        };
        chunks.iter().filter_map(remove).collect()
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

/// A load that is begun, with its chunks, in order, and its bytes.
pub type Begun = (Load, Vec<ColumnChunk>, usize);

impl Member {
    pub fn of(version: String) -> Member {
        let key = Key::from(version);
        UPLOADS.lock().files.entry(Arc::clone(&key)).or_default().members += 1;
        Member(key)
    }

    /// Returns a claim for each of `chunks`, which are distinct, and those of them that were read ahead for
    /// this scan. `begin` makes loads for those that the device lacks. The caches of all files together then
    /// keep at most `room` bytes there.
    pub fn claim(
        &self,
        device: usize,
        chunks: &[ColumnChunk],
        room: usize,
        begin: impl FnOnce(&[ColumnChunk]) -> Vec<Begun>,
    ) -> (Vec<Claim>, Vec<ColumnChunk>) {
        let mut uploads = UPLOADS.lock();
        for begun in begin(&uploads.lacking(&self.0, device, chunks)) {
            uploads.insert(&self.0, device, begun);
        }
        let file = uploads.file(&self.0);
        let claims = chunks.iter().map(|chunk| file.chunks[&(device, *chunk)].1.clone()).collect();
        let ahead = chunks.iter().copied().filter(|it| file.unclaimed.remove(&(device, *it)));
        let (ahead, removed) = (ahead.collect(), uploads.shrink_to(device, room));
        if !removed.is_empty() {
            discard(removed);
        }
        (claims, ahead)
    }

    /// Has `begin` make a load of those of `chunks` that the device lacks, if any. The result is `Break` if
    /// the caches would then keep more than `room` bytes.
    pub fn read_ahead(
        &self,
        device: usize,
        chunks: &[ColumnChunk],
        room: usize,
        begin: impl FnOnce(Vec<ColumnChunk>) -> Begun,
    ) -> ControlFlow<(), Option<Load>> {
        let mut uploads = UPLOADS.lock();
        let lacking = uploads.lacking(&self.0, device, chunks);
        if lacking.is_empty() {
            return ControlFlow::Continue(None);
        }
        let (load, chunks, bytes) = begin(lacking);
        if uploads.devices.entry(device).or_default().bytes + bytes > room {
            return ControlFlow::Break(());
        }
        uploads.file(&self.0).unclaimed.extend(chunks.iter().map(|chunk| (device, *chunk)));
        uploads.insert(&self.0, device, (load.clone(), chunks, bytes));
        ControlFlow::Continue(Some(load))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut uploads = UPLOADS.lock();
        let cached = uploads.file(&self.0);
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
