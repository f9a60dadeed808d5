//! One version of a file in an object store. Every read checks that it still gets that version.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::error::Result;
use datafusion::object_store::path::Path;
use datafusion::object_store::{
    GetOptions, GetResultPayload, OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta, ObjectStore,
    coalesce_ranges,
};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use crate::pipeline::scan::{Remote, Source, changed};

#[derive(Debug)]
pub struct StoredFile {
    pub store: Arc<dyn ObjectStore>,
    pub meta: ObjectMeta,
    /// Ranges that are no further apart than this make one request.
    gap: u64,
}

impl StoredFile {
    /// The version that is at `location` now, and the fastest way to its bytes.
    pub async fn current(
        store: Arc<dyn ObjectStore>,
        location: &Path,
    ) -> Result<(Arc<StoredFile>, Source)> {
        let found = store.get_opts(location, GetOptions::new().with_head(true)).await?;
        let stored = |gap| Arc::new(StoredFile { store, meta: found.meta, gap });
        Ok(match found.payload {
            GetResultPayload::File(file, path) => (stored(0), Source::local(&file, path)?),
            GetResultPayload::Stream(_) => {
                let stored = stored(OBJECT_STORE_COALESCE_DEFAULT);
                (Arc::clone(&stored), Source::Remote(stored))
            }
        })
    }

    async fn read(&self, ranges: &[Range<u64>]) -> std::io::Result<Vec<Bytes>> {
        let request = async |range: Range<u64>| {
            let options = GetOptions::new().with_range(Some(range.clone()));
            let found = self.store.get_opts(&self.meta.location, options).await?;
            if !is_same_version(&found.meta, &self.meta) {
                return Err(changed());
            }
            let bytes = found.bytes().await?;
            let is_whole = bytes.len() as u64 == range.end - range.start;
            is_whole.then_some(bytes).ok_or_else(|| std::io::ErrorKind::UnexpectedEof.into())
        };
        coalesce_ranges(ranges, request, self.gap).await
    }
}

/// A listing may lack the tag.
pub fn is_same_version(a: &ObjectMeta, b: &ObjectMeta) -> bool {
    a.size == b.size
        && match (&a.e_tag, &b.e_tag) {
            (Some(a), Some(b)) => a == b,
            _ => a.last_modified == b.last_modified,
        }
}

impl Remote for StoredFile {
    fn version(&self) -> Option<String> {
        // Two stores may have the same address in their sessions, but not in memory.
        let ObjectMeta { location, size, e_tag, last_modified, .. } = &self.meta;
        let store = Arc::as_ptr(&self.store).cast::<()>();
        e_tag.as_ref().map(|tag| format!("{store:p} {size} {last_modified} {tag} {location}"))
    }

    fn fetch(
        self: Arc<Self>,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'static, std::io::Result<Vec<Bytes>>> {
        async move { self.read(&ranges).await }.boxed()
    }
}

/// Lets the parquet crate read a file whose footer is known.
#[derive(Clone, Debug)]
pub struct Reader {
    pub file: Arc<StoredFile>,
    pub footer: Arc<ParquetMetaData>,
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut bytes| bytes.remove(0)).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        async move { Ok(self.file.read(&ranges).await?) }.boxed()
    }

    fn get_metadata(
        &mut self,
        _: Option<&ArrowReaderOptions>,
    ) -> BoxFuture<'_, ParquetResult<Arc<ParquetMetaData>>> {
        std::future::ready(Ok(Arc::clone(&self.footer))).boxed()
    }
}

impl ParquetFileReaderFactory for Reader {
    fn create_reader(
        &self,
        _: usize,
        _: PartitionedFile,
        _: Option<usize>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(self.clone()))
    }
}
