//! The scan of CSV and JSON files. A file belongs to one partition, and its blocks to several threads.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::object_store::ObjectStore;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::block::Block;
use super::file::{Syntax, TextFile};
use super::json;
use super::options::TextOptions;
use crate::files::Store;
use crate::files::names::Format;
use crate::tables::columns::Columns;
use crate::tables::listing::DataFile;
use crate::tables::schema::{names, positions};

/// What each file of the scan carries.
pub struct Named(pub DataFile);

#[derive(Clone)]
pub struct TextSource {
    schema: TableSchema,
    store: Store,
    options: Arc<TextOptions>,
    columns: Columns,
    threads: usize,
    projection: SplitProjection,
    batch_size: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl TextSource {
    pub fn new(
        schema: &TableSchema,
        store: &Store,
        options: &Arc<TextOptions>,
        columns: Columns,
        threads: usize,
    ) -> TextSource {
        TextSource {
            schema: schema.clone(),
            store: store.clone(),
            options: Arc::clone(options),
            columns,
            threads,
            projection: SplitProjection::unprojected(schema),
            batch_size: usize::MAX,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// Returns the function that decodes the blocks of a file with this `syntax`.
    fn decoder(
        &self,
        syntax: &Syntax,
    ) -> Result<impl Fn(&Syntax, Block) -> Result<Option<RecordBatch>> + use<>> {
        let (table, wanted) = (self.schema.file_schema(), &self.projection.file_indices);
        let schema: SchemaRef = Arc::new(table.project(wanted)?);
        let (fields, width) = match syntax {
            Syntax::Csv(dialect) if self.columns == Columns::Inferred => {
                let filled = positions(
                    &Vec::from_iter(dialect.names.iter().map(String::as_str)),
                    &names(table.fields()),
                );
                (
                    wanted
                        .iter()
                        .map(|column| filled.iter().position(|it| *it == Some(*column)))
                        .collect(),
                    filled.len(),
                )
            }
            _ => (Vec::from_iter(wanted.iter().copied().map(Some)), table.fields().len()),
        };
        Ok(move |syntax: &Syntax, block: Block| match syntax {
            Syntax::Csv(dialect) => dialect.decode(&block, &schema, &fields, width).map(Some),
            Syntax::Json => json::decode(&block, &schema),
        })
    }
}

impl FileOpener for TextSource {
    fn open(&self, listed: PartitionedFile) -> Result<FileOpenFuture> {
        let (source, named) = (
            self.clone(),
            listed.extensions.get_arc::<Named>().expect("the table names its files"),
        );
        let open = async move {
            let file = &named.0;
            let stored = source.store.planned(&listed).await.map_err(|cause| file.blame(cause))?;
            let text = TextFile::open(stored, file.ending, Arc::clone(&source.options)).await;
            let text = text.map_err(|cause| file.blame(cause))?;
            let (decode, size) = (source.decoder(&text.syntax)?, source.batch_size);
            let cut = move |rows: Option<RecordBatch>| {
                let slices = rows.into_iter().flat_map(move |rows| {
                    (0..rows.num_rows())
                        .step_by(size)
                        .map(move |first| Ok(rows.slice(first, size.min(rows.num_rows() - first))))
                });
                stream::iter(slices)
            };
            let blocks =
                text.parse(source.threads, decode).map_err(move |cause| named.0.blame(cause));
            Ok(blocks.map_ok(cut).try_flatten().boxed())
        };
        Ok(open.boxed())
    }
}

impl FileSource for TextSource {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let opener =
            TextSource { threads: self.threads.div_ceil(config.file_groups.len()), ..self.clone() };
        ProjectionOpener::try_new(
            self.projection.clone(),
            Arc::new(opener),
            self.schema.file_schema(),
        )
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(TextSource { batch_size, ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        let projection = SplitProjection::new(
            self.schema.file_schema(),
            &self.projection.source.try_merge(projection)?,
        );
        Ok(Some(Arc::new(TextSource { projection, ..self.clone() })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        if self.options.format == Format::Csv { "csv" } else { "json" }
    }

    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.projection.source.iter(), visit)
    }
}
