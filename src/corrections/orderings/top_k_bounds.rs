//! DataFusion's top-k skips the rows that SQL's `<` does not put before its k-th row. But `<` is not
//! the sort's order: it takes -0 for +0, and within a list or a struct it always puts nulls first.
//!
//! A float key is nudged towards the front before it is compared, so that both zeros pass. A top-k by
//! a key that cannot be nudged becomes a full sort with a limit.
//!
//! DataFusion also adapts the bound to a scan's columns by replacing each key from the inside out, which
//! garbles a key that holds another, as in `ORDER BY a + b, a`. Such a top-k keeps its bound to itself.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use crate::corrections::rules::{PhysicalRule, Plan, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    PhysicalRule("DetachGarbledBounds", detach)
        .add(builder, Position::After("FilterPushdown(Post)"));
}

/// Gives such a top-k a new dynamic filter. The one that the scans hold then stays true.
fn detach(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let visit = |node: Plan| match node.downcast_ref::<SortExec>() {
        Some(sort) if sort.fetch().is_some() && holds_key_within_key(sort) => {
            let detached = sort.with_fetch(None).with_fetch(sort.fetch());
            Ok(Transformed::yes(Arc::new(detached) as Plan))
        }
        _ => Ok(Transformed::no(node)),
    };
    plan.transform_up(visit).data()
}

fn holds_key_within_key(sort: &SortExec) -> bool {
    let is_key = |part: &PhysicalExprRef| Ok(sort.expr().iter().any(|key| *key.expr == **part));
    let mut operands = sort.expr().iter().flat_map(|key| key.expr.children());
    operands.any(|operand| operand.exists(is_key).unwrap_or(true))
}

pub fn correct(plan: Plan) -> Result<Transformed<Plan>> {
    let Some((sort, fetch)) = plan.downcast_ref::<SortExec>().zip(plan.fetch()) else {
        return Ok(Transformed::no(plan));
    };
    let (mut compared, mut has_floats) = (Vec::new(), false);
    for key in sort.expr() {
        let (data_type, expr) = (key.expr.data_type(&plan.schema())?, Arc::clone(&key.expr));
        let nudge = if key.options.descending { Operator::Plus } else { Operator::Minus };
        has_floats |= data_type.is_floating();
        let can_nudge = !holds_key_within_key(sort);
        compared.push(match data_type {
            DataType::Float32 if can_nudge => {
                Arc::new(BinaryExpr::new(expr, nudge, lit(f32::MIN_POSITIVE)))
            }
            DataType::Float64 if can_nudge => {
                Arc::new(BinaryExpr::new(expr, nudge, lit(f64::MIN_POSITIVE)))
            }
            other if compares_as_it_sorts(&other, key.options) => expr,
            _ => {
                let full_sort = Arc::new(sort.with_fetch(None));
                return Ok(Transformed::yes(Arc::new(LocalLimitExec::new(full_sort, fetch))));
            }
        });
    }
    let Some(bound) = sort.dynamic_expressions_produced().pop().filter(|_| has_floats) else {
        return Ok(Transformed::no(plan));
    };
    // The scans below share this filter's state, so they get the nudged keys as well.
    let nudged: Arc<dyn std::any::Any + Send + Sync> = bound.with_new_children(compared)?;
    let nudged = nudged.downcast().expect("a dynamic filter stays one");
    Ok(Transformed::yes(Arc::new(sort.with_fetch(Some(fetch)).with_dynamic_filter_expr(nudged)?)))
}

fn compares_as_it_sorts(data_type: &DataType, options: SortOptions) -> bool {
    let nulls_are_least = options.nulls_first != options.descending;
    let part_is_sound = |part: &FieldRef| {
        (nulls_are_least || !part.is_nullable()) && compares_as_it_sorts(part.data_type(), options)
    };
    match data_type {
        DataType::Dictionary(_, values) => compares_as_it_sorts(values, options),
        DataType::RunEndEncoded(_, values) => compares_as_it_sorts(values.data_type(), options),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            part_is_sound(item)
        }
        DataType::Struct(fields) => fields.iter().all(part_is_sound),
        other => !other.is_floating() && !other.is_nested(),
    }
}
