//! A table whose rows another library produces, anew for each scan.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{exec_datafusion_err, project_schema};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::StreamExt;
use futures::stream::BoxStream;

/// The library that a [`StreamedTable`] gets its rows from.
pub trait Producer: Debug + Send + Sync {
    /// All rows, with the table's `columns` of these indices, of which there is at least one.
    fn produce(&self, columns: Vec<usize>) -> BoxStream<'static, Result<RecordBatch>>;
}

/// A table that holds no rows itself. A scan asks only for the columns that it needs.
#[derive(Debug)]
pub struct StreamedTable {
    /// The table's columns, of which there is at least one.
    pub schema: SchemaRef,
    /// A scan fails if this gives other types than the schema's.
    pub producer: Arc<dyn Producer>,
}

#[async_trait]
impl TableProvider for StreamedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = project_schema(&self.schema, projection)?;
        let columns = match projection {
            // Producers lose count of rows that have no columns.
            Some(columns) if columns.is_empty() => vec![0],
            Some(columns) => columns.clone(),
            None => (0..schema.fields().len()).collect(),
        };
        let producer = Arc::clone(&self.producer);
        let scan = Arc::new(Scan { schema: Arc::clone(&schema), columns, producer });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![scan], None, [], false, limit)?))
    }
}

#[derive(Debug)]
struct Scan {
    schema: SchemaRef,
    columns: Vec<usize>,
    producer: Arc<dyn Producer>,
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let schema = Arc::clone(&self.schema);
        let batches = self.producer.produce(self.columns.clone()).map(move |batch| {
            let batch = batch?;
            let columns = batch.columns().iter().take(schema.fields().len()).cloned().collect();
            let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &rows).map_err(
                |cause| {
                    exec_datafusion_err!("a table no longer has its registered columns: {cause}")
                },
            )
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
