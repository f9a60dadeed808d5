//! Which files a name stands for: one file, a folder's, or those that match a pattern.

use std::collections::HashMap;
use std::fmt;
use std::path::{self, Path, PathBuf};

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use object_store::path::Path as StorePath;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use url::Url;

use super::folder::{self, Listed, Listing};
use super::stdin::{STDIN, copy_of_stdin};
use super::web;
use crate::files::names::{Format, TableFormat, is_hidden, is_sidecar};
use crate::printed::is_file_system;

pub const WILDCARDS: [char; 3] = ['*', '?', '['];

const AS_IN_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

#[derive(Debug)]
pub struct Location {
    /// As the user wrote it.
    name: String,
    /// A file or a folder, or the folder in which the pattern starts.
    pub base: ListingTableUrl,
    pattern: Option<Pattern>,
}

impl Location {
    pub fn parse(name: &str) -> Result<Location> {
        let bad = |cause: &dyn fmt::Display| plan_datafusion_err!("cannot read '{name}': {cause}");
        let (url, pattern) = match name.split_once("://") {
            None if name == STDIN => (file_url(&copy_of_stdin()?, false)?, None),
            None => local(name)?,
            Some(("file", path)) => local(path)?,
            Some(("http" | "https", _)) => {
                (web::escape(Url::parse(name).map_err(|cause| bad(&cause))?), None)
            }
            Some((scheme, path)) => {
                let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
                let (key, pattern) = split_at_pattern(key);
                let mut url =
                    Url::parse(&format!("{scheme}://{bucket}/")).map_err(|cause| bad(&cause))?;
                let segments = url.path_segments_mut().map_err(|()| bad(&"it has no bucket"));
                segments?.pop_if_empty().extend(key.split('/'));
                (url, pattern)
            }
        };
        let pattern = pattern.map(Pattern::new).transpose().map_err(|cause| bad(&cause.msg))?;
        Ok(Location { name: name.to_string(), base: ListingTableUrl::try_new(url, None)?, pattern })
    }

    /// A name that is no file's may turn out to be a folder's.
    pub async fn find_folder(&mut self, store: &dyn ObjectStore) -> Result<()> {
        if self.base.is_collection()
            || !self.base.scheme().starts_with("s3")
            || !self.list(store).await?.is_empty()
        {
            return Ok(());
        }
        let mut folder = self.base.get_url().clone();
        folder.set_path(&format!("{}/", folder.path()));
        if store.list(Some(self.base.prefix())).try_next().await?.is_some() {
            self.base = ListingTableUrl::try_new(folder, None)?;
        }
        Ok(())
    }

    /// What the base holds, as deep as the pattern reaches.
    async fn list_folder(&self, store: &dyn ObjectStore) -> Result<Listing> {
        let is_shallow = |pattern: &str| !pattern.contains('/') && pattern != "**";
        let is_shallow = self.pattern.as_ref().is_some_and(|it| is_shallow(it.as_str()));
        let prefix = self.base.prefix();
        if is_file_system(store)
            && let Ok(path) = self.base.get_url().to_file_path()
        {
            return folder::list(path, prefix, is_shallow).await;
        }
        let (files, folders) = if is_shallow {
            let found = store.list_with_delimiter(Some(prefix)).await?;
            (found.objects, found.common_prefixes)
        } else {
            (store.list(Some(prefix)).try_collect().await?, Vec::new())
        };
        Ok(Listing { files: files.into_iter().map(Listed::from).collect(), folders })
    }

