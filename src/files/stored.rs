//! One version of a file in an object store. Every read checks that it still gets that version.

use std::any::Any;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io};

use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::error::Result;
use datafusion::execution::cache::cache_manager::{
    CachedFileMetadataEntry, FileMetadata, FileMetadataCache,
};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::object_store::path::Path;
use datafusion::object_store::{
    GetOptions, GetResult, GetResultPayload, OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta,
    ObjectStore, ObjectStoreExt, coalesce_ranges,
};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use super::source::{Local, Remote, Source, changed, whole};
use crate::printed::is_file_system;
use crate::tasks::{blocking, join};

/// How often a web server is asked for a file's tag, to learn whether that varies by itself.
const TAG_PROBES: usize = 4;

const PART_BYTES: u64 = 4 << 20;

/// An object store, with the session's cache for what is learned about its files.
#[derive(Clone)]
pub struct Store {
    pub url: ObjectStoreUrl,
    pub objects: Arc<dyn ObjectStore>,
    pub(super) cache: Arc<FileMetadataCache>,
    /// Whether a file may be opened without asking the store, which would wait for a blocking thread.
    is_file_system: bool,
}

impl Store {
    pub fn at(url: &ObjectStoreUrl, runtime: &RuntimeEnv) -> Result<Store> {
        let cache = runtime.cache_manager.get_file_metadata_cache();
        let objects = runtime.object_store(url)?;
        Ok(Store { url: url.clone(), is_file_system: is_file_system(&objects), objects, cache })
    }

    /// The tag of a file on the web is unique only on its server, and may be no tag of its contents.
    pub fn is_web(&self) -> bool {
        self.url.as_str().starts_with("http")
    }

    /// The version that is at `location` now.
    pub async fn current(&self, location: &Path) -> Result<Arc<StoredFile>> {
        let found = self.objects.get_opts(location, GetOptions::new().with_head(true)).await?;
        let local = match found.payload {
            GetResultPayload::File(file, path) => Some(Local::new(path, file.metadata()?)),
            GetResultPayload::Stream(_) => None,
        };
        Ok(self.file(found.meta, local))
    }

    /// The version that a listing has just shown. A local file has more to its version than that.
    pub async fn listed(&self, meta: &ObjectMeta) -> Result<Arc<StoredFile>> {
        if self.url == ObjectStoreUrl::local_filesystem() || meta.e_tag.is_none() {
            return self.current(&meta.location).await;
        }
        Ok(self.file(meta.clone(), None))
    }

    /// The version that a plan was made for. A plan that was sent to a worker tells only its size.
    pub async fn planned(&self, file: &PartitionedFile) -> Result<Arc<StoredFile>> {
        if let Some(stored) = file.extensions.get_arc() {
            return Ok(stored);
        }
        let stored = self.current(file.path()).await?;
        if stored.meta.size == file.object_meta.size { Ok(stored) } else { Err(changed().into()) }
    }

    /// The version that `meta` describes, or if the file is on a disk, the `local` one.
    pub fn file(&self, mut meta: ObjectMeta, local: Option<Local>) -> Arc<StoredFile> {
        meta.e_tag = local.as_ref().map(Local::tag).or(meta.e_tag);
        Arc::new(StoredFile {
            store: self.clone(),
            meta,
            local,
            tag_varies: false.into(),
            learned: Mutex::default(),
        })
    }
}

pub struct StoredFile {
    pub store: Store,
    pub meta: ObjectMeta,
    pub(super) local: Option<Local>,
    tag_varies: AtomicBool,
    /// What was learned about a file that cannot be cached for other queries.
    learned: Mutex<HashMap<String, Arc<dyn Any + Send + Sync>>>,
}

impl StoredFile {
    /// Makes `file` stand for this version.
    pub fn pin(self: &Arc<Self>, file: &mut PartitionedFile) {
        file.object_meta = self.meta.clone();
        file.extensions.insert_arc(Arc::clone(self));
    }

    /// The fastest way to its bytes for the GPU.
    pub fn source(self: &Arc<Self>) -> Source {
        self.local.clone().map_or_else(|| Source::Remote(Arc::clone(self) as _), Source::Local)
    }

    /// Whether `other` describes this version, as far as both tell. A listing may lack the tag, and
    /// has finer times than a reply.
    pub(super) fn is_version(&self, other: &ObjectMeta) -> bool {
        self.meta.size == other.size
            && match (&self.meta.e_tag, &other.e_tag) {
                (Some(ours), Some(theirs)) if !self.tag_varies.load(Relaxed) => {
                    ours.trim_matches('"') == theirs.trim_matches('"')
                }
                _ => self.meta.last_modified.timestamp() == other.last_modified.timestamp(),
            }
    }

    /// Whether the store still has this version.
    pub async fn is_current(&self) -> bool {
        let local_version = |file: &StoredFile| file.local.as_ref().map(Local::version);
        self.store.current(&self.meta.location).await.is_ok_and(|now| {
            self.is_version(&now.meta)
                && (self.local.is_none() || local_version(self) == local_version(&now))
        })
    }

