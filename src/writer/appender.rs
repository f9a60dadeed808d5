//! Appends encoded chunks to their files, on the thread of a job.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::object_store::path::Path;
use datafusion::physical_plan::metrics::Count;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::encoder::Encoder;
use super::job::WriteJob;
use super::target::Target;
use super::transaction::{Output, Transaction, cancelled};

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
    Finish,
}

/// How an appender fills its files.
pub struct AppendOptions<E> {
    pub encoder: Arc<E>,
    /// The number of rows at which a file is finished.
    pub file_rows: usize,
    /// Whether a write of no rows leaves a file that has their columns.
    pub needs_a_file: bool,
    pub bytes_written: Count,
}

struct Appender<'a, E: Encoder> {
    job: &'a WriteJob,
    options: AppendOptions<E>,
    transaction: &'a mut dyn Transaction,
    /// The file that was written to last stands last.
    open: Vec<OpenFile<E::File>>,
    files: usize,
}

struct OpenFile<File> {
    folder: String,
    number: usize,
    state: File,
    rows: usize,
    bytes: usize,
}

impl<E: Encoder> AppendOptions<E> {
    /// Writes the files of `transaction` as the `messages` say, until the last of them. This blocks.
    pub fn append_all(
        self,
        job: &WriteJob,
        transaction: &mut dyn Transaction,
        mut messages: mpsc::Receiver<Message<E::Encoded>>,
    ) -> Result<()> {
        let mut appender = Appender { job, options: self, transaction, open: Vec::new(), files: 0 };
        while let Some(message) = messages.blocking_recv() {
            match message {
                Message::Append { folder, rows, chunk, memory } => {
                    appender.append(folder, rows, chunk, memory)?
                }
                Message::Close { folder } => {
                    appender.take(&folder).map_or(Ok(()), |file| appender.close(file))?
                }
                Message::Finish => return appender.finish(),
            }
        }
        cancelled()
    }
}

impl<E: Encoder> Appender<'_, E> {
    fn append(
        &mut self,
        folder: String,
        rows: usize,
        chunk: E::Encoded,
        mut memory: OwnedSemaphorePermit,
    ) -> Result<()> {
        let mut file = self.take(&folder).map_or_else(|| self.create(folder), Ok)?;
        let parts = self.options.encoder.append(&mut file.state, chunk)?;
        let bytes = parts.iter().map(Bytes::len).sum::<usize>();
        (file.rows, file.bytes) = (file.rows + rows, file.bytes + bytes);
        // The rows are gone, so their share shrinks to what they were encoded as.
        drop(memory.split(memory.num_permits().saturating_sub(bytes)));
        self.write(file.number, Output { parts, _memory: Some(memory) })?;
        // A file ends once another chunk like this one would take it further from its target size.
        if file.rows >= self.options.file_rows
            || self.job.target.file_bytes.is_some_and(|it| file.bytes + bytes / 2 >= it)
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
        let Target { url, is_folder, ending, .. } = &self.job.target;
        let mut path = url.prefix().clone();
        if *is_folder {
            let name = format!("{}-{:06}{ending}", self.job.stem, self.files);
            let parts = [path.as_ref(), &folder, &name].into_iter().filter(|it| !it.is_empty());
            path = Path::parse(Vec::from_iter(parts).join("/"))?;
        }
        self.files += 1;
        let (state, number) = (self.options.encoder.start()?, self.transaction.create(path)?);
        Ok(OpenFile { folder, number, state, rows: 0, bytes: 0 })
    }

    fn write(&mut self, file: usize, output: Output) -> Result<()> {
        self.options.bytes_written.add(output.parts.iter().map(Bytes::len).sum());
        self.transaction.write(file, output)
    }

    fn close(&mut self, file: OpenFile<E::File>) -> Result<()> {
        self.write(
            file.number,
            Output { parts: self.options.encoder.finish(file.state)?, _memory: None },
        )?;
        self.transaction.close(file.number)
    }

    fn finish(&mut self) -> Result<()> {
        if self.files == 0 && self.options.needs_a_file {
            let empty = self.create(String::new())?;
            self.open.push(empty);
        }
        std::mem::take(&mut self.open).into_iter().try_for_each(|file| self.close(file))
    }
}
