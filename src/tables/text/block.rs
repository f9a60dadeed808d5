//! A block of whole records, and the errors that point into its text.

use datafusion::error::DataFusionError;

pub struct Block {
    pub text: String,
    /// The number of its first line in the file.
    pub line: usize,
}

impl Block {
    pub fn line_at(&self, offset: usize) -> usize {
        self.line + line_breaks(&self.text.as_bytes()[..offset])
    }
}

pub fn line_breaks(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

/// What is wrong at some offset in the text.
pub struct Fault(pub usize, pub String);

pub fn unreadable(cause: impl Into<String>) -> DataFusionError {
    DataFusionError::Plan(cause.into())
}
