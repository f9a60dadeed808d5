//! Makes a GPU join of a stock one.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::JoinSide;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;

use super::{Expr, Plan, columns_of};
use crate::columns::is_ordered;
use crate::operators::Join;

/// The GPU's operator for the join `plan`, or why it has none.
pub fn compile(plan: &Plan) -> Result<Result<Join, String>> {
    if plan.boundedness().is_unbounded() {
        return Ok(Err("its input never ends".to_string()));
    }
    if gives_categories(plan)? {
        return Ok(Err("its result may have an ordered dictionary".to_string()));
    }
    let stock = plan.downcast_ref().map_or(Ok(Arc::clone(plan)), on_columns)?;
    Ok(Join::replacing(&stock).map_err(|reason| reason.to_string()))
}

/// The correction that restores categories can follow a column only through a stock join.
fn gives_categories(plan: &Plan) -> Result<bool> {
    let is_dictionary = |field: &FieldRef| matches!(field.data_type(), DataType::Dictionary(..));
    let has_categories = |plan: &Plan| Ok(plan.schema().fields().iter().any(|it| is_ordered(it)));
    Ok(plan.schema().fields().iter().any(is_dictionary) && plan.exists(has_categories)?)
}

/// The same join with one table for all partitions, and with its keys computed below it.
fn on_columns(join: &HashJoinExec) -> Result<Plan> {
    let (left_keys, right_keys) = join.on().iter().cloned().unzip();
    let (left, left_keys) = with_key_columns(join.left(), left_keys)?;
    let (right, right_keys) = with_key_columns(join.right(), right_keys)?;

    let (_, all) = build_join_schema(&left.schema(), &right.schema(), join.join_type());
    let is_original = |at: &usize| match all[*at].side {
        JoinSide::Left => all[*at].index < join.left().schema().fields().len(),
        JoinSide::Right => all[*at].index < join.right().schema().fields().len(),
        JoinSide::None => true,
    };
    let original: Vec<_> = (0..all.len()).filter(is_original).collect();
    let picked =
        join.projection.as_ref().map(|picked| picked.iter().map(|at| original[*at]).collect());
    let join = join.builder().reset_state().with_new_children(vec![left, right])?;
    join.with_on(left_keys.into_iter().zip(right_keys).collect())
        .with_projection(Some(picked.unwrap_or(original)))
        .with_partition_mode(PartitionMode::CollectLeft)
        .recompute_properties()
        .build_exec()
}

/// `input` with a further column for each of `keys` that is none, and the keys as columns.
pub fn with_key_columns(input: &Plan, mut keys: Vec<Expr>) -> Result<(Plan, Vec<Expr>)> {
    if keys.iter().all(|key| key.is::<Column>()) {
        return Ok((Arc::clone(input), keys));
    }
    let mut columns =
        Vec::from_iter(columns_of(input).into_iter().map(|(it, field)| (it, field.name().clone())));
    for key in keys.iter_mut().filter(|key| !key.is::<Column>()) {
        let (name, index) = (key.to_string(), columns.len());
        columns.push((std::mem::replace(key, Arc::new(Column::new(&name, index))), name));
    }
    Ok((Arc::new(ProjectionExec::try_new(columns, Arc::clone(input))?), keys))
}