    pub async fn read(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let Some(local) = self.local.clone() else {
            let read = |range| self.read_remote(range);
            return coalesce_ranges(ranges, read, OBJECT_STORE_COALESCE_DEFAULT).await;
        };
        if !self.store.is_file_system {
            let all = GetOptions::new().with_range(Some(0..self.meta.size));
            self.store.objects.get_opts(&self.meta.location, all).await?;
        }
        let ranges = ranges.to_vec();
        blocking(move || local.read_ranges(&ranges)).await?
    }

    /// All its bytes, in order.
    #[cfg_attr(not(feature = "connection"), expect(dead_code))]
    pub fn stream(self: &Arc<Self>) -> BoxStream<'static, io::Result<Bytes>> {
        let (file, size) = (Arc::clone(self), self.meta.size);
        if self.store.is_web() {
            let reply =
                async move { io::Result::Ok(file.get(0..size).await?.into_stream().err_into()) };
            return reply.try_flatten_stream().boxed();
        }
        let read = move |start: u64| {
            let (file, range) = (Arc::clone(&file), start..size.min(start + PART_BYTES));
            let task = SpawnedTask::spawn(async move { file.read(&[range]).await });
            async move { Ok(join(task).await??.remove(0)) }
        };
        let at_once = if self.local.is_some() { 2 } else { 8 };
        stream::iter((0..size).step_by(PART_BYTES as usize)).map(read).buffered(at_once).boxed()
    }

    async fn read_remote(&self, range: Range<u64>) -> io::Result<Bytes> {
        whole(self.get(range.clone()).await?.bytes().await?, &range)
    }

    async fn get(&self, range: Range<u64>) -> io::Result<GetResult> {
        // A web server that serves no ranges can still serve a small file.
        let is_part = !self.store.is_web() || range != (0..self.meta.size);
        let options = GetOptions::new().with_range(is_part.then_some(range));
        let found = self.store.objects.get_opts(&self.meta.location, options).await?;
        self.check(&found.meta).await.map(|()| found)
    }

    /// Fails unless `found` is this version.
    pub async fn check(&self, found: &ObjectMeta) -> io::Result<()> {
        if !self.is_version(found) && self.store.is_web() {
            self.probe_tags(found).await?;
        }
        if self.is_version(found) { Ok(()) } else { Err(changed()) }
    }

    /// The servers behind one address may each have a tag of their own for the same file. A file
    /// that was replaced keeps its new one.
    async fn probe_tags(&self, found: &ObjectMeta) -> io::Result<()> {
        for _ in 0..TAG_PROBES {
            if self.store.objects.head(&self.meta.location).await?.e_tag != found.e_tag {
                self.tag_varies.store(true, Relaxed);
                break;
            }
        }
        Ok(())
    }

    /// What was learned about this version under the name `topic`, or else what `learn` gives, with
    /// its size in bytes.
    pub async fn cached<T: Send + Sync + 'static>(
        &self,
        topic: &str,
        learn: impl Future<Output = Result<(T, usize)>>,
    ) -> Result<Arc<T>> {
        let key = self.meta.location.clone().join(format!("{topic} at {}", self.store.url));
        let version = self.local.as_ref().map(Local::version).or(self.meta.version.clone());
        let meta = ObjectMeta { version, ..self.meta.clone() };
        if let Some(entry) = self.store.cache.get(&key).filter(|entry| entry.meta == meta)
            && let Some(Learned(value, _)) = entry.file_metadata.as_any().downcast_ref()
        {
            return Ok(Arc::clone(value));
        }
        if let Some(value) =
            self.learned.lock().get(topic).and_then(|it| Arc::clone(it).downcast().ok())
        {
            return Ok(value);
        }
        let (value, bytes) = learn.await?;
        let value = Arc::new(value);
        // With neither a tag nor a time, nothing would tell the next version from this one.
        if meta.e_tag.is_some() || meta.last_modified.timestamp() != 0 {
            let learned = Arc::new(Learned(Arc::clone(&value), bytes));
            self.store.cache.put(&key, CachedFileMetadataEntry::new(meta, learned));
        } else {
            self.learned.lock().insert(topic.to_string(), Arc::clone(&value) as _);
        }
        Ok(value)
    }
}

impl fmt::Debug for StoredFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.meta.fmt(f)
    }
}

impl Remote for StoredFile {
    fn version(&self) -> Option<String> {
        // Two stores may have the same address in their sessions, but not in memory.
        let ObjectMeta { location, size, e_tag, last_modified, .. } = &self.meta;
        let store = Arc::as_ptr(&self.store.objects).cast::<()>();
        e_tag.as_ref().map(|tag| format!("{store:p} {size} {last_modified} {tag} {location}"))
    }

    fn fetch(
        self: Arc<Self>,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'static, io::Result<Vec<Bytes>>> {
        async move { self.read(&ranges).await }.boxed()
    }
}

/// An entry of DataFusion's cache, and its size.
struct Learned<T>(Arc<T>, usize);

impl<T: Send + Sync + 'static> FileMetadata for Learned<T> {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn memory_size(&self) -> usize {
        self.1
    }

    fn extra_info(&self) -> datafusion::common::HashMap<String, String> {
        Default::default()
    }
}
