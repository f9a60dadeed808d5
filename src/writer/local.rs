//! A transaction on the local file system. Each file is written under a hidden name in its folder,
//! and renamed.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path as FsPath, PathBuf};
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::object_store::path::Path;
use tempfile::{NamedTempFile, TempPath};

use super::transaction::{Output, Transaction};
use super::write_behind::WriteBehind;

/// Where `path` is on this machine, if `store` is its whole file system. A store cannot be downcast.
pub fn on_disk(store: &dyn ObjectStore, path: &Path) -> Option<PathBuf> {
    (store.to_string() == LocalFileSystem::new().to_string()).then(|| disk_path(path))
}

fn disk_path(path: &Path) -> PathBuf {
    FsPath::new("/").join(path.as_ref())
}

pub struct LocalTransaction {
    files: Vec<Staged>,
    open: HashMap<usize, Arc<File>>,
    writes: WriteBehind,
    /// The folders that it made, each after its parent.
    folders: Vec<PathBuf>,
    /// The folder that holds all its files, and stays even if it becomes empty.
    root: PathBuf,
    /// The hidden names of new files hold the write's stem, by which a cluster's coordinator finds them after
    /// a failure. Those of the files that are being removed must not.
    stem: String,
}

struct Staged {
    path: PathBuf,
    /// `None` for a pipe or a device, which is written into directly.
    hidden: Option<TempPath>,
}

impl LocalTransaction {
    pub fn new(root: PathBuf, stem: &str) -> LocalTransaction {
        let (files, open, writes, folders) = Default::default();
        LocalTransaction { files, open, writes, folders, root, stem: stem.to_string() }
    }

    fn check_writes(&self) -> io::Result<()> {
        self.writes
            .failure()
            .map_or(Ok(()), |(file, cause)| Err(about("write", &self.files[file].path)(cause)))
    }

    fn stage(&mut self, path: &FsPath) -> io::Result<(File, Staged)> {
        let old = fs::metadata(path).ok();
        let is_descriptor = ["/dev/fd", "/dev/stderr", "/dev/stdout", "/proc"]
            .iter()
            .any(|it| path.starts_with(it));
        if is_descriptor || old.as_ref().is_some_and(|it| !it.is_file()) {
            let file = File::options().append(true).open(path)?;
            return Ok((file, Staged { path: path.into(), hidden: None }));
        }
        // A link stays, and leads to the new file.
        let path = if old.is_some() { path.canonicalize()? } else { path.into() };
        self.make_folder(path.parent().unwrap_or(&path))?;
        let mode = old.as_ref().map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let (file, hidden) = hidden_beside(&path, &self.stem, mode.clone())?.into_parts();
        if old.is_some() {
            file.set_permissions(mode)?;
        }
        Ok((file, Staged { path, hidden: Some(hidden) }))
    }

    fn make_folder(&mut self, folder: &FsPath) -> io::Result<()> {
        let missing = Vec::from_iter(folder.ancestors().take_while(|it| !it.is_dir()));
        self.folders.extend(missing.into_iter().rev().map(PathBuf::from));
        fs::create_dir_all(folder)
    }

    /// Notes each rename in `done`, from its old name to its new one.
    fn swap(
        &self,
        replaced: &[Path],
        done: &mut Vec<(PathBuf, PathBuf)>,
    ) -> io::Result<Vec<TempPath>> {
        for path in replaced.iter().map(disk_path).filter(|path| path.starts_with(&self.root)) {
            let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != self.root);
            if let Some(link) = folders.find(|folder| folder.is_symlink()) {
                let cause = format!(
                    "{} is a link, and overwriting removes nothing behind one",
                    link.display()
                );
                return Err(io::Error::other(cause));
            }
        }
        let mut rename = |from: &FsPath, to: &FsPath| {
            fs::rename(from, to).map(|()| done.push((from.into(), to.into())))
        };
        for Staged { path, hidden } in &self.files {
            let Some(hidden) = hidden else { continue };
            rename(hidden, path).map_err(about("write", path))?;
        }
        let mut removed = Vec::new();
        for path in replaced.iter().map(disk_path) {
            let hide = || {
                hidden_beside(&path, "old", Permissions::from_mode(0o600))?
                    .into_temp_path()
                    .keep()
                    .map_err(io::Error::from)
            };
            let hidden = hide().map_err(about("remove", &path))?;
            rename(&path, &hidden)
                .inspect_err(|_| _ = fs::remove_file(&hidden))
                .map_err(about("remove", &path))?;
            removed.push(hidden);
        }
        removed.into_iter().map(TempPath::try_from_path).collect()
    }
}

/// Readers skip a name that starts with a dot, and `object_store` one that ends in `#0`.
fn hidden_beside(path: &FsPath, stem: &str, mode: Permissions) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    let open =
        |path: &FsPath| File::options().write(true).create_new(true).mode(mode.mode()).open(path);
    tempfile::Builder::new().prefix(&format!(".sortie-{stem}-")).suffix("#0").make_in(folder, open)
}

fn about(action: &str, path: &FsPath) -> impl Fn(io::Error) -> io::Error {
    move |cause| {
        io::Error::new(cause.kind(), format!("cannot {action} {}: {cause}", path.display()))
    }
}

impl Transaction for LocalTransaction {
    fn most_open_files(&self) -> usize {
        128
    }

    fn create(&mut self, path: Path) -> Result<usize> {
        let path = disk_path(&path);
        let (file, staged) = self.stage(&path).map_err(about("write", &path))?;
        self.open.insert(self.files.len(), Arc::new(file));
        self.files.push(staged);
        Ok(self.files.len() - 1)
    }

    fn write(&mut self, file: usize, output: Output) -> Result<()> {
        self.writes.write(file, &self.open[&file], output)?;
        Ok(self.check_writes()?)
    }

    fn close(&mut self, file: usize) -> Result<()> {
        self.open.remove(&file);
        Ok(())
    }

    fn prepare(&mut self, durable: bool) -> Result<()> {
        self.writes.finish();
        self.check_writes()?;
        for Staged { path, hidden } in self.files.iter().filter(|_| durable) {
            let sync = |hidden| File::open(hidden)?.sync_data();
            hidden.iter().try_for_each(sync).map_err(about("write", path))?;
        }
        Ok(())
    }

    fn commit(&mut self, replaced: &[Path]) -> Result<()> {
        let mut done = Vec::new();
        let undo = |done: &[(PathBuf, PathBuf)]| {
            done.iter().rev().for_each(|(from, to)| _ = fs::rename(to, from))
        };
        drop(self.swap(replaced, &mut done).inspect_err(|_| undo(&done))?);
        self.folders.clear();
        for path in replaced.iter().map(disk_path) {
            let mut emptied = path.ancestors().skip(1).take_while(|folder| *folder != self.root);
            let _ = emptied.try_for_each(fs::remove_dir);
        }
        Ok(())
    }
}

impl Drop for LocalTransaction {
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.writes));
        self.files.clear();
        self.folders.iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
    }
}
