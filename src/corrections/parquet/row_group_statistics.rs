//! DataFusion takes a row group that has no count of nulls for one that has no nulls
//! (<https://github.com/apache/datafusion/issues/25239>), which version 56 mends. It also believes
//! the bounds that old writers got wrong: a NaN, or the extremes of strings compared as signed bytes.
//!
//! Here a scan that prunes gets a footer from which none of that can be concluded.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileScanConfig, FileSource, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::error::Result;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::basic::SortOrder;
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData};
use datafusion::parquet::file::statistics::{Statistics, ValueStatistics};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::with_source;
use crate::printed::reads_from_store;

pub fn correct(config: &FileScanConfig, source: &ParquetSource) -> Option<FileScanConfig> {
    let (predicate, inner) = (source.filter()?, source.parquet_file_reader_factory()?);
    let wants_index =
        source.table_parquet_options().global.enable_page_index && reads_from_store(inner.as_ref());
    let factory = Arc::new(Factory { inner: Arc::clone(inner), predicate, wants_index });
    Some(with_source(config, source.clone().with_parquet_file_reader_factory(factory)))
}

/// Whether the statistics of `chunk` would be read as saying that it has no nulls, but do not.
pub fn omits_null_count(chunk: &ColumnChunkMetaData) -> bool {
    let may_have_nulls = chunk.column_descr().max_def_level() > 0;
    may_have_nulls && chunk.statistics().is_some_and(|it| it.null_count_opt().is_none())
}

pub fn has_false_bounds(chunk: &ColumnChunkMetaData) -> bool {
    let Some(statistics) = chunk.statistics() else { return false };
    let is_signed = chunk.column_descr().sort_order() == SortOrder::SIGNED;
    let is_deprecated = statistics.is_min_max_deprecated() && statistics.min_bytes_opt().is_some();
    match statistics {
        Statistics::Float(it) => it.min_opt().into_iter().chain(it.max_opt()).any(|x| x.is_nan()),
        Statistics::Double(it) => it.min_opt().into_iter().chain(it.max_opt()).any(|x| x.is_nan()),
        Statistics::Int32(_) | Statistics::Int64(_) => is_deprecated && !is_signed,
        Statistics::ByteArray(_) | Statistics::FixedLenByteArray(_) => is_deprecated,
        Statistics::Boolean(_) | Statistics::Int96(_) => false,
    }
}

/// `footer`, with no misleading statistics in the columns that `predicate` reads.
pub fn trustworthy(
    footer: Arc<ParquetMetaData>,
    predicate: &PhysicalExprRef,
) -> ParquetResult<Arc<ParquetMetaData>> {
    let (read, leaves) = (collect_columns(predicate), footer.file_metadata().schema_descr());
    let is_read = |leaf: &usize| {
        read.iter().any(|it| it.name().eq_ignore_ascii_case(leaves.column(*leaf).name()))
    };
    let leaves: Vec<_> = (0..leaves.num_columns()).filter(is_read).collect();
    let misleads = |chunk: &ColumnChunkMetaData| omits_null_count(chunk) || has_false_bounds(chunk);
    if !footer.row_groups().iter().any(|it| leaves.iter().any(|leaf| misleads(it.column(*leaf)))) {
        return Ok(footer);
    }
    let mut footer = Arc::unwrap_or_clone(footer).into_builder();
    let mut row_groups = footer.take_row_groups();
    for row_group in &mut row_groups {
        for chunk in row_group.columns_mut().iter_mut().filter(|chunk| misleads(chunk)) {
            let cleared = chunk.clone().into_builder().clear_statistics();
            // A count of one null rules out neither nulls nor values, if there are two rows.
            let keeps_bounds = !has_false_bounds(chunk) && chunk.num_values() > 1;
            *chunk = match chunk.statistics().filter(|_| keeps_bounds) {
                Some(statistics) => cleared.set_statistics(with_one_null(statistics)).build()?,
                None => cleared.build()?,
            };
        }
    }
    Ok(Arc::new(footer.set_row_groups(row_groups).build()))
}

fn with_one_null(statistics: &Statistics) -> Statistics {
    fn bounds<T: Clone>(it: &ValueStatistics<T>) -> ValueStatistics<T> {
        ValueStatistics::new(it.min_opt().cloned(), it.max_opt().cloned(), None, Some(1), false)
    }
    match statistics {
        Statistics::Boolean(it) => Statistics::Boolean(bounds(it)),
        Statistics::Int32(it) => Statistics::Int32(bounds(it)),
        Statistics::Int64(it) => Statistics::Int64(bounds(it)),
        Statistics::Int96(it) => Statistics::Int96(bounds(it)),
        Statistics::Float(it) => Statistics::Float(bounds(it)),
        Statistics::Double(it) => Statistics::Double(bounds(it)),
        Statistics::ByteArray(it) => Statistics::ByteArray(bounds(it)),
        Statistics::FixedLenByteArray(it) => Statistics::FixedLenByteArray(bounds(it)),
    }
}

struct Factory {
    inner: Arc<dyn ParquetFileReaderFactory>,
    predicate: PhysicalExprRef,
    /// Whether to ask for the page index with the footer, so that both are cached.
    wants_index: bool,
}

/// It prints as the factory within, since that is how the GPU's planner tells whose it is.
impl fmt::Debug for Factory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl ParquetFileReaderFactory for Factory {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        footer_size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let inner = self.inner.create_reader(partition, file, footer_size_hint, metrics)?;
        let (predicate, wants_index) = (Arc::clone(&self.predicate), self.wants_index);
        Ok(Box::new(Reader { inner, predicate, wants_index }))
    }
}

struct Reader {
    inner: Box<dyn AsyncFileReader + Send>,
    predicate: PhysicalExprRef,
    wants_index: bool,
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.inner.get_bytes(range)
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.inner.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let mut options = options.cloned().unwrap_or_default();
        if self.wants_index {
            options = options.with_page_index_policy(PageIndexPolicy::Optional);
        }
        async move { trustworthy(self.inner.get_metadata(Some(&options)).await?, &self.predicate) }
            .boxed()
    }
}
