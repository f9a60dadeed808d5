//! A transaction in an object store. Files go up as multipart uploads, which are completed only at
//! the end. Small files wait in memory instead, for as long as there is room.

use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::object_store::path::Path;
use datafusion::object_store::{self, MultipartUpload, ObjectStore, ObjectStoreExt};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::transaction::{Output, Transaction};

const REQUESTS_AT_ONCE: usize = 16;
/// S3 refuses smaller parts.
const LEAST_PART_BYTES: usize = 5 << 20;

pub struct RemoteTransaction {
    store: Arc<dyn ObjectStore>,
    runtime: Handle,
    part_bytes: usize,
    /// How many parts fit into memory.
    most_parts: usize,
    files: Vec<Upload>,
    /// The size of the files that are closed and still in memory.
    held_bytes: usize,
    parts: JoinSet<object_store::Result<()>>,
}

struct Upload {
    path: Path,
    unsent: Vec<u8>,
    multipart: Option<Box<dyn MultipartUpload>>,
    is_complete: bool,
}

impl RemoteTransaction {
    pub fn new(
        store: Arc<dyn ObjectStore>,
        runtime: Handle,
        part_bytes: usize,
        memory: usize,
    ) -> Self {
        let part_bytes = part_bytes.max(LEAST_PART_BYTES);
        let most_parts = (memory / part_bytes).clamp(2, REQUESTS_AT_ONCE);
        let (files, parts) = Default::default();
        RemoteTransaction { store, runtime, part_bytes, most_parts, files, held_bytes: 0, parts }
    }

    fn append(&mut self, file: usize, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            // Some stores want all parts but the last to be of one size.
            if self.files[file].unsent.len() == self.part_bytes {
                self.send(file)?;
            }
            let unsent = &mut self.files[file].unsent;
            let (now, later) = bytes.split_at(bytes.len().min(self.part_bytes - unsent.len()));
            unsent.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    /// Starts to upload the next part of `file`.
    fn send(&mut self, file: usize) -> Result<()> {
        self.wait_for_parts(self.most_parts - 1)?;
        let Upload { path, unsent, multipart, .. } = &mut self.files[file];
        let started = multipart
            .take()
            .map_or_else(|| self.runtime.block_on(self.store.put_multipart(path)), Ok);
        let _entered = self.runtime.enter();
        self.parts.spawn(multipart.insert(started?).put_part(take(unsent).into()));
        Ok(())
    }

    fn wait_for_parts(&mut self, remaining: usize) -> Result<()> {
        while self.parts.len() > remaining
            && let Some(part) = self.runtime.block_on(self.parts.join_next())
        {
            part.map_err(object_store::Error::from)??;
        }
        Ok(())
    }

    fn delete(&self, paths: Vec<Path>) -> object_store::Result<()> {
        let deleted = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        self.runtime.block_on(deleted.map_ok(drop).try_collect())
    }
}

impl Upload {
    async fn complete(&mut self, store: &dyn ObjectStore) -> object_store::Result<()> {
        match &mut self.multipart {
            Some(multipart) => multipart.complete().await?,
            None => store.put(&self.path, Bytes::from(take(&mut self.unsent)).into()).await?,
        };
        self.is_complete = true;
        Ok(())
    }
}

impl Transaction for RemoteTransaction {
    fn most_open_files(&self) -> usize {
        self.most_parts
    }

    fn create(&mut self, path: Path) -> Result<usize> {
        self.files.push(Upload { path, unsent: Vec::new(), multipart: None, is_complete: false });
        Ok(self.files.len() - 1)
    }

    fn write(&mut self, file: usize, output: Output) -> Result<()> {
        output.parts.iter().try_for_each(|bytes| self.append(file, bytes))
    }

    fn close(&mut self, file: usize) -> Result<()> {
        let Upload { unsent, multipart, .. } = &mut self.files[file];
        if multipart.is_some() || self.held_bytes + unsent.len() > self.part_bytes {
            return self.send(file);
        }
        unsent.shrink_to_fit();
        self.held_bytes += unsent.len();
        Ok(())
    }

    fn prepare(&mut self, _durable: bool) -> Result<()> {
        self.wait_for_parts(0)
    }

    fn commit(&mut self, replaced: &[Path]) -> Result<()> {
        // No request is dropped halfway, or its file might appear unnoticed.
        for files in self.files.chunks_mut(REQUESTS_AT_ONCE) {
            let requests = files.iter_mut().map(|file| file.complete(self.store.as_ref()));
            let outcomes = self.runtime.block_on(futures::future::join_all(requests));
            outcomes.into_iter().collect::<object_store::Result<()>>()?;
        }
        self.files.clear();
        let remark = "the new files are written, but some of the old ones remain";
        self.delete(replaced.to_vec())
            .map_err(|cause| datafusion::error::DataFusionError::from(cause).context(remark))
    }
}

impl Drop for RemoteTransaction {
    fn drop(&mut self) {
        // A part that is still on its way would outlive the abort of its upload.
        while self.runtime.block_on(self.parts.join_next()).is_some() {}
        let (complete, open): (Vec<_>, Vec<_>) =
            take(&mut self.files).into_iter().partition(|it| it.is_complete);
        let aborts = open.into_iter().filter_map(|file| file.multipart);
        let abort = |mut upload: Box<dyn MultipartUpload>| async move { _ = upload.abort().await };
        self.runtime.block_on(stream::iter(aborts).for_each_concurrent(REQUESTS_AT_ONCE, abort));
        if let Err(cause) = self.delete(complete.into_iter().map(|file| file.path).collect()) {
            log::warn!("a write failed, and some of its files could not be removed: {cause}");
        }
    }
}
