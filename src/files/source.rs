//! Where the bytes of one version of a file come from, for readers that need no async runtime.

use std::fs::{self, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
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

    pub fn read(&self, offset: u64, to: &mut [u8]) -> io::Result<()> {
        let file = fs::File::open(&self.path)?;
        let outcome = file.read_exact_at(to, offset);
        self.check(&file).and(outcome)
    }
}
