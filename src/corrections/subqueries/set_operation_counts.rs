//! DataFusion plans `INTERSECT ALL` and `EXCEPT ALL` as semi and anti joins, which ignore how often
//! a row occurs. Numbering each row's copies on both sides makes those joins right.
//!
//! <https://github.com/apache/datafusion/issues/12955>
//! <https://github.com/apache/datafusion/issues/12956>

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder, ident,
};

use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("count_set_operations", count_copies)
        .add_to_analyzer(builder, Position::After("type_coercion"));
    LogicalRule("mark_semi_joins", mark_as_join).add_to_optimizer(builder, Position::Last);
}

/// Before the optimizer has run, only a set operation gives a join on all columns whose nulls are
/// equal. Joins in SQL and in the DataFrame API have such a condition as their filter.
fn is_set_operation(join: &Join) -> bool {
    let column = |key: &Expr| match key {
        Expr::Cast(cast) => cast.expr.try_as_col().cloned(),
        key => key.try_as_col().cloned(),
    };
    let columns = |side: &LogicalPlan| side.schema().columns().into_iter().map(Some);
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.join_constraint == JoinConstraint::On
        && join.filter.is_none()
        && join.on.iter().map(|(left, _)| column(left)).eq(columns(&join.left))
        && join.on.iter().map(|(_, right)| column(right)).eq(columns(&join.right))
}

fn count_copies(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let join = match plan {
        LogicalPlan::Join(join)
            if is_set_operation(&join) && !matches!(*join.left, LogicalPlan::Distinct(_)) =>
        {
            join
        }
        other => return Ok(Transformed::no(other)),
    };
    let numbered = |side: Arc<LogicalPlan>, keys: Vec<Expr>, name: &str| {
        let copy = row_number().partition_by(keys).build()?.alias(name);
        LogicalPlanBuilder::from(side).window([copy])?.build().map(Arc::new)
    };
    let (left_keys, right_keys) = join.on.iter().cloned().unzip();
    let left = numbered(join.left, left_keys, "__left_copy")?;
    let right = numbered(join.right, right_keys, "__right_copy")?;
    let on = [join.on, vec![(ident("__left_copy"), ident("__right_copy"))]].concat();
    let columns = join.schema.columns().into_iter().map(Expr::Column);
    let counted = LogicalPlan::Join(Join { left, right, on, ..join }).recompute_schema()?;
    LogicalPlanBuilder::from(counted).project(columns)?.build().map(Transformed::yes)
}

/// The optimizer can give any semi join the shape of a set operation, and `CREATE TABLE AS` analyzes
/// an optimized plan again. `USING` tells the two apart, and by now has no other effect.
fn mark_as_join(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    Ok(match plan {
        LogicalPlan::Join(join) if is_set_operation(&join) => {
            let join_constraint = JoinConstraint::Using;
            Transformed::yes(LogicalPlan::Join(Join { join_constraint, ..join }))
        }
        other => Transformed::no(other),
    })
}
