//! Finds and replaces a subquery's references to the queries around it.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::find_out_reference_exprs;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator, binary_expr};

/// The references that leave `plan`. Subqueries are rewritten from the inside out, and those that
/// remain in `plan` refer only to the node that holds them.
pub fn outer_references(plan: &LogicalPlan) -> Vec<Expr> {
    let mut found = Vec::new();
    let mut pending = vec![plan];
    while let Some(node) = pending.pop() {
        if node.contains_outer_reference() {
            for reference in node.expressions().iter().flat_map(find_out_reference_exprs) {
                if !found.contains(&reference) {
                    found.push(reference);
                }
            }
        }
        if !matches!(node, LogicalPlan::Subquery(_)) {
            pending.extend(node.inputs());
        }
    }
    found
}

pub fn is_correlated(plan: &LogicalPlan) -> bool {
    !outer_references(plan).is_empty()
}

/// The references of `subquery` that name a column of `outer`.
pub fn references_to(outer: &LogicalPlan, subquery: &LogicalPlan) -> Vec<Expr> {
    let mut references = outer_references(subquery);
    references.retain(|reference| names_a_column_of(outer, reference));
    references
}

pub fn names_a_column_of(plan: &LogicalPlan, reference: &Expr) -> bool {
    matches!(reference, Expr::OuterReferenceColumn(_, column) if plan.schema().has_column(column))
}

/// Turns the references to `outer` into plain columns.
pub fn bind(expr: Expr, outer: &LogicalPlan) -> Result<Expr> {
    substitute(expr, |expr| match expr {
        Expr::OuterReferenceColumn(_, column) if outer.schema().has_column(column) => {
            Some(Expr::Column(column.clone()))
        }
        _ => None,
    })
}

/// Replaces each column of `plan` by the expression at its position.
pub fn inline(expr: Expr, plan: &LogicalPlan, values: &[Expr]) -> Result<Expr> {
    let value = |column: &Column| values.get(plan.schema().maybe_index_of_column(column)?).cloned();
    substitute(expr, |expr| value(expr.try_as_col()?))
}

pub fn substitute(expr: Expr, replacement: impl Fn(&Expr) -> Option<Expr>) -> Result<Expr> {
    let replace = |expr| Ok(replacement(&expr).map_or(Transformed::no(expr), Transformed::yes));
    expr.transform_up(replace).data()
}

pub fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().iter().map(Expr::from).collect()
}

/// A join's keys and filter, as conditions that must all hold.
pub fn condition_of(join: &Join) -> Vec<Expr> {
    let op = match join.null_equality {
        NullEquality::NullEqualsNothing => Operator::Eq,
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
    };
    let keys = join.on.iter().cloned().map(|(left, right)| binary_expr(left, op, right));
    keys.chain(join.filter.clone()).collect()
}

pub fn has_subquery(expr: &Expr) -> bool {
    use Expr::{Exists, InSubquery, ScalarSubquery, SetComparison};
    let is_subquery = |it: &Expr| {
        Ok(matches!(it, Exists(_) | InSubquery(_) | ScalarSubquery(_) | SetComparison(_)))
    };
    matches!(expr.exists(is_subquery), Ok(true))
}

/// Whether `test` holds for one of the node's own expressions.
pub fn any_expression(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> bool {
    use TreeNodeRecursion::{Continue, Stop};
    matches!(node.apply_expressions(|expr| Ok(if test(expr) { Stop } else { Continue })), Ok(Stop))
}
