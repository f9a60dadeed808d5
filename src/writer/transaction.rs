//! The files of one write, which appear together or not at all.

use bytes::Bytes;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::object_store::path::Path;
use tokio::sync::OwnedSemaphorePermit;

/// The next bytes of a file.
pub struct Output {
    pub parts: Vec<Bytes>,
    /// Their share of the budget, which is free again once they are written.
    pub _memory: Option<OwnedSemaphorePermit>,
}

pub fn cancelled<T>() -> Result<T> {
    exec_err!("the write was cancelled")
}

/// Every method blocks. Dropping a transaction that was not committed removes all that it made.
pub trait Transaction: Send {
    /// How many files may be open at once.
    fn most_open_files(&self) -> usize;

    /// Starts a file, and returns its number.
    fn create(&mut self, path: Path) -> Result<usize>;

    fn write(&mut self, file: usize, output: Output) -> Result<()>;

    fn close(&mut self, file: usize) -> Result<()>;

    /// Waits until all bytes are stored. Those that are `durable` then outlast a crash of the machine.
    fn prepare(&mut self, durable: bool) -> Result<()>;

    /// Makes the prepared files appear, and then removes the `replaced` ones.
    fn commit(&mut self, replaced: &[Path]) -> Result<()>;
}
