//! Folders whose names hold the values of columns, as in `year=2024/month=7/`.

use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::object_store::path::PathPart;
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
