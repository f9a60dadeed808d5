//! The footer of one version of a Parquet file, and the schema and statistics in it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef, TimeUnit};
use datafusion::common::config::ParquetOptions;
use datafusion::common::stats::{NdvFallback, Precision};
use datafusion::common::{
    ColumnStatistics, ScalarValue, Statistics, config_err, exec_datafusion_err,
};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::metadata::{
    CachedParquetMetaData, DFParquetMetadata,
};
use datafusion::datasource::physical_plan::parquet::{
    Int96Coercer, transform_binary_to_string, transform_schema_to_view,
};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use parquet::DecodeResult;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};

use super::{ColumnSizes, StoredFile};
use crate::cost::Reading;

/// A disk answers a second request quickly, so the first asks for no more than most footers have.
const LOCAL_HINT_BYTES: usize = 16 << 10;

/// What a footer says about the columns of a table.
pub struct Summary {
    pub statistics: Arc<Statistics>,
    pub sizes: Arc<ColumnSizes>,
}

impl StoredFile {
    /// The footer. `size_hint` says how many of the file's last bytes to ask for at first.
    pub async fn footer(
        &self,
        size_hint: Option<usize>,
        page_index: PageIndexPolicy,
    ) -> Result<Arc<ParquetMetaData>> {
        let has_index = page_index != PageIndexPolicy::Skip;
        let read = async {
            let footer = match self.stock_footer() {
                Some(footer) if !has_index || footer.offset_index().is_some() => footer,
                _ => Arc::new(Box::pin(self.read_footer(size_hint, page_index)).await?),
            };
            let bytes = footer.memory_size();
            Ok((footer, bytes))
        };
        let topic = if has_index { "footer and page index" } else { "footer" };
        Ok(Arc::unwrap_or_clone(self.cached(topic, read).await?))
    }

    /// The footer that DataFusion has cached for this path, if its tag proves it to be this file's.
    fn stock_footer(&self) -> Option<Arc<ParquetMetaData>> {
        let entry = self.store.cache.get(&self.meta.location)?;
        let has_proof = self.local.is_none() && !self.store.is_web() && self.meta.e_tag.is_some();
        let cached = entry.file_metadata.as_any().downcast_ref::<CachedParquetMetaData>()?;
        let is_same = entry.meta.e_tag.is_some() && self.is_version(&entry.meta);
        (has_proof && is_same).then(|| Arc::clone(cached.parquet_metadata()))
    }

    async fn read_footer(
        &self,
        size_hint: Option<usize>,
        page_index: PageIndexPolicy,
    ) -> Result<ParquetMetaData> {
        let size = self.meta.size;
        let mut decoder =
            ParquetMetaDataPushDecoder::try_new(size)?.with_page_index_policy(page_index);
        let most = if self.local.is_some() { LOCAL_HINT_BYTES } else { usize::MAX };
        let tail = size_hint.map(|hint| size.saturating_sub(hint.min(most) as u64)..size);
        let mut ranges = Vec::from_iter(tail);
        loop {
            let bytes = self.read(&ranges).await?;
            decoder.push_ranges(ranges, bytes)?;
            match decoder.try_decode()? {
                DecodeResult::NeedsData(more) => ranges = more,
                DecodeResult::Data(footer) => return check_arrow_schema(&footer).map(|()| footer),
                DecodeResult::Finished => unreachable!("the decoder gives its data first"),
            }
        }
    }

    /// What the footer says about the columns of a table's `schema`.
    pub async fn summary(
        &self,
        schema: &SchemaRef,
        size_hint: Option<usize>,
    ) -> Result<Arc<Summary>> {
        let summarize = async {
            let footer = self.footer(size_hint, PageIndexPolicy::Skip).await?;
            let mut all = DFParquetMetadata::statistics_from_parquet_metadata(&footer, schema)?;
            all.column_statistics.iter_mut().for_each(drop_null_bounds);
            let sizes = Arc::new(ColumnSizes::of(&footer, schema));
            let column_bytes = size_of::<ColumnStatistics>() + size_of::<Reading>();
            Ok((Summary { statistics: Arc::new(all), sizes }, schema.fields().len() * column_bytes))
        };
        let mut columns = DefaultHasher::new();
        schema.fields().hash(&mut columns);
        self.cached(&format!("summary {}", columns.finish()), summarize).await
    }
}

