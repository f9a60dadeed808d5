//! A look at the start of a CSV or JSON file, before DataFusion reads it.

use std::collections::HashMap;

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::location::Location;

pub const BYTE_ORDER_MARK: &str = "\u{feff}";
const SAMPLE_BYTES: usize = 256 << 10;

pub struct Sample {
    pub text: String,
    pub is_whole: bool,
}

impl Sample {
    pub async fn read(
        store: &dyn ObjectStore,
        location: &Location,
        file: &ObjectMeta,
        compression: FileCompressionType,
    ) -> Result<Sample> {
        let stored = store.get(&file.location).await?.into_stream().err_into().boxed();
        let (mut chunks, mut bytes) = (compression.convert_stream(stored)?, Vec::new());
        while bytes.len() < SAMPLE_BYTES
            && let Some(chunk) = chunks.next().await
        {
            bytes.extend(chunk.map_err(|cause| location.error(file, cause.message()))?);
        }
        let is_whole = bytes.len() < SAMPLE_BYTES;
        let ends_midway = |error: std::str::Utf8Error| !is_whole && error.error_len().is_none();
        if bytes.contains(&0) || str::from_utf8(&bytes).is_err_and(|error| !ends_midway(error)) {
            let cause = "it is not UTF-8 text. If it has another encoding, convert it with iconv";
            return Err(location.error(file, cause));
        }
        Ok(Sample { text: String::from_utf8_lossy(&bytes).into_owned(), is_whole })
    }
}

/// Fills in the options that the user left open for JSON that starts with `sample`.
pub fn suit_json(
    sample: &Sample,
    options: &mut HashMap<String, String>,
) -> Result<(), &'static str> {
    if sample.text.starts_with(BYTE_ORDER_MARK) {
        return Err("it starts with a byte order mark, which JSON forbids. Save it without one");
    }
    let is_array = sample.text.trim_start().starts_with('[');
    let first_line = sample.text.lines().map(str::trim).find(|line| !line.is_empty());
    if !is_array && first_line == Some("{") {
        return Err(
            "JSON must be one array of objects, or have each object on a line of its own. \
                    `jq -c .` gives the latter",
        );
    }
    options.entry("format.newline_delimited".to_string()).or_insert((!is_array).to_string());
    // Past the rows that decide the schema, a new key would be dropped, and 1.5 read as 1.
    options.entry("format.schema_infer_max_rec".to_string()).or_insert(usize::MAX.to_string());
    Ok(())
}
