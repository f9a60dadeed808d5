//! The files of one write, which appear together or not at all.

use datafusion::error::Result;
use datafusion::object_store::path::Path;

/// Every method blocks. Dropping a transaction that was not committed removes all that it made.
pub trait Transaction {
    /// How many files may be open at once.
    fn most_open_files(&self) -> usize;

    /// Starts a file, and returns its number.
    fn create(&mut self, path: Path) -> Result<usize>;

    fn write(&mut self, file: usize, bytes: Vec<u8>) -> Result<()>;

    fn close(&mut self, file: usize) -> Result<()>;

    /// Makes the files appear, and then removes the `replaced` ones.
    fn commit(&mut self, replaced: &[Path]) -> Result<()>;
}
