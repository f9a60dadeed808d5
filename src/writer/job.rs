//! The thread on which a write changes its target. It outlives a cancelled statement for long enough to
//! remove the files.

use std::sync::{Arc, LazyLock, OnceLock};

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use super::config::SinkConfig;
use super::local::{LocalTransaction, on_disk};
use super::remote::RemoteTransaction;
use super::target::{Existing, Target, forget_listings};
use super::transaction::Transaction;
use crate::files::names::Format;

/// Each job has a receiver of this until its files are complete or removed.
static WRITES: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

/// Keeps two writes from both finding their folder empty.
static COMMITTING: Mutex<()> = Mutex::new(());

/// Waits until no statement is writing, and those that were cancelled have removed their files. A
/// store that does not answer holds that up for only five seconds.
#[cfg(feature = "connection")]
pub async fn finish_writes() {
    let _ = tokio::time::timeout(std::time::Duration::from_secs(5), WRITES.closed()).await;
}

/// How the names of a write's files begin: with the time, so that their order is that of their rows.
pub fn new_stem() -> String {
    let now = chrono::Utc::now().format("%Y%m%dT%H%M%S%3f");
    format!("{now}-{:08x}", uuid::Uuid::new_v4().as_fields().0)
}

/// One process's share of a write: where its files go, and how they are named.
pub struct WriteJob {
    pub target: Target,
    pub stem: String,
    pub store: Arc<dyn ObjectStore>,
    pub runtime: Handle,
    format: Format,
    context: Arc<TaskContext>,
    has_committed: OnceLock<()>,
}

impl WriteJob {
    pub fn new(config: &SinkConfig, stem: String, context: &Arc<TaskContext>) -> Result<WriteJob> {
        Ok(WriteJob {
            target: config.target.clone(),
            stem,
            store: context.runtime_env().object_store(&config.target.url)?,
            runtime: Handle::current(),
            format: config.encoding.format(),
            context: Arc::clone(context),
            has_committed: OnceLock::new(),
        })
    }

    /// The files that the write would replace now, or an error if it must not go ahead.
    pub async fn replaced(&self) -> Result<Vec<Path>> {
        self.target.replaced(self.store.as_ref(), self.format).await
    }

    /// Does the `work` on a thread of its own, which goes on if this future is dropped.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&WriteJob) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ((report, outcome), writing) = (oneshot::channel(), WRITES.subscribe());
        std::thread::Builder::new().name("sortie-appender".into()).spawn(move || {
            let outcome = work(&self);
            if report.is_closed() && self.has_committed.get().is_some() {
                log::warn!(
                    "the write to {} was complete before it could be cancelled",
                    self.target.url
                );
            }
            drop((self, writing));
            let _ = report.send(outcome);
        })?;
        outcome
            .await
            .map_err(|_| exec_datafusion_err!("the thread that wrote the files panicked"))?
    }

    /// Starts a transaction that holds at most about `upload_bytes` for an object store.
    pub fn begin(&self, upload_bytes: usize) -> Box<dyn Transaction> {
        if let Some(root) = on_disk(self.store.as_ref(), self.target.url.prefix()) {
            return Box::new(LocalTransaction::new(root, &self.stem));
        }
        let part_bytes =
            self.context.session_config().options().execution.objectstore_writer_buffer_size;
        let (store, runtime) = (Arc::clone(&self.store), self.runtime.clone());
        Box::new(RemoteTransaction::new(store, runtime, part_bytes, upload_bytes))
    }

    /// Checks the target once more, and calls `commit` with the files to replace. This blocks.
    pub fn commit(&self, commit: impl FnOnce(&[Path]) -> Result<()>) -> Result<()> {
        let is_exclusive = self.target.is_folder
            && matches!(self.target.existing, Existing::Refuse | Existing::Overwrite);
        let _turn = is_exclusive.then(|| COMMITTING.lock());
        let outcome = commit(&self.runtime.block_on(self.replaced())?);
        forget_listings(&self.context.runtime_env());
        outcome.map(|()| _ = self.has_committed.set(()))
    }
}
