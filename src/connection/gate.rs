//! Object stores that take writes, but complete no file until they are told to. Files that are never
//! completed are removed.

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::execution::object_store::ObjectStoreRegistry;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use url::Url;

const NOT_YET: PutResult = PutResult { e_tag: None, version: None };
const FILES_AT_ONCE: usize = 16;

/// A store that does not answer holds up the end of the process for no longer.
const PATIENCE: Duration = Duration::from_secs(5);

/// Each gate has a receiver of this until its files are complete or removed.
static WRITES: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

/// Waits until no statement is writing, and those that were cancelled have removed their files.
pub async fn finish_writes() {
    let _ = tokio::time::timeout(PATIENCE, WRITES.closed()).await;
}

/// Its clones hold back the same files.
#[derive(Clone, Debug)]
pub struct Gate(Arc<Files>);

#[derive(Debug)]
struct Files {
    waiting: Mutex<Vec<Waiting>>,
    /// The uploads that their writers dropped before the end.
    abandoned: Mutex<Vec<Waiting>>,
    runtime: Handle,
    writing: watch::Receiver<()>,
}

/// The last writer has gone, so no file can follow these.
impl Drop for Files {
    fn drop(&mut self) {
        let files = self.waiting.get_mut().drain(..).chain(self.abandoned.get_mut().drain(..));
        let (files, writing) = (files.collect(), self.writing.clone());
        self.runtime.spawn(async move {
            abort(files).await;
            drop(writing);
        });
    }
}

async fn abort(files: Vec<Waiting>) {
    for file in files {
        if let Waiting::InParts(mut upload) = file {
            let _ = upload.abort().await; // At worst its parts are left behind.
        }
    }
}

#[derive(Debug)]
enum Waiting {
    Whole(Store, Path, PutPayload, Box<PutOptions>),
    InParts(Upload),
}

impl Gate {
    /// Must be called on the runtime that the writers run on.
    pub fn open() -> Gate {
        let (waiting, abandoned) = Default::default();
        let (runtime, writing) = (Handle::current(), WRITES.subscribe());
        Gate(Arc::new(Files { waiting, abandoned, runtime, writing }))
    }

    /// `inner` is a registry of stores, or a store.
    pub fn before<T>(&self, inner: T) -> Gated<T> {
        Gated { gate: self.clone(), inner }
    }

    /// Once begun this is not cancelled, which would leave only some of the files.
    pub async fn complete_all(self) -> Result<()> {
        let complete = |file| async {
            let completed = match file {
                Waiting::Whole(store, path, bytes, how) => store.put_opts(&path, bytes, *how).await,
                Waiting::InParts(mut upload) => upload.complete().await,
            };
            completed.map(drop)
        };
        let task = tokio::spawn(async move {
            stream::iter(self.take()).map(Ok).try_for_each_concurrent(FILES_AT_ONCE, complete).await
        });
        task.await?
    }

    pub async fn abort_all(&self) {
        abort(self.take()).await;
    }

    fn hold(&self, file: Waiting) -> Result<PutResult> {
        self.0.waiting.lock().push(file);
        Ok(NOT_YET)
    }

    fn take(&self) -> Vec<Waiting> {
        std::mem::take(&mut self.0.waiting.lock())
    }
}

#[derive(Debug)]
pub struct Gated<T> {
    gate: Gate,
    inner: T,
}

type Store = Arc<dyn ObjectStore>;
type Upload = Box<dyn MultipartUpload>;

impl ObjectStoreRegistry for Gated<Arc<dyn ObjectStoreRegistry>> {
    fn register_store(&self, url: &Url, store: Store) -> Option<Store> {
        self.inner.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> datafusion::error::Result<Store> {
        Ok(Arc::new(self.gate.before(self.inner.get_store(url)?)))
    }
}

impl fmt::Display for Gated<Store> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Gated<Store> {
    async fn put_opts(&self, path: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.gate.hold(Waiting::Whole(Arc::clone(&self.inner), path.clone(), bytes, Box::new(how)))
    }

    async fn put_multipart_opts(&self, path: &Path, how: PutMultipartOptions) -> Result<Upload> {
        let inner = Some(self.inner.put_multipart_opts(path, how).await?);
        Ok(Box::new(GatedUpload { gate: self.gate.clone(), inner }))
    }

    async fn get_opts(&self, path: &Path, how: GetOptions) -> Result<GetResult> {
        self.inner.get_opts(path, how).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, how).await
    }
}

#[derive(Debug)]
struct GatedUpload {
    gate: Gate,
    inner: Option<Upload>,
}

impl Drop for GatedUpload {
    fn drop(&mut self) {
        self.gate.0.abandoned.lock().extend(self.inner.take().map(Waiting::InParts));
    }
}

#[async_trait]
impl MultipartUpload for GatedUpload {
    fn put_part(&mut self, bytes: PutPayload) -> UploadPart {
        self.inner.as_mut().expect("no part follows the end").put_part(bytes)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.inner.take().map_or(Ok(NOT_YET), |upload| self.gate.hold(Waiting::InParts(upload)))
    }

    async fn abort(&mut self) -> Result<()> {
        let Some(upload) = &mut self.inner else { return Ok(()) };
        upload.abort().await
    }
}
