//! A Parquet file and its column chunks.

use std::ops::Range;
use std::sync::Arc;

use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::sharing::Member;
use crate::error::{Error, Result};
use crate::files::{Source, reading_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnChunk {
    pub row_group: usize,
    /// The column's index among the file's leaf columns.
    pub leaf: usize,
}

/// A file being scanned. If shared, it keeps other scans' uploads of its version on the device.
pub struct File {
    pub(super) contents: Arc<Contents>,
    pub(super) sharing: Option<Member>,
}

/// The part of a [`File`] that a load holds, so that a shared load does not keep its file shared.
pub(super) struct Contents {
    name: String,
    size: u64,
    footer: Arc<ParquetMetaData>,
    pub source: Source,
}

impl File {
    pub fn new(
        name: String,
        size: u64,
        footer: Arc<ParquetMetaData>,
        source: Source,
        shares: bool,
    ) -> File {
        let sharing = source.version().filter(|_| shares).map(Member::of);
        File { contents: Arc::new(Contents { name, size, footer, source }), sharing }
    }
}

impl Contents {
    pub fn metadata(&self, chunk: ColumnChunk) -> &ColumnChunkMetaData {
        self.footer.row_group(chunk.row_group).column(chunk.leaf)
    }

    pub fn rows(&self, chunk: ColumnChunk) -> usize {
        self.footer.row_group(chunk.row_group).num_rows() as usize
    }

    pub fn range(&self, chunk: ColumnChunk) -> Result<Range<u64>> {
        let metadata = self.metadata(chunk);
        let start = metadata.dictionary_page_offset().unwrap_or(metadata.data_page_offset());
        match (u64::try_from(start), u64::try_from(metadata.compressed_size())) {
            (Ok(start), Ok(len)) if start + len <= self.size => Ok(start..start + len),
            _ => Err(self.error(chunk, "it lies outside the file")),
        }
    }

    pub fn upload_bytes(&self, chunk: ColumnChunk) -> usize {
        reading_of(self.metadata(chunk)).upload_bytes as usize
    }

    pub fn bytes_of(&self, chunks: &[ColumnChunk]) -> usize {
        chunks.iter().map(|chunk| self.upload_bytes(*chunk)).sum()
    }

    pub fn error(&self, chunk: ColumnChunk, cause: impl ToString) -> Error {
        Error::BadFile {
            file: self.name.clone(),
            column: self.metadata(chunk).column_path().string(),
            cause: format!("{} (row group {})", cause.to_string(), chunk.row_group),
        }
    }
}
