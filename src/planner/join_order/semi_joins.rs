//! Moves a semi join, as `IN` and `EXISTS` make one, below the inner joins whose rows it filters.
//!
//! The planner cannot estimate a semi join's selectivity. So the join moves only to a relation that is not the
//! largest, where it tests few rows and shrinks a build side. A semi join on the largest relation stays on top.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};

use super::graph::{Graph, is_joins};
use crate::operators::{Expr, Plan, column_at};
use crate::planner::size::Size;

/// If `plan` is a semi join, this is the number of the input whose rows it gives.
pub fn filtered_side(plan: &Plan) -> Option<usize> {
    match plan.downcast_ref::<HashJoinExec>()?.join_type() {
        JoinType::LeftSemi => Some(0),
        JoinType::RightSemi => Some(1),
        _ => None,
    }
}

/// Moves each semi join of `plan` that can move. It works from the leaves up, so that stacked ones all move.
pub fn push_down(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| Ok(moved(&node)?.map_or(Transformed::no(node), Transformed::yes)))
        .data()
}

/// If `plan` is a semi join that can move, returns the inner joins below it, with the semi join on the
/// relation that it filters.
fn moved(plan: &Plan) -> Result<Option<Plan>> {
    let (Some(join), Some(side)) = (plan.downcast_ref::<HashJoinExec>(), filtered_side(plan))
    else {
        return Ok(None);
    };
    let joins = plan.children()[side];
    if join.filter().is_some() || join.fetch().is_some() || !is_joins(joins) {
        return Ok(None);
    }
    let mut graph = Graph::default();
    let columns = graph.add(joins)?;
    let mut keys: Vec<[Expr; 2]> = join.on().iter().cloned().map(Into::into).collect();
    let origin = |pair: &[Expr; 2]| {
        Some(graph.columns[columns[pair[side].downcast_ref::<Column>()?.index()]])
    };
    let Some(origins) = keys.iter().map(origin).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let target = origins[0].0;
    if origins.iter().any(|(relation, _)| *relation != target) || !has_larger(&graph, target)? {
        return Ok(None);
    }

    let relation = &mut graph.relations[target];
    for (pair, (_, column)) in keys.iter_mut().zip(origins) {
        pair[side] = column_at(&relation.schema(), column);
    }
    let mut inputs = Vec::from_iter(plan.children().into_iter().cloned());
    inputs[side] = Arc::clone(relation);
    let semi = join.builder().reset_state().with_new_children(inputs)?;
    let semi = semi.with_on(keys.into_iter().map(Into::into).collect()).with_projection(None);
    *relation = semi.recompute_properties().build_exec()?;

    let joins = with_relations(joins, &mut graph.relations.into_iter())?;
    let all = Vec::from_iter(0..columns.len());
    let picks =
        ProjectionExprs::from_indices(join.projection.as_deref().unwrap_or(&all), &joins.schema());
    // A semi join's schema has the metadata of both its inputs.
    let picked = ProjectionExec::try_new_with_schema_metadata(
        picks.as_ref().to_vec(),
        joins,
        &plan.schema(),
    );
    Ok(Some(Arc::new(picked?)))
}

/// Whether some relation of `graph` is estimated to have more rows than this `relation`.
fn has_larger(graph: &Graph, relation: usize) -> Result<bool> {
    let rows = graph.relations.iter().map(|it| Ok(Size::of(it)?.estimate));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    Ok(rows[relation].is_some_and(|own| rows.iter().flatten().any(|other| *other > own)))
}

/// Rebuilds the joins of `plan` over other `relations`, which are in the order of [`Graph::relations`].
fn with_relations(plan: &Plan, relations: &mut impl Iterator<Item = Plan>) -> Result<Plan> {
    if !is_joins(plan) {
        return Ok(relations.next().expect("the graph has each relation"));
    }
    let inputs = plan.children().into_iter().map(|input| with_relations(input, relations));
    replace_children_if_necessary(Arc::clone(plan), inputs.collect::<Result<_>>()?)
}
