//! A write to a folder whose files several processes make, and which they commit in two phases.
//!
//! ```text
//!  coordinator                                  each participant
//!  1. checks the folder, and leaves a marker
//!     there for each participant            --> 2. removes its marker, and writes hidden files
//!  3. checks the folder again               <--    its vote: the number of its rows
//!                                           --> 4. makes its files appear
//!  5. removes the files that they replace
//! ```
//!
//! The name of every file that a participant makes holds the write's stem. So after a failure the
//! coordinator can remove them all, even those of a process that has died.

use std::fs;
use std::path::{Path as FsPath, PathBuf};
use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectStoreExt, PutPayload};
use futures::future::{Either, ready, select, try_join_all};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::config::SinkConfig;
use super::job::{WriteJob, new_stem};
use super::local::on_disk;
use super::participant::Participant;
use super::transaction::cancelled;

/// All participants of a write, as the coordinator reaches them.
#[async_trait]
pub trait Participants: Send + 'static {
    fn count(&self) -> usize;

    /// Tells each participant to write its hidden files. Returns their rows, or `None` if a participant cannot
    /// reach the folder.
    async fn prepare(&mut self) -> Result<Option<u64>>;

    /// Tells each participant to make its files appear, and waits for all answers even if one fails.
    async fn commit(&mut self) -> Result<()>;
}

#[derive(Clone, Debug)]
pub struct JointWrite {
    pub config: SinkConfig,
    pub stem: String,
}

impl JointWrite {
    pub fn new(config: SinkConfig) -> JointWrite {
        JointWrite { config, stem: new_stem() }
    }

    /// The files of a participant sort after those of all with a lower `number`.
    pub fn participant(&self, number: usize) -> Participant {
        Participant::new(format!("{}-{number:04}", self.stem))
    }

    fn marker(&self, number: usize) -> Path {
        self.config.target.url.prefix().clone().join(format!(".sortie-{}-{number}", self.stem))
    }

    /// Fails unless this process sees the coordinator's folder, and may change it. A path can name
    /// another folder on each machine.
    pub async fn take_marker(&self, number: usize, context: &TaskContext) -> Result<()> {
        let store = context.runtime_env().object_store(&self.config.target.url)?;
        store.head(&self.marker(number)).await?;
        Ok(store.delete(&self.marker(number)).await?)
    }

    /// Writes all rows or none, and counts them. If the count is `None` or zero, the folder is as it was.
    pub async fn coordinate(
        self,
        mut participants: impl Participants,
        context: &Arc<TaskContext>,
    ) -> Result<Option<u64>> {
        let job = WriteJob::new(&self.config, self.stem.clone(), context)?;
        job.replaced().await?;
        let markers = Vec::from_iter((0..participants.count()).map(|number| self.marker(number)));
        let (_until_cancelled, mut cancellation) = oneshot::channel::<()>();
        let coordinate = move |job: &WriteJob| {
            let mut leftovers = Leftovers::of(job);
            let mark = |marker| job.store.put(marker, PutPayload::new());
            if job.runtime.block_on(try_join_all(markers.iter().map(mark))).is_err() {
                return Ok(None);
            }
            let rows =
                match job.runtime.block_on(select(pin!(participants.prepare()), &mut cancellation))
                {
                    Either::Left((rows, _)) => rows?,
                    Either::Right(_) => return cancelled(),
                };
            if rows.is_some_and(|rows| rows > 0) {
                job.commit(|replaced| {
                    job.runtime.block_on(participants.commit())?;
                    if cancellation.try_recv() == Err(TryRecvError::Closed) {
                        return cancelled();
                    }
                    // Only on a disk do the old files come back if some cannot be removed.
                    leftovers.are_wanted = leftovers.on_disk.is_none();
                    job.begin(0).commit(replaced)
                })?;
                leftovers.are_wanted = true;
            }
            Ok(rows)
        };
        job.run(coordinate).await
    }
}

/// The markers and files of a write, which are removed with this unless they are wanted.
struct Leftovers<'a> {
    job: &'a WriteJob,
    are_wanted: bool,
    on_disk: Option<PathBuf>,
    /// The target and the folders above it, as far as they did not exist.
    new_folders: Vec<PathBuf>,
}

impl Leftovers<'_> {
    fn of(job: &WriteJob) -> Leftovers<'_> {
        let on_disk = on_disk(job.store.as_ref(), job.target.url.prefix());
        let folders = on_disk.iter().flat_map(|root| root.ancestors());
        let new_folders = folders.take_while(|it| !it.exists()).map(PathBuf::from).collect();
        Leftovers { job, are_wanted: false, on_disk, new_folders }
    }

    /// Removes the files in `folder` and so many `levels` below it, and the folders that this empties.
    /// Tells whether it found any.
    fn remove_below(&self, folder: &FsPath, levels: usize) -> bool {
        let mut has_found = false;
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if entry.file_name().to_string_lossy().contains(&self.job.stem) {
                has_found |= fs::remove_file(path).is_ok();
            } else if levels > 0 && self.remove_below(&path, levels - 1) {
                let _ = fs::remove_dir(path);
                has_found = true;
            }
        }
        has_found
    }

    fn remove_from_store(&self) -> Result<()> {
        let WriteJob { store, target, stem, runtime, .. } = self.job;
        let (files, stem) = (store.list(Some(target.url.prefix())), stem.clone());
        let is_ours =
            move |path: &Path| ready(path.filename().is_some_and(|it| it.contains(&stem)));
        let ours = files.map_ok(|file| file.location).try_filter(is_ours).boxed();
        Ok(runtime.block_on(store.delete_stream(ours).map_ok(drop).try_collect())?)
    }
}

impl Drop for Leftovers<'_> {
    fn drop(&mut self) {
        if self.are_wanted {
            return;
        }
        if let Some(root) = &self.on_disk {
            self.remove_below(root, self.job.target.keys.len());
            self.new_folders.iter().for_each(|folder| _ = fs::remove_dir(folder));
        } else if let Err(cause) = self.remove_from_store() {
            log::warn!("a write failed, and some of its files could not be removed: {cause}");
        }
    }
}
