//! A scalar subquery that finds no row is null, but DataFusion gives it the nullability of its
//! column. So `(SELECT id FROM t WHERE false) IS NULL` is false if `id` is `NOT NULL`.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Subquery, try_cast};

use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    // Type coercion derives every schema anew, which carries the nullability upward.
    LogicalRule("nullable_scalar_subqueries", rewrite)
        .add_to_analyzer(builder, Position::Before("type_coercion"));
}

fn rewrite(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    plan.map_expressions(|expr| {
        expr.transform_up(|expr| match expr {
            Expr::ScalarSubquery(scalar) if hides_a_null(&scalar) => {
                let subquery = Arc::new(nullable(scalar.subquery)?);
                Ok(Transformed::yes(Expr::ScalarSubquery(Subquery { subquery, ..scalar })))
            }
            other => Ok(Transformed::no(other)),
        })
    })
}

/// A correlated subquery becomes the nullable side of an outer join, even if it always has a row.
fn hides_a_null(scalar: &Subquery) -> bool {
    matches!(&scalar.subquery.schema().fields()[..], [field] if !field.is_nullable())
        && !(scalar.outer_ref_columns.is_empty() && always_has_a_row(&scalar.subquery))
}

fn always_has_a_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => always_has_a_row(&projection.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(relation) => relation.produce_one_row,
        _ => false,
    }
}

/// A `TRY_CAST` to a value's own type changes only its nullability.
fn nullable(plan: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    let (qualifier, field) = plan.schema().qualified_field(0);
    let (value, input) = match plan.as_ref() {
        LogicalPlan::Projection(top) => (top.expr[0].clone().unalias(), &top.input),
        _ => (Expr::from((qualifier, field)), &plan),
    };
    let value = try_cast(value, field.data_type().clone());
    let value = value.alias_qualified(qualifier.cloned(), field.name());
    Projection::try_new(vec![value], Arc::clone(input)).map(LogicalPlan::Projection)
}
