//! Where the bytes of one version of a file come from, for readers that need no async runtime.

use std::fs::{self, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;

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

/// A scan may have more files than a process can keep open, so a file is open only while it is read.
#[derive(Clone)]
pub struct Local {
    path: PathBuf,
    seen: Metadata,
}

pub fn changed() -> io::Error {
    io::Error::other("the file changed while it was being read")
}

impl Source {
    pub fn version(&self) -> Option<String> {
        match self {
            Source::Local(local) => Some(local.version()),
            Source::Remote(remote) => remote.version(),
        }
    }
}

fn stamp(file: &Metadata) -> [u64; 5] {
    [file.dev(), file.ino(), file.size(), file.mtime() as u64, file.mtime_nsec() as u64]
}

impl Local {
    /// The version of the file at `path` that has this metadata.
    pub fn new(path: PathBuf, seen: Metadata) -> Local {
        Local { path, seen }
    }

    /// The entity tag, which differs for two versions that a read tells apart.
    pub fn tag(&self) -> String {
        let [device, inode, size, seconds, nanoseconds] = stamp(&self.seen);
        format!("{device:x}-{inode:x}-{size:x}-{seconds:x}-{nanoseconds:x}")
    }

    /// A writer can set the time of modification back, but not that of the last change.
    pub fn version(&self) -> String {
        format!("{} {}.{}", self.tag(), self.seen.ctime(), self.seen.ctime_nsec())
    }

    /// Opens the file for `read`, and fails unless the file is still of this version when `read` returns.
    pub fn with_file<T>(&self, read: impl FnOnce(&fs::File) -> T) -> io::Result<T> {
        let file = fs::File::open(&self.path)?;
        let outcome = read(&file);
        if stamp(&file.metadata()?) == stamp(&self.seen) { Ok(outcome) } else { Err(changed()) }
    }

    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let read = |mut file: &fs::File, range: &Range<u64>| {
            let start = file.seek(SeekFrom::Start(range.start))?;
            let length = range.end.min(self.seen.size()).saturating_sub(start);
            let mut bytes = Vec::with_capacity(length as usize);
            file.take(length).read_to_end(&mut bytes)?;
            whole(bytes.into(), range)
        };
        self.with_file(|file| ranges.iter().map(|range| read(file, range)).collect())?
    }
}

/// Fails unless `bytes` are as many as `range` has.
pub fn whole(bytes: Bytes, range: &Range<u64>) -> io::Result<Bytes> {
    let is_whole = range.start + bytes.len() as u64 == range.end;
    is_whole.then_some(bytes).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}
