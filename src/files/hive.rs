//! Folders whose names hold the values of columns, as in `year=2024/month=7/`.

use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::{Path, PathPart};
use futures::StreamExt;
use percent_encoding::percent_decode_str;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The name of the folder for the rows in which `column` has this value.
pub fn folder(column: &str, value: Option<&str>) -> Result<String> {
    if value == Some(NULL) {
        return exec_err!("{NULL} cannot be a value of {column}: its folder is the one for NULL");
    }
    // DataFusion's tables look for a value under the name that this gives it.
    let escape = |text| PathPart::from(text).as_ref().replace('=', "%3D");
    Ok(format!("{}={}", escape(column), escape(value.unwrap_or(NULL))))
}

/// The columns and values in the folders of a file's `path`.
pub fn values(path: &[&str]) -> Vec<(String, Option<String>)> {
    let unescape =
        |text| percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into_owned();
    let folders = path.split_last().map_or(path, |(_, folders)| folders);
    let pairs = folders.iter().filter_map(|folder| folder.split_once('='));
    pairs
        .map(|(column, value)| (unescape(column), (value != NULL).then(|| unescape(value))))
        .collect()
}

/// The folder of the Delta Lake table that `folder` is, or is a partition of.
pub async fn delta_root(store: &dyn ObjectStore, folder: &Path) -> Option<Path> {
    let mut parts = Vec::from_iter(folder.parts());
    loop {
        let folder = Path::from_iter(parts.clone());
        // Whoever lists the folder itself reports any error in that.
        if let Some(Ok(_)) = store.list(Some(&folder.clone().join("_delta_log"))).next().await {
            return Some(folder);
        }
        parts.pop_if(|part| part.as_ref().contains('='))?;
    }
}
