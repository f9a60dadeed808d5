//! The stock scan that `ParquetScan` stands for, which also reads whatever the GPU does not.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileScanConfig, FileScanConfigBuilder, FileSource, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_expr::{DynamicFilterTracking, conjunction_opt, split_conjunction};

use crate::cost::Reading;
use crate::files::{ColumnSizes, FooterReader, is_encrypted};
use crate::operators::{Expr, Plan, columns_read};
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

    /// The columns of the files that the scan reads.
    pub fn stored_columns(&self) -> Vec<usize> {
        let read = self.projection().iter().map(|item| &item.expr);
        let mut columns = columns_read(read.chain(&self.row_filter()));
        columns.retain(|column| *column < self.config().file_schema().fields().len());
        columns
    }

    /// What the scan reads of these stored `columns`, unless it prunes. It is a guess for a file whose footer
    /// the planner has not seen.
    pub fn reading_of(&self, columns: &[usize]) -> Reading {
        let all_columns = self.config().file_schema().fields().len();
        let of_file = |file: &PartitionedFile| {
            let bytes = file.effective_size() as f64;
            match file.extensions.get::<ColumnSizes>().filter(|it| it.0.len() == all_columns) {
                Some(ColumnSizes(sizes)) => {
                    let whole: Reading = columns.iter().map(|column| sizes[*column]).sum();
                    whole.times(bytes / file.object_meta.size.max(1) as f64)
                }
                None => Reading::guessed(bytes * columns.len() as f64 / all_columns.max(1) as f64),
            }
        };
        self.files().map(of_file).sum()
    }

    /// The bytes that the scan uploads, unless it prunes.
    pub fn bytes(&self) -> u64 {
        self.reading_of(&self.stored_columns()).upload_bytes as u64
    }

    pub fn files(&self) -> impl Iterator<Item = &PartitionedFile> {
        self.config().file_groups.iter().flat_map(|group| group.iter())
    }

    /// The conditions that the scan applies to each row, apart from any dynamic filters, which it need not.
    pub fn row_filter(&self) -> Option<Expr> {
        let filters = self.source().table_parquet_options().global.pushdown_filters;
        let predicate = self.source().filter().filter(|_| filters)?;
        let is_static =
            |part: &&Expr| !DynamicFilterTracking::classify(part).contains_dynamic_filter();
        conjunction_opt(split_conjunction(&predicate).into_iter().filter(is_static).cloned())
    }

    /// The table's factory of readers, unless those just read from the object store.
    pub fn own_reader(&self) -> Option<Arc<dyn ParquetFileReaderFactory>> {
        self.source()
            .parquet_file_reader_factory()
            .filter(|it| !reads_from_store(it.as_ref()))
            .cloned()
    }

    pub fn is_encrypted(&self) -> bool {
        is_encrypted(self.source())
    }

    /// Returns the reason, if any, why a name and an object store do not suffice to read the files.
    #[cfg(feature = "cluster")]
    pub fn custom_read_reason(&self) -> Option<&'static str> {
        if self.is_encrypted() {
            Some("the files are encrypted")
        } else if self.own_reader().is_some() {
            Some("the table has a file reader of its own")
        } else if self.files().any(crate::files::selects_rows) {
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

    pub fn with_predicate(&self, predicate: Expr) -> StockScan {
        let config = FileScanConfigBuilder::from(self.config().clone());
        let config = config.with_source(Arc::new(self.source().with_predicate(predicate)));
        StockScan(DataSourceExec::new(Arc::new(config.build())))
    }

    /// Returns this scan with no limit, and with a predicate that only prunes.
    pub fn without_row_filter(&self) -> StockScan {
        let source = Arc::new(self.source().clone().with_pushdown_filters(false));
        let config = FileScanConfigBuilder::from(self.config().clone());
        StockScan(DataSourceExec::new(Arc::new(
            config.with_source(source).with_limit(None).build(),
        )))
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
