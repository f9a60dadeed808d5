//! Gives dictionaries 32-bit keys for an operator that merges their values, and then their own again.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{CastOptions, can_cast_types, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};

use super::rules::Plan;
use crate::columns::batch_of;

/// The type with 32-bit keys, if `data_type` is a dictionary with fewer that Arrow can pack again.
pub fn widened(data_type: &DataType) -> Option<DataType> {
    let DataType::Dictionary(key, values) = data_type else { return None };
    (key.primitive_width()? < 4 && can_cast_types(values, data_type))
        .then(|| DataType::Dictionary(Box::new(DataType::Int32), values.clone()))
}

/// Gives the rows of `input` the key types and the order that `properties` declares, and drops any
/// further columns.
#[derive(Debug)]
pub struct CastKeysExec {
    pub input: Plan,
    pub properties: Arc<PlanProperties>,
}

impl DisplayAs for CastKeysExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "CastKeysExec")
    }
}

impl ExecutionPlan for CastKeysExec {
    fn name(&self) -> &str {
        "CastKeysExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let properties = Arc::clone(&self.properties);
        Ok(Arc::new(CastKeysExec { input: children.swap_remove(0), properties }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let narrowed = self
            .input
            .execute(partition, context)?
            .map_ok(move |batch| stream::iter(narrow_in_pieces(&batch, &schema)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), narrowed.try_flatten())))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}

/// Halves `batch` until each piece has few enough distinct values for the keys of `schema`.
pub fn narrow_in_pieces(batch: &RecordBatch, schema: &SchemaRef) -> Vec<Result<RecordBatch>> {
    let columns = batch.columns().iter().zip(schema.fields());
    match columns.map(|(column, field)| narrow(column, field.data_type())).collect() {
        Ok(columns) => vec![batch_of(schema, batch.num_rows(), columns).map_err(Into::into)],
        Err(ArrowError::DictionaryKeyOverflowError) if batch.num_rows() > 1 => {
            let half = batch.num_rows() / 2;
            let halves = [batch.slice(0, half), batch.slice(half, batch.num_rows() - half)];
            halves.iter().flat_map(|half| narrow_in_pieces(half, schema)).collect()
        }
        Err(error) => vec![Err(error.into())],
    }
}

/// Keeps the dictionary if the keys fit as they are, and otherwise packs the values anew.
fn narrow(column: &ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    let DataType::Dictionary(_, values) = data_type else { return Ok(Arc::clone(column)) };
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(column, data_type, &strict)
        .or_else(|_| cast(&cast(column, values)?, data_type))
}
