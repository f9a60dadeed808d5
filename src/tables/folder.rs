//! Lists a folder on a disk. `object_store` would ask for each file's metadata twice, on one thread,
//! and then open the file to learn its version. Here each file is asked once, and many at a time.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use datafusion::common::plan_err;
use datafusion::error::{DataFusionError, Result};
use object_store::ObjectMeta;
use object_store::local::LocalFileSystem;
use object_store::path::Path as StorePath;

use super::requests::each;
use crate::files::Local;
use crate::tasks::blocking;

/// The system calls for this many names take about as long as it takes to wake a thread.
const FEWEST_PER_THREAD: usize = 64;

/// What a folder holds.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<Listed>,
    /// The folders in it, if the listing has not looked into them.
    pub folders: Vec<StorePath>,
}

pub struct Listed {
    pub meta: ObjectMeta,
    /// The version of a file on a disk, if the listing has shown it.
    pub local: Option<Local>,
}

impl From<ObjectMeta> for Listed {
    fn from(meta: ObjectMeta) -> Listed {
        Listed { meta, local: None }
    }
}
const MOST_THREADS: usize = 8;

/// A name in a folder.
struct Entry {
    path: PathBuf,
    location: StorePath,
    /// The device and the inode of each folder that leads here, by which a loop of links shows.
    ancestors: Vec<(u64, u64)>,
}

/// The files in the folder at `path`, which a store calls `location`. Unless the listing `is_shallow`,
/// it has those of all folders below too. It follows links, and passes over whatever has vanished.
pub async fn list(path: PathBuf, location: &StorePath, is_shallow: bool) -> Result<Listing> {
    let mut listing = Listing::default();
    let mut folders = vec![Entry { path, location: location.clone(), ancestors: Vec::new() }];
    while !folders.is_empty() {
        let entries = in_parallel(std::mem::take(&mut folders), Entry::children).await?;
        let entries = entries.into_iter().flatten().collect();
        for (mut entry, seen) in in_parallel(entries, Entry::with_metadata).await? {
            let identity = (seen.dev(), seen.ino());
            if !seen.is_dir() {
                if (is_shallow || seen.is_file()) && !entry.is_unfinished_upload() {
                    listing.files.push(entry.into_file(seen)?);
                }
            } else if is_shallow {
                listing.folders.push(entry.location);
            } else if entry.ancestors.contains(&identity) {
                return plan_err!("cannot list {}: its links form a loop", entry.path.display());
            } else {
                entry.ancestors.push(identity);
                folders.push(entry);
            }
        }
    }
    Ok(listing)
}

/// The results of `call` for those of `entries` that still exist.
async fn in_parallel<T: Send + 'static>(
    entries: Vec<Entry>,
    call: fn(Entry) -> io::Result<T>,
) -> Result<Vec<T>> {
    let share = entries.len().div_ceil(MOST_THREADS).max(FEWEST_PER_THREAD);
    let attempt = move |entry: Entry| {
        let path = entry.path.clone();
        match call(entry) {
            Ok(result) => Some(Ok(result)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => Some(Err(
                DataFusionError::from(cause).context(format!("cannot list {}", path.display()))
            )),
        }
    };
    let (shares, mut entries) = (entries.len().div_ceil(share), entries.into_iter());
    let tasks = (0..shares).map(|_| {
        let own = Vec::from_iter(entries.by_ref().take(share));
        let work = move || own.into_iter().filter_map(attempt).collect::<Result<Vec<_>>>();
        async { blocking(work).await? }
    });
    Ok(each(Vec::from_iter(tasks)).await?.into_iter().flatten().collect())
}

impl Entry {
    fn children(self) -> io::Result<Vec<Entry>> {
        let child = |found: io::Result<fs::DirEntry>| {
            let name = found?.file_name();
            let text = name.to_str().ok_or_else(|| io::Error::other("a name is not in UTF-8"))?;
            let location = StorePath::parse(format!("{}/{text}", self.location));
            Ok(Entry {
                location: location.map_err(io::Error::other)?,
                path: self.path.join(name),
                ancestors: self.ancestors.clone(),
            })
        };
        match fs::read_dir(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => Ok(Vec::new()),
            names => names?.map(child).collect(),
        }
    }

    fn with_metadata(self) -> io::Result<(Entry, Metadata)> {
        fs::metadata(&self.path).map(|seen| (self, seen))
    }

    /// Whether `object_store` keeps this name, such as `a.parquet#1`, for a file that it is still writing.
    fn is_unfinished_upload(&self) -> bool {
        self.location.as_ref().contains('#')
            && LocalFileSystem::new().path_to_filesystem(&self.location).is_err()
    }

    fn into_file(self, seen: Metadata) -> io::Result<Listed> {
        let (location, last_modified, size) = (self.location, seen.modified()?.into(), seen.len());
        let meta = ObjectMeta { location, last_modified, size, e_tag: None, version: None };
        Ok(Listed { meta, local: Some(Local::new(self.path, seen)) })
    }
}
