//! A file whose footer has been read, and how the scan's columns lie in it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileSource;
use datafusion::datasource::physical_plan::parquet::{
    ParquetAccessPlan, apply_file_schema_type_coercions,
};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, RowSelection,
};
use datafusion::parquet::arrow::parquet_column;
use datafusion::parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use datafusion::physical_expr::PhysicalExprSimplifier;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapterFactory, replace_columns_with_literals,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;

use super::selection::access_plan;
use super::stock::StockScan;
use crate::algorithms::parquet::Leaf;
use crate::columns::ColumnEncoding;
use crate::corrections::trustworthy;
use crate::exec::CacheKey;
use crate::files::{
    FooterReader, OwnReaderFile, Remote, Source, Store, StoredFile, with_int96_unit,
};
use crate::operators::Expr;
use crate::operators::parquet::io::File;

pub struct OpenFile {
    /// The whole file, whichever part of it the plan lists.
    pub listed: PartitionedFile,
    pub reader: FooterReader,
    pub chunks: File,
    /// What the keys of its column chunks have in common, if those can be cached.
    pub version: Option<CacheKey>,
    /// The file's schema, as the parquet crate would read it for this table.
    pub schema: SchemaRef,
    /// The scan's predicate, rewritten over `schema`.
    pub predicate: Option<Expr>,
    pub columns: Vec<Origin>,
    /// The rows that the table selects.
    pub access: ParquetAccessPlan,
}

/// How a scan may use the work of other scans.
#[derive(Clone, Copy)]
pub struct Reuse {
    pub shares: bool,
    pub caches: bool,
}

/// Where a column of the scan comes from.
pub enum Origin {
    /// The GPU decodes this leaf column.
    Gpu(usize),
    /// The stock scan computes the column from these leaf columns. A constant has none.
    Cpu(Vec<usize>),
}

impl OpenFile {
    /// A table's own readers report to `metrics`.
    pub async fn open(
        stock: &StockScan,
        listed: &PartitionedFile,
        Reuse { shares, caches }: Reuse,
        metrics: &ExecutionPlanMetricsSet,
        context: &TaskContext,
    ) -> Result<OpenFile> {
        let listed = PartitionedFile { range: None, ..listed.clone() };
        let hint = stock.source().table_parquet_options().global.metadata_size_hint;
        let hint = listed.metadata_size_hint.or(hint);
        let mut version = None;
        let (mut footer, size, source, file): (_, _, _, Arc<dyn Remote>) = match stock.own_reader()
        {
            Some(factory) => {
                let file =
                    Arc::new(OwnReaderFile::new(factory, listed.clone(), hint, metrics.clone()));
                // The listed size need not be that of what the readers give.
                (file.footer().await?, u64::MAX, Source::Remote(Arc::clone(&file) as _), file)
            }
            None => {
                let store = Store::at(&stock.config().object_store_url, &context.runtime_env())?;
                let file = store.planned(&listed).await?;
                if caches {
                    version = cacheable_version(&file).await;
                }
                (
                    file.footer(hint, PageIndexPolicy::Skip).await?,
                    file.meta.size,
                    file.source(),
                    file,
                )
            }
        };
        if let Some(predicate) = stock.source().filter() {
            footer = trustworthy(footer, &predicate)?;
        }
        let schema = physical_schema(stock, &listed, &footer)?;

        let adapt = adapter(stock, &listed, &schema)?;
        let predicate = stock.source().filter().map(&adapt).transpose()?;
        let output = stock.0.schema();
        let columns = stock.projection().iter().zip(output.fields()).map(|(item, field)| {
            Ok(origin(&adapt(Arc::clone(&item.expr))?, field, &schema, &footer))
        });
        let columns = columns.collect::<Result<_>>()?;

        let access = access_plan(&listed, footer.row_groups())?;
        let path = listed.path().clone();
        let chunks = File::new(path.to_string(), size, Arc::clone(&footer), source, shares);
        let reader = FooterReader { path, file, footer };
        Ok(OpenFile { listed, reader, chunks, version, schema, predicate, columns, access })
    }

    pub fn footer(&self) -> &ParquetMetaData {
        &self.reader.footer
    }

    /// Returns the file and the reader with which a stock scan reads only `row_group`, and of that only the
    /// rows of any `mask`.
    pub fn selecting(
        &self,
        row_group: usize,
        mask: Option<&BooleanBuffer>,
    ) -> (PartitionedFile, FooterReader) {
        let mut plan = ParquetAccessPlan::new_none(self.footer().num_row_groups());
        plan.scan(row_group);
        if let Some(mask) = mask {
            plan.scan_selection(row_group, RowSelection::from_filters(&[mask.clone().into()]));
        }
        let listed = PartitionedFile { extensions: Default::default(), ..self.listed.clone() };
        (listed.with_extension(plan), self.reader.clone())
    }
}

