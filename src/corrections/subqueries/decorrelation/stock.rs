//! The subqueries that DataFusion joins rightly. They keep their plans.

use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::utils::{can_hash, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Filter, Join, LogicalPlan, Operator, Projection,
};

use super::references::{has_subquery, is_correlated, names_a_column_of, outer_references};

/// Whether `EXISTS`, or an `IN` that may be false for null, is right as a semi or mark join.
pub fn joins_rows(outer: &LogicalPlan, subquery: &LogicalPlan) -> bool {
    let LogicalPlan::Projection(select) = subquery else { return !is_correlated(subquery) };
    !is_correlated(subquery) || correlations(outer, subquery, select, &select.input).is_some()
}

/// Whether `value NOT IN (subquery)` becomes a hash join on one key, which alone sees nulls.
pub fn joins_null_aware(outer: &LogicalPlan, value: &Expr, subquery: &LogicalPlan) -> bool {
    let key = if let Expr::Cast(cast) = value { &cast.expr } else { value };
    key.try_as_col().is_some()
        && value.get_type(outer.schema()).is_ok_and(|it| can_hash(&it))
        && !is_correlated(subquery)
}

/// Whether `subquery` aggregates all rows that equal the outer row in some columns.
pub fn joins_aggregate(outer: &LogicalPlan, subquery: &LogicalPlan) -> bool {
    let LogicalPlan::Projection(select) = subquery else { return false };
    let LogicalPlan::Aggregate(aggregate) = select.input.as_ref() else { return false };
    let input = &aggregate.input;
    aggregate.group_expr.is_empty()
        && !select.input.contains_outer_reference()
        && select.expr.iter().all(|it| it.any_column_refs() && !has_subquery(it))
        && correlations(outer, subquery, select, input)
            .is_some_and(|all| all.iter().all(|it| pinned_column(it, input).is_some()))
}

pub fn joins_lateral(join: &Join, subquery: &LogicalPlan) -> bool {
    let rows = || is_correlated(subquery) && joins_rows(&join.left, subquery);
    join.on.is_empty()
        && !join.filter.as_ref().is_some_and(has_subquery)
        && match join.join_type {
            JoinType::Inner => rows() || joins_aggregate(&join.left, subquery),
            JoinType::Left => rows(),
            _ => false,
        }
}

/// The column of `input` that `condition` limits to one value for each outer row.
pub fn pinned_column<'a>(condition: &'a Expr, input: &LogicalPlan) -> Option<&'a Column> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
        return None;
    };
    let (inner, other) = if left.any_column_refs() { (left, right) } else { (right, left) };
    let inner = match inner.as_ref() {
        Expr::Cast(cast) => {
            let (from, to) = (cast.expr.get_type(input.schema()).ok()?, cast.field.data_type());
            let keeps_values_apart = (from.is_integer() && (to.is_integer() || to.is_decimal()))
                || (from.is_string() && to.is_string());
            keeps_values_apart.then_some(cast.expr.as_ref())?
        }
        inner => inner,
    };
    inner.try_as_col().filter(|_| !other.any_column_refs() && !other.is_volatile())
}

/// The correlated conditions, if `filter` has them all and DataFusion can keep their columns apart.
/// It adds those columns to `select` and then knows them by their unqualified names.
fn correlations<'a>(
    outer: &LogicalPlan,
    subquery: &LogicalPlan,
    select: &Projection,
    filter: &'a LogicalPlan,
) -> Option<Vec<&'a Expr>> {
    let LogicalPlan::Filter(Filter { predicate, input, .. }) = filter else { return None };
    let mut conditions = split_conjunction(predicate);
    conditions.retain(|it| it.contains_outer());
    let inner: Vec<_> = conditions.iter().flat_map(|it| it.column_refs()).collect();
    let has_its_own_name = |column: &&Column| {
        let mut outputs = select.schema.fields().iter().zip(&select.expr);
        inner.iter().all(|other| other.name != column.name || other == column)
            && outputs
                .all(|(it, expr)| *it.name() != column.name || expr.try_as_col() == Some(column))
    };
    let is_plainly_outer =
        |it: &Expr| names_a_column_of(outer, it) && !names_a_column_of(input, it);
    let is_sound = !subquery.contains_outer_reference()
        && !is_correlated(input)
        && !conditions.iter().any(|it| has_subquery(it))
        && inner.iter().all(has_its_own_name)
        && outer_references(subquery).iter().all(is_plainly_outer);
    is_sound.then_some(conditions)
}
