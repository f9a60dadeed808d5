//! Readers through which the parquet crate sees one version of a file, and only intact pages.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, ParquetRowSelection};
use datafusion::datasource::physical_plan::{
    ParquetFileMetrics, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::error::Result;
use datafusion::object_store::path::Path;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData};

use super::Store;
use super::source::Remote;
use crate::algorithms::parquet::verify_checksums;
use crate::error::Error;

/// Reads a file whose footer is known.
#[derive(Clone)]
pub struct FooterReader {
    pub path: Path,
    pub file: Arc<dyn Remote>,
    pub footer: Arc<ParquetMetaData>,
}

impl fmt::Debug for FooterReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FooterReader").field(&self.path).finish()
    }
}

impl FooterReader {
    async fn read(&self, ranges: &[Range<u64>]) -> ParquetResult<Vec<Bytes>> {
        let (path, parts) = (&self.path, Arc::clone(&self.file).fetch(ranges.to_vec()));
        let parts = parts.await.map_err(|cause| unreadable(path, cause))?;
        // The parquet crate asks for whole pages, and for those of one row group at a time.
        let mut row_groups = self.footer.row_groups().iter().enumerate();
        let Some((index, row_group)) = ranges.first().and_then(|first| {
            row_groups.find(|(_, it)| it.columns().iter().any(|chunk| holds(chunk, first)))
        }) else {
            return Ok(parts);
        };
        for (range, pages) in ranges.iter().zip(&parts) {
            if let Err(damage) = verify_checksums(pages)
                && let Some(chunk) = row_group.columns().iter().find(|it| holds(it, range))
            {
                let (file, column) = (path.to_string(), chunk.column_path().string());
                let cause = format!("{damage} (row group {index})");
                return Err(ParquetError::External(Error::BadFile { file, column, cause }.into()));
            }
        }
        Ok(parts)
    }
}

fn holds(chunk: &ColumnChunkMetaData, range: &Range<u64>) -> bool {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    (start..start.saturating_add(chunk.compressed_size())).contains(&(range.start as i64))
}

fn unreadable(path: impl fmt::Display, cause: impl fmt::Display) -> ParquetError {
    ParquetError::General(format!("cannot read {path}: {cause}"))
}

impl AsyncFileReader for FooterReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut bytes| bytes.remove(0)).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        async move { self.read(&ranges).await }.boxed()
    }

    fn get_metadata(
        &mut self,
        _: Option<&ArrowReaderOptions>,
    ) -> BoxFuture<'_, ParquetResult<Arc<ParquetMetaData>>> {
        std::future::ready(Ok(Arc::clone(&self.footer))).boxed()
    }
}

impl ParquetFileReaderFactory for FooterReader {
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

/// Takes the place of DataFusion's factory of readers.
pub struct CheckedReaders(pub Store);

impl fmt::Debug for CheckedReaders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CheckedReaders").field("url", &self.0.url).finish()
    }
}

impl ParquetFileReaderFactory for CheckedReaders {
    fn create_reader(
        &self,
        partition: usize,
        planned: PartitionedFile,
        size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let metrics = ParquetFileMetrics::new(partition, planned.path().as_ref(), metrics);
        metrics.scan_efficiency_ratio.set_total(planned.object_meta.size as usize);
        Ok(Box::new(Reader { store: self.0.clone(), planned, size_hint, metrics, opened: None }))
    }
}

/// Reads the footer when it is first used.
struct Reader {
    store: Store,
    planned: PartitionedFile,
    size_hint: Option<usize>,
    metrics: ParquetFileMetrics,
    opened: Option<FooterReader>,
}

impl Reader {
    async fn open(&mut self, page_index: PageIndexPolicy) -> ParquetResult<&FooterReader> {
        let open = async {
            let file = self.store.planned(&self.planned).await?;
            Result::<_>::Ok(FooterReader {
                path: file.meta.location.clone(),
                footer: file.footer(self.size_hint, page_index).await?,
                file,
            })
        };
        let opened = match self.opened.take() {
            Some(opened) => opened,
            None => open.await.map_err(|cause| unreadable(self.planned.path(), cause))?,
        };
        Ok(self.opened.insert(opened))
    }
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut bytes| bytes.remove(0)).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        let bytes = ranges.iter().map(|range| range.end.saturating_sub(range.start)).sum::<u64>();
        self.metrics.bytes_scanned.add(bytes as usize);
        self.metrics.scan_efficiency_ratio.add_part(bytes as usize);
        async move { self.open(PageIndexPolicy::Skip).await?.read(&ranges).await }.boxed()
    }

    fn get_metadata(
        &mut self,
        options: Option<&ArrowReaderOptions>,
    ) -> BoxFuture<'_, ParquetResult<Arc<ParquetMetaData>>> {
        let page_index = options.map_or(PageIndexPolicy::Skip, |it| it.column_index_policy());
        async move { Ok(Arc::clone(&self.open(page_index).await?.footer)) }.boxed()
    }
}

pub fn is_encrypted(source: &ParquetSource) -> bool {
    let crypto = &source.table_parquet_options().crypto;
    crypto.file_decryption.is_some() || crypto.factory_id.is_some()
}

/// Whether its table reads only some of the rows of `file`.
pub fn selects_rows(file: &PartitionedFile) -> bool {
    file.extensions.contains::<ParquetAccessPlan>()
        || file.extensions.contains::<ParquetRowSelection>()
}
