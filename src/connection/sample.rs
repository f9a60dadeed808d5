//! A look at the start of a CSV or JSON file, before DataFusion reads it.

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::location::Location;

pub const BYTE_ORDER_MARK: &str = "\u{feff}";
pub const SAMPLE_BYTES: usize = 256 << 10;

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
        enough: usize,
    ) -> Result<Sample> {
        let stored = store.get(&file.location).await?.into_stream().err_into().boxed();
        let (mut chunks, mut bytes) = (compression.convert_stream(stored)?, Vec::new());
        while bytes.len() < enough
            && let Some(chunk) = chunks.next().await
        {
            bytes.extend(chunk.map_err(|cause| location.error(file, cause.message()))?);
        }
        let is_whole = bytes.len() < enough;
        let ends_midway = |error: std::str::Utf8Error| !is_whole && error.error_len().is_none();
        if bytes.contains(&0) || str::from_utf8(&bytes).is_err_and(|error| !ends_midway(error)) {
            let cause = "it is not UTF-8 text. If it has another encoding, convert it with iconv";
            return Err(location.error(file, cause));
        }
        Ok(Sample { text: String::from_utf8_lossy(&bytes).into_owned(), is_whole })
    }
}
