//! The stock scan that `ParquetScan` stands for, which also reads whatever the GPU does not.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileScanConfig, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};

use crate::files::{FooterReader, is_encrypted, selects_rows};
use crate::operators::Plan;
use crate::printed::reads_from_store;

#[derive(Clone, Debug)]
pub struct StockScan(pub DataSourceExec);

impl StockScan {
    /// Returns `None` unless `plan` scans Parquet files.
    pub fn of(plan: &Plan) -> Option<StockScan> {
        let scan = plan.downcast_ref::<DataSourceExec>()?;
        scan.downcast_to_file_source::<ParquetSource>().map(|_| StockScan(scan.clone()))
    }

    fn parts(&self) -> (&FileScanConfig, &ParquetSource) {
        self.0.downcast_to_file_source().expect("`of` has checked")
    }

    pub fn config(&self) -> &FileScanConfig {
        self.parts().0
    }

    pub fn source(&self) -> &ParquetSource {
        self.parts().1
    }

    /// Returns the output columns, as expressions over the table's columns.
    pub fn projection(&self) -> &[ProjectionExpr] {
        self.source().projection().expect("a Parquet source always has one").as_ref()
    }

    pub fn files(&self) -> impl Iterator<Item = &PartitionedFile> {
        self.config().file_groups.iter().flat_map(|group| group.iter())
    }

    /// Returns the reason, if any, why the GPU's scan cannot replace this one.
    pub fn objection(&self) -> Option<&'static str> {
        let filters = self.source().table_parquet_options().global.pushdown_filters;
        if filters && self.source().filter().is_some() {
            return Some("the scan filters rows as it decodes them, since pushdown_filters is on");
        }
        self.custom_read_reason()
    }

    /// Returns the reason, if any, why a name and an object store do not suffice to read the files.
    pub fn custom_read_reason(&self) -> Option<&'static str> {
        let source = self.source();
        if is_encrypted(source) {
            Some("the files are encrypted")
        } else if source
            .parquet_file_reader_factory()
            .is_some_and(|it| !reads_from_store(it.as_ref()))
        {
            Some("the table has a file reader of its own")
        } else if self.files().any(selects_rows) {
            Some("the table selects rows within its files")
        } else {
            None
        }
    }

    /// Returns this scan with other output `columns`, which are expressions over the table's.
    pub fn with_projection(&self, columns: Vec<ProjectionExpr>) -> Result<StockScan> {
        let mut source = self.bare_source();
        if let Some(predicate) = self.source().filter() {
            source = source.with_predicate(predicate);
        }
        if let Some(factory) = self.source().parquet_file_reader_factory() {
            source = source.with_parquet_file_reader_factory(Arc::clone(factory));
        }
        if let Some(hint) = source.table_parquet_options().global.metadata_size_hint {
            source = source.with_metadata_size_hint(hint);
        }
        let config = FileScanConfigBuilder::from(self.config().clone());
        let config = config.with_source(project(&source, columns)?).build();
        Ok(StockScan(DataSourceExec::new(Arc::new(config))))
    }

    /// Reads one partition's files, and steals none from the others, which the GPU may be reading.
    pub fn read_partition(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.config().open(partition, Arc::clone(context))
    }

    /// Reads these output columns of the first `rows` rows that `file` selects, in order, with
    /// nothing pruned.
    pub fn read_exactly(
        &self,
        (file, reader): (PartitionedFile, FooterReader),
        columns: &[usize],
        rows: usize,
        context: &Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let source = self.bare_source().with_parquet_file_reader_factory(Arc::new(reader));
        let columns = columns.iter().map(|column| self.projection()[*column].clone()).collect();
        let FileScanConfig { object_store_url, expr_adapter_factory, .. } = self.config();
        FileScanConfigBuilder::new(object_store_url.clone(), project(&source, columns)?)
            .with_expr_adapter(expr_adapter_factory.clone())
            .with_file(file)
            .with_limit(Some(rows))
            .build()
            .open(0, Arc::clone(context))
    }

    /// Builds a new source, since a projection, predicate or row group order cannot be unset.
    fn bare_source(&self) -> ParquetSource {
        ParquetSource::new(self.source().table_schema().clone())
            .with_table_parquet_options(self.source().table_parquet_options().clone())
    }
}

fn project(source: &ParquetSource, columns: Vec<ProjectionExpr>) -> Result<Arc<dyn FileSource>> {
    let projected = source.try_pushdown_projection(&ProjectionExprs::new(columns))?;
    Ok(projected.expect("a Parquet source takes any projection"))
}

/// Turns a panic of the parquet crate, which some damaged files cause, into an error.
pub fn panicked<T>(_: Box<dyn Any + Send>) -> Result<T> {
    exec_err!("the parquet crate could not decode it")
}