    /// The data files that are there now, by name.
    pub async fn list(&self, store: &dyn ObjectStore) -> Result<Vec<Listed>> {
        if !self.base.is_collection() {
            return match store.head(self.base.prefix()).await {
                Err(object_store::Error::NotFound { .. }) => Ok(Vec::new()),
                file => Ok(vec![file?.into()]),
            };
        }
        let Listing { mut files, folders } = self.list_folder(store).await?;
        let table_of = |path: &StorePath| {
            let path = Vec::from_iter(self.base.strip_prefix(path)?);
            TableFormat::of(&path).map(|(format, root)| (path[..root].join("/"), format))
        };
        let all = files.iter().map(|file| &file.meta.location).chain(&folders);
        let tables: HashMap<_, _> = all.filter_map(table_of).collect();
        // Writers leave empty files of text for no rows, but an empty Parquet file is a broken one.
        let is_binary = |file: &ObjectMeta| {
            file.location
                .extension()
                .and_then(Format::named)
                .is_some_and(|it| matches!(it, Format::Parquet | Format::Arrow))
        };
        files.retain(|Listed { meta, .. }| {
            (meta.size > 0 || is_binary(meta)) && self.includes(meta)
        });
        for (root, format) in tables {
            let is_inside = |Listed { meta, .. }: &Listed| {
                root.is_empty() || self.path_to(meta).join("/").starts_with(&format!("{root}/"))
            };
            if files.iter().any(is_inside) {
                let remedy = if format == TableFormat::Delta {
                    "Name that table's folder alone"
                } else {
                    "That format is not supported"
                };
                return plan_err!(
                    "cannot read '{self}': it holds {format}, whose own records say which rows count. {remedy}"
                );
            }
        }
        files.sort_by(|a, b| a.meta.location.cmp(&b.meta.location));
        Ok(files)
    }

    pub fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    fn includes(&self, file: &ObjectMeta) -> bool {
        let path = self.path_to(file);
        let Some((name, folders)) = path.split_last() else { return false };
        let Some(pattern) = &self.pattern else {
            return !is_sidecar(name) && !path.iter().any(|it| is_hidden(it));
        };
        // A wildcard leads to no hidden folder or sidecar, but their names do.
        let is_named = |part: &str| {
            pattern.as_str().split('/').any(|it| it == part || it.starts_with(['.', '_']))
        };
        let is_asked_for = name
            .rsplit_once('.')
            .is_some_and(|(_, ending)| pattern.as_str().ends_with(&format!(".{ending}")));
        pattern.matches_with(&path.join("/"), AS_IN_A_SHELL)
            && folders.iter().all(|folder| !is_hidden(folder) || is_named(folder))
            && (!is_sidecar(name) || is_asked_for || is_named(name))
    }

    /// The folders between the base and `file`, then its own name. Nothing if it is the base.
    pub fn path_to<'a>(&'a self, file: &'a ObjectMeta) -> Vec<&'a str> {
        self.base.strip_prefix(&file.location).into_iter().flatten().collect()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// The home folder and the rest, if `name` starts with `~/`.
pub fn in_home(name: &str) -> Option<(PathBuf, &str)> {
    std::env::home_dir().zip(name.strip_prefix("~/"))
}

fn local(name: &str) -> Result<(Url, Option<&str>)> {
    let (start, name) = in_home(name).unwrap_or((PathBuf::from("."), name));
    let (fixed, pattern) =
        if start.join(name).exists() { (name, None) } else { split_at_pattern(name) };
    let path = path::absolute(start.join(fixed))?;
    Ok((file_url(&path, pattern.is_some() || name.ends_with('/') || path.is_dir())?, pattern))
}

fn file_url(path: &Path, is_folder: bool) -> Result<Url> {
    let url = if is_folder { Url::from_directory_path(path) } else { Url::from_file_path(path) };
    // Parsing it again resolves each `..`.
    match url.map(|url| Url::parse(url.as_str())) {
        Ok(Ok(url)) => Ok(url),
        _ => plan_err!("{} is not a valid path", path.display()),
    }
}

/// The folders before the first wildcard, and the rest.
fn split_at_pattern(path: &str) -> (&str, Option<&str>) {
    let Some(wildcard) = path.find(WILDCARDS) else { return (path, None) };
    let (fixed, pattern) = path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    (fixed, Some(pattern))
}
