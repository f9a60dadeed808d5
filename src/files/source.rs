//! Where the bytes of one version of a file come from, for readers that need no async runtime.

use std::cell::RefCell;
use std::fs::{self, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;

use crate::device::copy_past_cache;

/// A buffer of this size stays in a core's own cache.
const BOUNCE_BYTES: usize = 256 << 10;

thread_local! {
    static BOUNCE: RefCell<Vec<u8>> = RefCell::new(vec![0; BOUNCE_BYTES]);
}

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

    /// Fails unless what was just read from `file` is of this version.
    fn check(&self, file: &fs::File) -> io::Result<()> {
        if stamp(&file.metadata()?) == stamp(&self.seen) { Ok(()) } else { Err(changed()) }
    }

    pub fn read(&self, offset: u64, to: &mut [u8]) -> io::Result<()> {
        let file = fs::File::open(&self.path)?;
        let outcome = file.read_exact_at(to, offset);
        self.check(&file).and(outcome)
    }

    /// Like [`Self::read`], but it leaves none of `to` in the core's cache, from which the link reads slowly.
    pub fn read_past_cache(&self, offset: u64, to: &mut [u8]) -> io::Result<()> {
        let file = fs::File::open(&self.path)?;
        let outcome = BOUNCE.with_borrow_mut(|bounce| {
            let mut parts = to.chunks_mut(BOUNCE_BYTES).zip((offset..).step_by(BOUNCE_BYTES));
            parts.try_for_each(|(part, offset)| {
                let bounce = &mut bounce[..part.len()];
                file.read_exact_at(bounce, offset).map(|()| copy_past_cache(part, bounce))
            })
        });
        self.check(&file).and(outcome)
    }

    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let mut file = &fs::File::open(&self.path)?;
        let read = |range: &Range<u64>| {
            let start = file.seek(SeekFrom::Start(range.start))?;
            let length = range.end.min(self.seen.size()).saturating_sub(start);
            let mut bytes = Vec::with_capacity(length as usize);
            file.take(length).read_to_end(&mut bytes)?;
            whole(bytes.into(), range)
        };
        let parts = ranges.iter().map(read).collect();
        self.check(file).and(parts)
    }
}

/// Fails unless `bytes` are as many as `range` has.
pub fn whole(bytes: Bytes, range: &Range<u64>) -> io::Result<Bytes> {
    let is_whole = range.start + bytes.len() as u64 == range.end;
    is_whole.then_some(bytes).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}