/// Arrow panics on some damage to the schema that a footer carries for it.
fn check_arrow_schema(footer: &ParquetMetaData) -> Result<()> {
    let file = footer.file_metadata();
    let convert = || parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata());
    let outcome = catch_unwind(AssertUnwindSafe(convert));
    outcome.map(drop).map_err(|_| exec_datafusion_err!("the Arrow schema in its footer is damaged"))
}

/// DataFusion gives NULL as the exact bound of a column that is stored as another type.
fn drop_null_bounds(column: &mut ColumnStatistics) {
    for bound in [&mut column.min_value, &mut column.max_value] {
        if bound.get_value().is_some_and(ScalarValue::is_null) {
            *bound = Precision::Absent;
        }
    }
}

/// The columns of a table that has only the file with this `footer`.
#[cfg_attr(not(feature = "connection"), expect(dead_code))]
pub fn arrow_schema(footer: &ParquetMetaData, options: &ParquetOptions) -> Result<Schema> {
    let file = footer.file_metadata();
    let schema = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())?;
    let mut schema = with_int96_unit(&schema, footer, options)?.unwrap_or(schema);
    if options.skip_metadata {
        let fields = schema.fields().iter().map(|it| it.as_ref().clone().with_metadata([].into()));
        schema = Schema::new(Vec::from_iter(fields));
    }
    if options.binary_as_string {
        schema = transform_binary_to_string(&schema);
    }
    Ok(if options.schema_force_view_types { transform_schema_to_view(&schema) } else { schema })
}

/// `schema` with its INT96 columns in the unit of `options`, or `None` if that changes nothing.
pub fn with_int96_unit(
    schema: &Schema,
    footer: &ParquetMetaData,
    options: &ParquetOptions,
) -> Result<Option<Schema>> {
    let unit = match options.coerce_int96.as_deref().map(str::to_lowercase).as_deref() {
        None => return Ok(None),
        Some("s") => TimeUnit::Second,
        Some("ms") => TimeUnit::Millisecond,
        Some("us") => TimeUnit::Microsecond,
        Some("ns") => TimeUnit::Nanosecond,
        Some(other) => return config_err!("coerce_int96 must be s, ms, us or ns, not {other}"),
    };
    let coercer = Int96Coercer::new(footer.file_metadata().schema_descr(), schema, &unit);
    Ok(coercer.with_timezone(options.coerce_int96_tz.as_deref().map(Arc::from)).coerce())
}

/// Gives `scan` these `groups` of files, and the sum of their statistics. That is an estimate unless
/// they are the `whole` table.
pub fn with_statistics(
    scan: FileScanConfigBuilder,
    groups: Vec<FileGroup>,
    schema: &TableSchema,
    whole: bool,
) -> Result<FileScanConfigBuilder> {
    let stored = schema.schema_without_virtual_columns();
    let unknown = Statistics::new_unknown(stored);
    let sum = |files: &mut dyn Iterator<Item = &PartitionedFile>| {
        let each = files.map(|file| file.statistics.as_deref().unwrap_or(&unknown));
        Statistics::try_merge_iter_with_ndv_fallback(each, stored, NdvFallback::Max)
    };
    let mut all = sum(&mut groups.iter().flat_map(FileGroup::iter))?;
    all.column_statistics.resize(schema.table_schema().fields().len(), Default::default());
    let summed = groups.into_iter().map(|group| {
        let statistics = Arc::new(sum(&mut group.iter())?);
        Ok(group.with_statistics(statistics))
    });
    let scan = scan.with_file_groups(summed.collect::<Result<_>>()?);
    Ok(scan.with_statistics(if whole { all } else { all.to_inexact() }))
}
