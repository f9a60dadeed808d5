//! The data files of a table, and their format.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::object_store::ObjectMeta;

use super::folder::Listed;
use super::location::Location;
use super::requests::each;
use crate::files::hive;
use crate::files::names::{Ending, Format};
use crate::files::{Local, Store, StoredFile};

pub struct DataFile {
    pub meta: ObjectMeta,
    pub local: Option<Local>,
    /// How an error names it.
    pub name: String,
    pub ending: Ending,
    /// The columns and values in the names of its folders.
    pub partition: Vec<(String, Option<String>)>,
}

impl DataFile {
    pub fn error(&self, cause: impl fmt::Display) -> DataFusionError {
        plan_datafusion_err!("cannot read {}: {cause}", self.name)
    }

    /// Names the file in an error from reading it.
    pub fn blame(&self, cause: DataFusionError) -> DataFusionError {
        self.error(cause.find_root().message())
    }

    pub async fn pin(&self, store: &Store) -> Result<Arc<StoredFile>> {
        match &self.local {
            Some(local) => Ok(store.file(self.meta.clone(), Some(local.clone()))),
            None => Box::pin(store.listed(&self.meta)).await.map_err(|cause| self.blame(cause)),
        }
    }
}

/// At least one location, all in one store.
pub struct Locations {
    pub all: Vec<Location>,
    pub store: Store,
}

impl Locations {
    pub fn parse(names: &[String], runtime: &RuntimeEnv) -> Result<Locations> {
        let all = names.iter().map(|name| Location::parse(name)).collect::<Result<Vec<_>>>()?;
        let Some(first) = all.first() else { return plan_err!("the list of files is empty") };
        let url = first.base.object_store();
        if let Some(other) = all.iter().find(|it| it.base.object_store() != url) {
            return plan_err!(
                "the files of a table must be in one store, unlike '{first}' and '{other}'"
            );
        }
        Ok(Locations { store: Store::at(&url, runtime)?, all })
    }

    pub async fn find_folders(&mut self) -> Result<()> {
        let store = self.store.objects.as_ref();
        each(self.all.iter_mut().map(|location| location.find_folder(store))).await.map(drop)
    }

    /// The files that are there now, each once. A location without any is an error, unless it is a
    /// folder that `may_be_empty`. Files that name another format than the `chosen` one are left out.
    pub async fn list(&self, chosen: Option<Format>, may_be_empty: bool) -> Result<Vec<DataFile>> {
        let lists = each(self.all.iter().map(|it| it.list(self.store.objects.as_ref()))).await?;
        let (mut files, mut seen) = (Vec::new(), HashSet::new());
        for (location, listed) in self.all.iter().zip(lists) {
            if listed.is_empty() && !(may_be_empty && location.base.is_collection()) {
                return plan_err!("there is no table or file '{location}'");
            }
            let mut found = Vec::from_iter(listed.into_iter().map(|file| describe(location, file)));
            if let Some(empty) = found.iter().find(|file| file.meta.size == 0) {
                return Err(empty.error("it is empty, or a pipe"));
            }
            let is_chosen =
                |file: &DataFile| file.ending.format.zip(chosen).is_none_or(|(a, b)| a == b);
            if found.iter().any(is_chosen) {
                found.retain(is_chosen);
            }
            files.extend(found.into_iter().filter(|file| seen.insert(file.meta.location.clone())));
        }
        Ok(files)
    }
}

fn describe(location: &Location, Listed { meta, local }: Listed) -> DataFile {
    let path = location.path_to(&meta);
    let name = match path.join("/").as_str() {
        "" => format!("'{location}'"),
        path => format!("{path} in '{location}'"),
    };
    let ending = Ending::of(super::web::file_name(&meta.location).as_ref());
    DataFile { name, ending, partition: hive::values(&path), meta, local }
}

/// The one format that the names of `files` tell of, if they tell of any.
pub fn named_format(files: &[DataFile]) -> Result<Option<Format>> {
    let mut named = files.iter().filter(|file| file.ending.format.is_some());
    let Some(first) = named.next() else { return Ok(None) };
    match named.find(|file| file.ending.format != first.ending.format) {
        None => Ok(first.ending.format),
        Some(other) => Err(other.error(format!(
            "{} is of another kind. Choose one with a pattern, such as *.csv",
            first.name
        ))),
    }
}

impl fmt::Debug for Locations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.all.fmt(f)
    }
}
