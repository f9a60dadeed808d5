//! Spill files that have no name, so that the system deletes them however the process ends.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use datafusion::common::human_readable_size;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{DiskManager, SpillFile, SpillWriter, TempFileFactory};
use futures::stream::{self, BoxStream, StreamExt};

use crate::tasks::blocking;

const READ_BYTES: usize = 128 << 10;

/// `environment`, whose disk manager is DataFusion's own, with nameless files in the same folder
/// and under the same limits.
pub fn with_nameless_files(environment: &RuntimeEnv) -> Result<Arc<RuntimeEnv>> {
    let stock = &environment.disk_manager;
    // DataFusion makes a folder of its own within the one that the user has named.
    let named = stock.temp_dir_paths().first().and_then(|own| own.parent().map(Path::to_path_buf));
    let folder = Folder {
        path: named.unwrap_or_else(std::env::temp_dir),
        budget: Arc::new(Budget { limit: stock.max_temp_directory_size(), used: 0.into() }),
    };
    let manager = DiskManager::builder()
        .with_max_temp_directory_size(stock.max_temp_directory_size())
        .with_max_spill_merge_fan_in(stock.max_spill_merge_fan_in())
        .with_temp_file_factory(Arc::new(folder));
    Ok(Arc::new(RuntimeEnv { disk_manager: Arc::new(manager.build()?), ..environment.clone() }))
}

struct Folder {
    path: PathBuf,
    budget: Arc<Budget>,
}

/// The bytes that all files of a folder may have, and those that they do have.
struct Budget {
    limit: u64,
    used: AtomicU64,
}

impl TempFileFactory for Folder {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        let file = tempfile::tempfile_in(&self.path).map_err(|error| {
            let problem = format!("cannot spill to {}: {error}", self.path.display());
            io::Error::new(error.kind(), problem)
        })?;
        let path = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let (bytes, budget) = (AtomicU64::new(0), Arc::clone(&self.budget));
        Ok(Arc::new(Nameless(Arc::new(Contents { file, path, bytes, budget }))))
    }
}

/// A file, or a writer of it.
#[derive(Clone)]
struct Nameless(Arc<Contents>);

struct Contents {
    file: File,
    /// Only this process can open the file again by this path.
    path: PathBuf,
    bytes: AtomicU64,
    budget: Arc<Budget>,
}

impl Drop for Contents {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}

impl SpillFile for Nameless {
    fn path(&self) -> Option<&Path> {
        Some(&self.0.path)
    }

    fn size(&self) -> Option<u64> {
        Some(self.0.bytes.load(Relaxed))
    }

    fn read_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let read = |(contents, offset): (Arc<Contents>, u64)| {
            let mut bytes = vec![0; READ_BYTES];
            let count = contents.file.read_at(&mut bytes, offset)?;
            bytes.truncate(count);
            Ok((count > 0).then(|| (bytes.into(), (contents, offset + count as u64))))
        };
        let step = move |place| async move { blocking(move || read(place)).await? };
        Ok(stream::try_unfold((Arc::clone(&self.0), 0), step).boxed())
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Nameless {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (Budget { limit, used }, count) = (&*self.0.budget, bytes.len() as u64);
        let add = |used: u64| Some(used + count).filter(|sum| sum <= limit);
        if used.fetch_update(Relaxed, Relaxed, add).is_err() {
            return Err(io::Error::other(format!(
                "the spill files would exceed datafusion.runtime.max_temp_directory_size, which is {}",
                human_readable_size(*limit as usize)
            )));
        }
        self.0.bytes.fetch_add(count, Relaxed);
        (&self.0.file).write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Nameless {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
