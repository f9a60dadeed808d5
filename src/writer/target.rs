//! Where a write goes, and what becomes of the files that are there.

use datafusion::common::exec_datafusion_err;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path;
use futures::TryStreamExt;

use crate::files::hive;
use crate::files::names::{Ending, Format, TableFormat, is_hidden, is_sidecar, is_surely};

#[derive(Clone, Debug)]
pub struct Target {
    pub url: ListingTableUrl,
    /// Whether `url` names a folder. Otherwise it names one file, which is replaced.
    pub is_folder: bool,
    /// How the names of new files in the folder end, as in `.csv.gz`.
    pub ending: String,
    /// The columns whose values name the subfolders.
    pub keys: Vec<String>,
    pub stores_keys: bool,
    /// The size at which a file of the folder is finished.
    pub file_bytes: Option<usize>,
    pub existing: Existing,
}

/// What a write does about the data in its folder.
#[derive(Clone, Debug, PartialEq)]
pub enum Existing {
    Refuse,
    Append,
    Overwrite,
    /// The folder is a table's, which names the files to remove.
    Replace(Vec<Path>),
}

/// DataFusion would go on reading the files that it once found in a folder.
pub fn forget_listings(runtime: &RuntimeEnv) {
    if let Some(listings) = runtime.cache_manager.get_list_files_cache() {
        listings.clear();
    }
}

impl Target {
    /// A `COPY` of no rows still leaves a file that has its columns, unless it has partitions or appends.
    pub fn needs_a_file(&self) -> bool {
        self.keys.is_empty() && matches!(self.existing, Existing::Refuse | Existing::Overwrite)
    }

    pub fn may_replace(&self) -> bool {
        match &self.existing {
            Existing::Replace(files) => !files.is_empty(),
            existing => *existing == Existing::Overwrite,
        }
    }

    /// The files that the write would replace now, or an error if it must not go ahead.
    pub async fn replaced(&self, store: &dyn ObjectStore, format: Format) -> Result<Vec<Path>> {
        match &self.existing {
            _ if !self.is_folder => return Ok(Vec::new()),
            Existing::Replace(files) => {
                let doubtful =
                    files.iter().find(|it| !is_surely(format, it.filename().unwrap_or_default()));
                return doubtful.map_or(Ok(files.clone()), |file| {
                    Err(self.refusal(only_removes(format, file.as_ref())))
                });
            }
            _ => {}
        }
        if hive::delta_root(store, self.url.prefix()).await.is_some() {
            return Err(self.refusal(has_records(TableFormat::Delta)));
        }
        let (mut files, mut replaced) = (store.list(Some(self.url.prefix())), Vec::new());
        let mut objection = None;
        while let Some(file) = files.try_next().await? {
            let path = Vec::from_iter(self.url.strip_prefix(&file.location).into_iter().flatten());
            if let Some((table, _)) = TableFormat::of(&path) {
                return Err(self.refusal(has_records(table)));
            }
            // A pattern such as `*.parquet` reads a file whose name starts with an underscore.
            let Some((name, folders)) = path.split_last() else { continue };
            let is_data = (file.size > 0 || Ending::of(name).is_plain)
                && !is_sidecar(name)
                && !name.starts_with('.');
            if !is_data || folders.iter().any(|folder| is_hidden(folder)) {
                continue;
            }
            objection = objection.or_else(|| self.objection(&path, name, format));
            replaced.extend((self.existing == Existing::Overwrite).then_some(file.location));
        }
        objection.map_or(Ok(replaced), |cause| Err(self.refusal(cause)))
    }

    fn refusal(&self, cause: String) -> DataFusionError {
        exec_datafusion_err!("cannot write to {}: {cause}", self.url)
    }

    /// Why the data file at `path` is in the way, if it is.
    fn objection(&self, path: &[&str], name: &str, format: Format) -> Option<String> {
        let file = path.join("/");
        let keys = Vec::from_iter(hive::values(path).into_iter().map(|(key, _)| key));
        match self.existing {
            Existing::Refuse => Some(format!(
                "it already holds {file}. Say OPTIONS (overwrite true) to replace its data, or OPTIONS (append true) to add to it"
            )),
            Existing::Overwrite if !is_surely(format, name) => Some(only_removes(format, &file)),
            Existing::Append if Ending::of(name).format.is_some_and(|other| other != format) => {
                Some(format!("it holds {file}, which is no {format} file"))
            }
            Existing::Append if keys != self.keys => Some(format!(
                "{file} is partitioned by {keys:?}, and the new rows by {:?}",
                self.keys
            )),
            _ => None,
        }
    }
}

fn only_removes(format: Format, file: &str) -> String {
    format!("overwriting removes only {format} files, but it holds {file}. Remove that first")
}

fn has_records(table: TableFormat) -> String {
    format!("it holds or is part of {table}, whose records would not list the new files")
}
