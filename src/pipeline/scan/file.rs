//! A Parquet file, and where its bytes come from.

use std::fs::{self, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::sharing::Member;
use crate::algorithms::parquet::needs_staging;
use crate::error::{Error, Result};

/// One version of a file that is not on a local disk.
pub trait Remote: Send + Sync {
    /// Equal for two files only if they have the same bytes. `None` if there is no telling.
    fn version(&self) -> Option<String>;

    fn fetch(
        self: Arc<Self>,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'static, io::Result<Vec<Bytes>>>;
}

pub enum Source {
    Local(Local),
    Remote(Arc<dyn Remote>),
}

/// A scan may have more files than a process can keep open, so each read opens its own.
#[derive(Clone)]
pub struct Local {
    path: PathBuf,
    seen: Metadata,
}

pub fn changed() -> io::Error {
    io::Error::other("the file changed while it was being read")
}

impl Source {
    fn version(&self) -> Option<String> {
        match self {
            Source::Local(local) => Some(local.version()),
            Source::Remote(remote) => remote.version(),
        }
    }
}

fn stamp(file: &Metadata) -> impl PartialEq + std::fmt::Debug + use<> {
    (file.dev(), file.ino(), file.size(), file.mtime(), file.mtime_nsec())
}

impl Local {
    /// The version of `file`, which is open and has this `path`.
    pub fn new(file: &fs::File, path: PathBuf) -> io::Result<Local> {
        Ok(Local { path, seen: file.metadata()? })
    }

    /// A writer can set the time of modification back, but not that of the last change.
    pub fn version(&self) -> String {
        format!("{:?} {}.{}", stamp(&self.seen), self.seen.ctime(), self.seen.ctime_nsec())
    }

    /// Fails unless what was just read from `file` is of this version.
    pub fn check(&self, file: &fs::File) -> io::Result<()> {
        if stamp(&file.metadata()?) == stamp(&self.seen) { Ok(()) } else { Err(changed()) }
    }

    pub(super) fn read(&self, offset: u64, to: &mut [u8]) -> io::Result<()> {
        let file = fs::File::open(&self.path)?;
        let outcome = file.read_exact_at(to, offset);
        self.check(&file).and(outcome)
    }
}

/// While one exists, what any scan uploads of the same version stays on the device for the others.
pub struct File {
    pub(super) contents: Arc<Contents>,
    pub(super) sharing: Option<Member>,
}

/// Apart from [`File`], so that a shared load does not keep itself shared.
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
        let sharing = source.version().filter(|_| shares).map(Member::join);
        File { contents: Arc::new(Contents { name, size, footer, source }), sharing }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnChunk {
    pub row_group: usize,
    /// Its place among the file's leaf columns.
    pub leaf: usize,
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

    /// About how many bytes go up for `chunk`.
    pub fn upload_bytes(&self, chunk: ColumnChunk) -> usize {
        upload_bytes(self.metadata(chunk))
    }

    pub fn error(&self, chunk: ColumnChunk, cause: impl ToString) -> Error {
        Error::BadFile {
            file: self.name.clone(),
            column: self.metadata(chunk).column_path().string(),
            cause: format!("{} (row group {})", cause.to_string(), chunk.row_group),
        }
    }
}

/// About how many bytes go up for a column chunk, if its footer is right.
pub fn upload_bytes(chunk: &ColumnChunkMetaData) -> usize {
    size(if needs_staging(chunk) { chunk.uncompressed_size() } else { chunk.compressed_size() })
}

/// A size or count from a footer, cut down so that no sum of them overflows.
pub fn size(claimed: i64) -> usize {
    claimed.clamp(0, 1 << 36) as usize
}
