//! DataFusion's sorts and merges fail if the batches that they interleave have more dictionary values
//! between them than the key type can number, which is 128 for pandas' smallest categoricals.
//!
//! Here such columns are sorted with 32-bit keys, and come out in as many batches as their own need.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{
    EquivalenceProperties, LexOrdering, PhysicalExpr, PhysicalSortExpr,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{PlanProperties, replace_children_if_necessary};

use crate::corrections::cast_keys::{CastKeysExec, widened};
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
