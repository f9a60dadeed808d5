//! Where a write goes, and what becomes of the files that are there.

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path;
use futures::TryStreamExt;

use crate::files::hive;
use crate::files::names::{Ending, Format, TableFormat, is_hidden, is_sidecar};

#[derive(Clone, Debug)]
pub struct Target {
    pub url: ListingTableUrl,
    /// If not, `url` names one file, which is replaced.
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

impl Target {
    /// The files that the write would replace now, or an error if it must not go ahead.
    pub async fn replaced(&self, store: &dyn ObjectStore, format: Format) -> Result<Vec<Path>> {
        match &self.existing {
            _ if !self.is_folder => return Ok(Vec::new()),
            Existing::Replace(files) => return Ok(files.clone()),
            _ => {}
        }
        let (mut files, mut replaced) = (store.list(Some(self.url.prefix())), Vec::new());
        let mut objection = None;
        while let Some(file) = files.try_next().await? {
            let path = Vec::from_iter(self.url.strip_prefix(&file.location).into_iter().flatten());
            if let Some((table, _)) = TableFormat::of(&path) {
                return exec_err!(
                    "cannot write to {}: it holds {table}, whose records would not list the new files",
                    self.url
                );
            }
            let Some(name) = path.last().filter(|name| file.size > 0 && !is_sidecar(name)) else {
                continue;
            };
            if path.iter().any(|part| is_hidden(part)) {
                continue;
            }
            objection = objection.or_else(|| self.objection(&path, Ending::of(name), format));
            replaced.extend((self.existing == Existing::Overwrite).then_some(file.location));
        }
        objection.map_or(Ok(replaced), |it| {
            Err(exec_datafusion_err!("cannot write to {}: {it}", self.url))
        })
    }

    /// Why the data file at `path` is in the way, if it is.
    fn objection(&self, path: &[&str], ending: Ending, format: Format) -> Option<String> {
        let file = path.join("/");
        let keys = Vec::from_iter(hive::values(path).into_iter().map(|(key, _)| key));
        match self.existing {
            Existing::Refuse => Some(format!(
                "it already holds {file}. Say OPTIONS (overwrite true) to replace its data, or OPTIONS (append true) to add to it"
            )),
            Existing::Overwrite if ending.format != Some(format) => Some(format!(
                "overwriting removes only {format} files, but it holds {file}. Remove that first"
            )),
            Existing::Append if ending.format.is_some_and(|other| other != format) => {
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
