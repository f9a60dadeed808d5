//! sortie under a table provider that reads its file by itself, and knows which rows are deleted:
//! `cargo run --example own_reader`. The GPU still decodes the pages.

use std::io::Cursor;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{BooleanArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetRowSelection;
use datafusion::datasource::physical_plan::{
    FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::RowSelection;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::prelude::SessionContext;
use sortie::SessionStateBuilderExt;

/// A Parquet file that lies in the engine's own cache, and in no object store.
#[derive(Debug)]
struct CachedFile(Arc<[u8]>);

impl ParquetFileReaderFactory for CachedFile {
    fn create_reader(
        &self,
        _partition: usize,
        _file: PartitionedFile,
        _footer_size_hint: Option<usize>,
        _metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(Cursor::new(Arc::clone(&self.0))))
    }
}

#[derive(Debug)]
struct Table {
    schema: SchemaRef,
    file: Arc<CachedFile>,
    live_rows: RowSelection,
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let source = ParquetSource::new(self.schema())
            .with_parquet_file_reader_factory(Arc::clone(&self.file) as _)
            .with_pushdown_filters(true);
        let file = PartitionedFile::new("numbers.parquet", self.file.0.len() as u64)
            .with_extension(ParquetRowSelection::new(self.live_rows.clone()));
        let config =
            FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
                .with_file(file)
                .with_projection_indices(projection.cloned())?
                .with_limit(limit);
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

/// The numbers up to 100,000, of which the multiples of three are deleted.
fn numbers() -> Result<Table> {
    let numbers = Int64Array::from_iter_values(1..=100_000);
    let is_live = BooleanArray::from_unary(&numbers, |n| n % 3 > 0);
    let rows = RecordBatch::try_from_iter([("n", Arc::new(numbers) as _)])?;
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None)?;
    writer.write(&rows)?;
    Ok(Table {
        schema: rows.schema(),
        file: Arc::new(CachedFile(writer.into_inner()?.into())),
        live_rows: RowSelection::from_filters(&[is_live]),
    })
}

fn main() -> Result<()> {
    let state = SessionStateBuilder::new().with_default_features().with_gpu().build();
    let context = SessionContext::new_with_state(state);
    context.register_table("numbers", Arc::new(numbers()?))?;

    tokio::runtime::Runtime::new()?.block_on(async {
        context.sql("SET gpu.placement = always").await?;
        let query =
            context.sql("SELECT n FROM numbers WHERE n % 10 = 9 ORDER BY n DESC LIMIT 3").await?;
        query.clone().explain(false, false)?.show().await?;
        query.show().await
    })
}
