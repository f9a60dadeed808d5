//! The thread that appends encoded chunks to their files. It outlives a cancelled statement for long
//! enough to remove them.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path;
use datafusion::physical_plan::metrics::Count;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};

use super::budget::Budget;
use super::encoder::Encoder;
use super::local::{LocalTransaction, on_disk};
use super::remote::RemoteTransaction;
use super::target::{Existing, Target};
use super::transaction::{Output, Transaction};
use crate::files::names::Format;

/// Each appender has a receiver of this until its files are complete or removed.
static WRITES: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

/// Keeps two writes from both finding their folder empty.
static COMMITTING: Mutex<()> = Mutex::new(());

/// Waits until no statement is writing, and those that were cancelled have removed their files. A
/// store that does not answer holds that up for only five seconds.
#[cfg(feature = "connection")]
pub async fn finish_writes() {
    let _ = tokio::time::timeout(std::time::Duration::from_secs(5), WRITES.closed()).await;
}

pub enum Message<Encoded> {
    Append {
        folder: String,
        rows: usize,
        chunk: Encoded,
        /// The chunk's share of the budget.
        memory: OwnedSemaphorePermit,
    },
    Close {
        folder: String,
    },
    /// Without this as the last message, the write is rolled back.
    Commit,
}

pub struct Appender<E: Encoder> {
    encoder: Arc<E>,
    target: Target,
    /// The number of rows at which a file is finished.
    file_rows: usize,
    transaction: Box<dyn Transaction>,
    /// The file that was written to last stands last.
    open: Vec<OpenFile<E::File>>,
    /// New files are named by the time, so that the order of their names is that of their rows.
    stem: String,
    files: usize,
    bytes_written: Count,
}

struct OpenFile<File> {
    folder: String,
    number: usize,
    state: File,
    rows: usize,
    bytes: usize,
}

/// What an appender needs, besides its encoder.
pub struct Job {
    pub target: Target,
    pub format: Format,
    pub store: Arc<dyn ObjectStore>,
    pub context: Arc<TaskContext>,
    pub budget: Arc<Budget>,
    pub file_rows: usize,
    pub bytes_written: Count,
}

impl Job {
    /// Runs an appender until `messages` end, and until it has committed or rolled back.
    pub async fn run<E: Encoder>(
        self,
        encoder: Arc<E>,
        messages: mpsc::Receiver<Message<E::Encoded>>,
    ) -> Result<()> {
        let (runtime, writing) = (Handle::current(), WRITES.subscribe());
        let (report, outcome) = oneshot::channel();
        std::thread::Builder::new().name("sortie-appender".into()).spawn(move || {
            let outcome = self.append_all(encoder, messages, &runtime);
            drop((self, writing));
            let _ = report.send(outcome);
        })?;
        outcome
            .await
            .map_err(|_| exec_datafusion_err!("the thread that wrote the files panicked"))?
    }

    fn append_all<E: Encoder>(
        &self,
        encoder: Arc<E>,
        mut messages: mpsc::Receiver<Message<E::Encoded>>,
        runtime: &Handle,
    ) -> Result<()> {
        let now = chrono::Utc::now().format("%Y%m%dT%H%M%S%3f");
        let mut appender = Appender {
            encoder,
            target: self.target.clone(),
            file_rows: self.file_rows,
            transaction: self.begin(runtime),
            open: Vec::new(),
            stem: format!("{now}-{:08x}", uuid::Uuid::new_v4().as_fields().0),
            files: 0,
            bytes_written: self.bytes_written.clone(),
        };
        while let Some(message) = messages.blocking_recv() {
            match message {
                Message::Append { folder, rows, chunk, memory } => {
                    appender.append(folder, rows, chunk, memory)?
                }
                Message::Close { folder } => {
                    appender.take(&folder).map_or(Ok(()), |file| appender.close(file))?
                }
                Message::Commit => {
                    appender.finish()?;
                    let is_exclusive = self.target.is_folder
                        && matches!(self.target.existing, Existing::Refuse | Existing::Overwrite);
                    let _turn = is_exclusive.then(|| COMMITTING.lock());
                    let replaced =
                        runtime.block_on(self.target.replaced(self.store.as_ref(), self.format))?;
                    return appender.transaction.commit(&replaced);
                }
            }
        }
        exec_err!("the write was cancelled")
    }

    fn begin(&self, runtime: &Handle) -> Box<dyn Transaction> {
        if let Some(root) = on_disk(self.store.as_ref(), self.target.url.prefix()) {
            return Box::new(LocalTransaction::new(root));
        }
        let part_bytes =
            self.context.session_config().options().execution.objectstore_writer_buffer_size;
        let (store, memory) = (Arc::clone(&self.store), self.budget.upload_bytes());
        Box::new(RemoteTransaction::new(store, runtime.clone(), part_bytes, memory))
    }
}

impl<E: Encoder> Appender<E> {
    fn append(
        &mut self,
        folder: String,
        rows: usize,
        chunk: E::Encoded,
        mut memory: OwnedSemaphorePermit,
    ) -> Result<()> {
        let mut file = self.take(&folder).map_or_else(|| self.create(folder), Ok)?;
        let parts = self.encoder.append(&mut file.state, chunk)?;
        let bytes = parts.iter().map(Bytes::len).sum::<usize>();
        (file.rows, file.bytes) = (file.rows + rows, file.bytes + bytes);
        // The rows are gone, so their share shrinks to what they were encoded as.
        drop(memory.split(memory.num_permits().saturating_sub(bytes)));
        self.write(file.number, Output { parts, _memory: Some(memory) })?;
        if file.rows >= self.file_rows || self.target.file_bytes.is_some_and(|it| file.bytes >= it)
        {
            return self.close(file);
        }
        self.open.push(file);
        Ok(())
    }

    fn take(&mut self, folder: &str) -> Option<OpenFile<E::File>> {
        self.open
            .iter()
            .rposition(|file| file.folder == folder)
            .map(|index| self.open.remove(index))
    }

    fn create(&mut self, folder: String) -> Result<OpenFile<E::File>> {
        if self.open.len() >= self.transaction.most_open_files() {
            let idle = self.open.remove(0);
            self.close(idle)?;
        }
        let Target { url, is_folder, ending, .. } = &self.target;
        let mut path = url.prefix().clone();
        if *is_folder {
            let name = format!("{}-{:06}{ending}", self.stem, self.files);
            let parts = [path.as_ref(), &folder, &name].into_iter().filter(|it| !it.is_empty());
            path = Path::parse(Vec::from_iter(parts).join("/"))?;
        }
        self.files += 1;
        let (state, number) = (self.encoder.start()?, self.transaction.create(path)?);
        Ok(OpenFile { folder, number, state, rows: 0, bytes: 0 })
    }

    fn write(&mut self, file: usize, output: Output) -> Result<()> {
        self.bytes_written.add(output.parts.iter().map(Bytes::len).sum());
        self.transaction.write(file, output)
    }

    fn close(&mut self, file: OpenFile<E::File>) -> Result<()> {
        self.write(file.number, Output { parts: self.encoder.finish(file.state)?, _memory: None })?;
        self.transaction.close(file.number)
    }

    /// A `COPY` of no rows still leaves a file that has its columns, unless it has partitions.
    fn finish(&mut self) -> Result<()> {
        let adds_to_data = matches!(self.target.existing, Existing::Append | Existing::Replace(_));
        if self.files == 0 && self.target.keys.is_empty() && !adds_to_data {
            let empty = self.create(String::new())?;
            self.open.push(empty);
        }
        std::mem::take(&mut self.open).into_iter().try_for_each(|file| self.close(file))
    }
}
