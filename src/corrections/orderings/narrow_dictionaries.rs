//! DataFusion's sorts and merges fail if the batches that they interleave have more dictionary values
//! between them than the key type can number, which is 128 for pandas' smallest categoricals.
//!
//! Here such columns are sorted with 32-bit keys, and come out in as many batches as their own need.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{CastOptions, can_cast_types, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{
    EquivalenceProperties, LexOrdering, PhysicalExpr, PhysicalSortExpr,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, replace_children_if_necessary,
};
use futures::{TryStreamExt, stream};

use crate::corrections::rules::Plan;

type Expr = Arc<dyn PhysicalExpr>;

pub fn correct(plan: Plan) -> Result<Transformed<Plan>> {
    let (sort, merge) = (plan.downcast_ref::<SortExec>(), plan.downcast_ref());
    let keys = sort.map(SortExec::expr).or(merge.map(SortPreservingMergeExec::expr));
    let schema = plan.schema();
    let is_narrow = |field: &FieldRef| widened(field.data_type()).is_some();
    let Some(keys) = keys.filter(|_| schema.fields().iter().any(is_narrow)) else {
        return Ok(Transformed::no(plan));
    };
    let (input, wide_keys) = widen(Arc::clone(plan.children()[0]), keys)?;
    let wide: Plan = match sort {
        // The scans below prune by this sort's dynamic filter, which knows only the old keys.
        Some(_) if wide_keys == *keys => {
            replace_children_if_necessary(Arc::clone(&plan), vec![input])?
        }
        Some(sort) => Arc::new(
            SortExec::new(wide_keys, input)
                .with_preserve_partitioning(sort.preserve_partitioning())
                .with_fetch(plan.fetch()),
        ),
        None => {
            // DataFusion does not know that the widening keeps the order which a merge requires.
            let order =
                EquivalenceProperties::new_with_orderings(input.schema(), [wide_keys.clone()]);
            let properties = PlanProperties::clone(input.properties()).with_eq_properties(order);
            let input = Arc::new(CastKeysExec { input, properties: Arc::new(properties) });
            Arc::new(SortPreservingMergeExec::new(wide_keys, input).with_fetch(plan.fetch()))
        }
    };
    let properties = Arc::clone(plan.properties());
    Ok(Transformed::yes(Arc::new(CastKeysExec { input: wide, properties })))
}

/// The type with 32-bit keys, if `data_type` is a dictionary with fewer that Arrow can pack again.
fn widened(data_type: &DataType) -> Option<DataType> {
    let DataType::Dictionary(key, values) = data_type else { return None };
    (key.primitive_width()? < 4 && can_cast_types(values, data_type))
        .then(|| DataType::Dictionary(Box::new(DataType::Int32), values.clone()))
}

/// Widens the columns of `input`, and appends the `keys` that are computed from narrow ones, since
/// their expressions expect the old types. Returns that plan and the keys over it.
fn widen(input: Plan, keys: &LexOrdering) -> Result<(Plan, LexOrdering)> {
    let schema = input.schema();
    let wide = |expr: Expr| -> Result<Expr> {
        Ok(match widened(&expr.data_type(&schema)?) {
            Some(data_type) => Arc::new(CastExpr::new(expr, data_type, None)),
            None => expr,
        })
    };
    let mut outputs = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        outputs.push((wide(Arc::new(Column::new(field.name(), index)))?, field.name().clone()));
    }
    let is_narrow = |column: &Column| widened(schema.field(column.index()).data_type()).is_some();
    let mut wide_keys = Vec::new();
    for PhysicalSortExpr { mut expr, options } in keys.clone() {
        if !expr.is::<Column>() && collect_columns(&expr).iter().any(is_narrow) {
            let column = Column::new(&format!("__sort_key_{}", outputs.len()), outputs.len());
            outputs.push((wide(expr)?, column.name().to_string()));
            expr = Arc::new(column);
        }
        wide_keys.push(PhysicalSortExpr { expr, options });
    }
    let wide_keys = LexOrdering::new(wide_keys).expect("an ordering has a key");
    Ok((Arc::new(ProjectionExec::try_new(outputs, input)?), wide_keys))
}

/// Gives the rows of `input` the key types and the order that `properties` declares, and drops any
/// further columns.
#[derive(Debug)]
struct CastKeysExec {
    input: Plan,
    properties: Arc<PlanProperties>,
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
        _: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}

/// Halves `batch` until each piece has few enough distinct values for the keys of `schema`.
fn narrow_in_pieces(batch: &RecordBatch, schema: &SchemaRef) -> Vec<Result<RecordBatch>> {
    let columns = batch.columns().iter().zip(schema.fields());
    match columns.map(|(column, field)| narrow(column, field.data_type())).collect() {
        Ok(columns) => vec![RecordBatch::try_new(Arc::clone(schema), columns).map_err(Into::into)],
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
