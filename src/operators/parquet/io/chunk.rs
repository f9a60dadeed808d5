//! A column chunk, and its size as the footer states it.

use parquet::file::metadata::ColumnChunkMetaData;

use crate::algorithms::parquet::needs_staging;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnChunk {
    pub row_group: usize,
    /// The column's index among the file's leaf columns.
    pub leaf: usize,
}

/// Estimates from the footer how many bytes are uploaded for a column chunk.
pub fn upload_bytes(chunk: &ColumnChunkMetaData) -> usize {
    size(if needs_staging(chunk) { chunk.uncompressed_size() } else { chunk.compressed_size() })
}

/// Clamps a size or count from a footer, so that no sum of them overflows.
pub fn size(claimed: i64) -> usize {
    claimed.clamp(0, 1 << 36) as usize
}
