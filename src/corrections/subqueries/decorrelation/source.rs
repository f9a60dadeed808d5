//! Chooses the plan that a domain is read from.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::references::any_expression;

/// A plan with at least the values that `columns` have in `outer`. It runs apart from `outer`, so
/// it leaves out the steps that could pick other rows the second time.
pub fn source_of(columns: &[Expr], outer: &LogicalPlan) -> Result<LogicalPlan> {
    let has_all = |side: &&LogicalPlan| {
        columns.iter().flat_map(Expr::column_refs).all(|column| side.schema().has_column(column))
    };
    if let LogicalPlan::Join(join) = outer
        && join.join_type == JoinType::Inner
        && let Some(side) = [join.left.as_ref(), &join.right].into_iter().find(has_all)
        && !side.exists(|node| Ok(matches!(node, LogicalPlan::Subquery(_))))?
    {
        return source_of(columns, side);
    }
    let source = without_choices(outer.clone())?;
    if source.exists(|node| Ok(any_expression(node, Expr::is_volatile)))? {
        return not_impl_err!(
            "This correlated subquery must read the outer query twice, which has a volatile \
             function. Store the outer rows with CREATE TABLE AS first."
        );
    }
    Ok(source)
}

fn without_choices(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (is_left_out, passes_more_rows_on) = match &plan {
        LogicalPlan::Limit(_) | LogicalPlan::Sort(_) => (true, true),
        LogicalPlan::Filter(filter) => (filter.predicate.is_volatile(), true),
        LogicalPlan::Join(join) => (false, join.join_type == JoinType::Inner),
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => (false, true),
        _ => (false, false),
    };
    if is_left_out {
        without_choices(plan.inputs()[0].clone())
    } else if passes_more_rows_on {
        plan.map_children(|input| without_choices(input).map(Transformed::yes)).data()
    } else {
        Ok(plan)
    }
}
