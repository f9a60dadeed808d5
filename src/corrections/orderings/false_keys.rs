//! DataFusion takes some columns for keys that are none, and then drops DISTINCT, joins, or later
//! keys of an ORDER BY or a GROUP BY, and gives a window the frame for rows that never tie:
//!
//! - a UNIQUE column that may hold several nulls;
//! - a key whose rows `unnest` has repeated;
//! - a key of a GROUP BY's input, which is taken to determine the other grouping columns;
//! - a cast of a key, which has the key's name.
//!
//! Such a column is passed through [`Opaque`], which no functional dependency survives.
//!
//! Reported in <https://github.com/apache/datafusion/issues/23634>, with 23819 and 23820.
//! DataFusion 56 mends the first and the last.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, FunctionalDependence};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, SortExpr};
use datafusion::sql::sqlparser::ast::TableFactor;

use super::opaque::Opaque;
use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    builder.relation_planners().get_or_insert_default().push(Arc::new(HideInFromClauses));
    for consumer in ["replace_distinct_aggregate", "eliminate_duplicated_expr"] {
        LogicalRule("hide_false_keys", hide_in_inputs)
            .add_to_optimizer(builder, Position::Before(consumer));
    }
}

/// DataFusion's SQL planner relies on keys itself, so they are hidden as each relation is planned.
#[derive(Debug)]
struct HideInFromClauses;

impl RelationPlanner for HideInFromClauses {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        thread_local! {
            /// `context.plan` offers the relation to this planner again, which must then decline.
            static IS_SECOND_OFFER: Cell<bool> = const { Cell::new(false) };
        }
        if IS_SECOND_OFFER.replace(false) {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        }
        IS_SECOND_OFFER.set(true);
        let planned = context.plan(relation);
        IS_SECOND_OFFER.set(false);
        let plan = hide_false_keys(planned?)?.data;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}

/// Covers plans that were not made from SQL, and false keys that arise within one SELECT.
fn hide_in_inputs(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    match &plan {
        LogicalPlan::Sort(sort)
            if sort.expr.iter().any(|key| poses_as_column(key, &sort.input)) =>
        {
            plan.map_children(hide_all_keys)
        }
        LogicalPlan::Sort(_) | LogicalPlan::Distinct(_) | LogicalPlan::Join(_) => {
            plan.map_children(hide_false_keys)
        }
        _ => Ok(Transformed::no(plan)),
    }
}

fn poses_as_column(key: &SortExpr, input: &LogicalPlan) -> bool {
    !matches!(key.expr, Expr::Column(_))
        && !input.schema().functional_dependencies().is_empty()
        && input.schema().field_names().contains(&key.expr.schema_name().to_string())
}

fn hide_false_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if keys_are_true(&plan) { Ok(Transformed::no(plan)) } else { hide_all_keys(plan) }
}

fn keys_are_true(plan: &LogicalPlan) -> bool {
    let (schema, dependencies) = (plan.schema(), plan.schema().functional_dependencies());
    let repeats_nulls = |key: &FunctionalDependence| {
        key.nullable && key.source_indices.iter().any(|index| schema.field(*index).is_nullable())
    };
    match plan {
        _ if dependencies.is_empty() => true,
        LogicalPlan::TableScan(_) => !dependencies.iter().any(repeats_nulls),
        LogicalPlan::Unnest(_) => false,
        LogicalPlan::Aggregate(groups) => {
            let determines_group = |key: &FunctionalDependence| {
                let columns = key.source_indices.iter().map(|index| &groups.group_expr[*index]);
                key.source_indices.len() == groups.group_expr.len()
                    || determine(&groups.input, columns, &groups.group_expr)
            };
            dependencies.iter().all(determines_group)
        }
        _ => plan.inputs().into_iter().all(keys_are_true),
    }
}

/// Whether rows of `input` that agree on the `sources` are known to agree on the `targets`.
fn determine<'a>(
    input: &LogicalPlan,
    sources: impl Iterator<Item = &'a Expr>,
    targets: &[Expr],
) -> bool {
    let schema = input.schema();
    let index_of = |expr: &Expr| schema.maybe_index_of_column(expr.try_as_col()?);
    let sources: Vec<_> = sources.filter_map(index_of).collect();
    let is_determined = |target: usize| {
        schema.functional_dependencies().iter().any(|key| {
            key.target_indices.contains(&target)
                && key.source_indices.iter().all(|source| sources.contains(source))
        })
    };
    targets.iter().all(|target| index_of(target).is_some_and(is_determined)) && keys_are_true(input)
}

fn hide_all_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (schema, dependencies) = (plan.schema(), plan.schema().functional_dependencies());
    let output = |(index, column): (usize, Column)| {
        let Column { relation, name, .. } = column.clone();
        match dependencies.iter().any(|key| key.source_indices.last() == Some(&index)) {
            true => Opaque::wrap(Expr::Column(column)).alias_qualified(relation, name),
            false => Expr::Column(column),
        }
    };
    let outputs = schema.columns().into_iter().enumerate().map(output).collect();
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(outputs, Arc::new(plan))?)))
}