/// A scan of cached columns reads nothing from `file`, and so would not notice that it has changed, or that
/// the store now refuses it. Such a file gets no version here, and then fails as it is read.
async fn cacheable_version(file: &Arc<StoredFile>) -> Option<CacheKey> {
    let source = file.source();
    let name = source.version()?.into();
    // The version of a remote file has the address of its store.
    let store = matches!(source, Source::Remote(_)).then(|| Arc::downgrade(&file.store.objects));
    let is_reachable = Arc::new(move || store.as_ref().is_none_or(|it| it.strong_count() > 0));
    file.is_current().await.then(|| CacheKey { name, is_reachable })
}

fn physical_schema(
    stock: &StockScan,
    listed: &PartitionedFile,
    footer: &Arc<ParquetMetaData>,
) -> Result<SchemaRef> {
    let options = listed.arrow_schema.iter().cloned();
    let options = options.fold(ArrowReaderOptions::new(), ArrowReaderOptions::with_schema);
    let mut schema =
        Arc::clone(ArrowReaderMetadata::try_new(Arc::clone(footer), options)?.schema());
    let table = stock.source().table_schema().file_schema();
    schema = apply_file_schema_type_coercions(table, &schema).map_or(schema, Arc::new);

    let options = &stock.source().table_parquet_options().global;
    Ok(with_int96_unit(&schema, footer, options)?.map_or(schema, Arc::new))
}

pub fn partition_values(stock: &StockScan, file: &PartitionedFile) -> HashMap<String, ScalarValue> {
    let columns = stock.source().table_schema().table_partition_cols().iter();
    columns.map(|field| field.name().clone()).zip(file.partition_values.clone()).collect()
}

/// Rewrites an expression over the table's columns as one over the file's.
fn adapter(
    stock: &StockScan,
    listed: &PartitionedFile,
    schema: &SchemaRef,
) -> Result<impl Fn(Expr) -> Result<Expr> + use<>> {
    let table = stock.source().table_schema();
    let mut constants = partition_values(stock, listed);
    // The stock scan generates row numbers, which need no column of the file.
    for field in table.virtual_columns() {
        constants.insert(field.name().clone(), ScalarValue::try_from(field.data_type())?);
    }
    let factory: &dyn PhysicalExprAdapterFactory = match &stock.config().expr_adapter_factory {
        Some(factory) => factory.as_ref(),
        None => &DefaultPhysicalExprAdapterFactory,
    };
    let rewriter = factory.create(Arc::clone(table.file_schema()), Arc::clone(schema))?;
    let schema = Arc::clone(schema);
    Ok(move |expr| {
        let expr = rewriter.rewrite(replace_columns_with_literals(expr, &constants)?)?;
        PhysicalExprSimplifier::new(&schema).simplify(without_idle_casts(expr, &schema)?)
    })
}

/// Removes the casts that the adapter adds where a field differs from the table's only in
/// nullability or metadata, such as a field id. Statistics cannot prune `IS NULL` of a cast.
fn without_idle_casts(expr: Expr, schema: &SchemaRef) -> Result<Expr> {
    let uncast = |part: Expr| match part.downcast_ref::<CastExpr>() {
        Some(cast) if cast.expr().data_type(schema)? == *cast.cast_type() => {
            Ok(Transformed::yes(Arc::clone(cast.expr())))
        }
        _ => Ok(Transformed::no(part)),
    };
    expr.transform_up(uncast).data()
}

/// Decides where to decode the column `wanted`, which `expr` computes from the file's `schema`.
fn origin(expr: &Expr, wanted: &Field, schema: &SchemaRef, footer: &ParquetMetaData) -> Origin {
    let leaves = footer.file_metadata().schema_descr();
    if let Some(column) = expr.downcast_ref::<Column>()
        && let Some((leaf, stored)) = parquet_column(leaves, schema, column.name())
        && stored.data_type() == wanted.data_type()
        && (wanted.is_nullable() || !stored.is_nullable())
        && let Ok(encoding) = ColumnEncoding::payload(stored.data_type())
        && encoding.keeps_order()
        && let Some(row_group) = footer.row_groups().first()
        && Leaf::new(row_group.column(leaf), &encoding.flat_type()).is_some()
    {
        return Origin::Gpu(leaf);
    }
    let roots: Vec<_> = collect_columns(expr).iter().map(Column::index).collect();
    let is_read = |leaf: &usize| roots.contains(&leaves.get_column_root_idx(*leaf));
    Origin::Cpu((0..leaves.num_columns()).filter(is_read).collect())
}
