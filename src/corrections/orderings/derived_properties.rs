//! Some of DataFusion's operators pass on what they know of their input although it no longer holds.
//! The optimizer then drops a sort or a sort key, or closes a group too early.
//!
//! | Operator | False claim |
//! |---|---|
//! | Outer join, grouping sets | A constant is still constant where nulls are filled in |
//! | Hash join, merge join | Rows that tie in one side's order are in the other side's |
//! | Projection, GROUP BY, file scan | A unique key is still at its old column positions |
//! | Top-k | A key that is constant in each partition does not matter to their shared bound |
//!
//! A [`ForgetExec`] keeps such a claim from arising or from spreading. DataFusion 56 mends outer joins.
//! The second row is reported in <https://github.com/apache/datafusion/issues/25052>.

use std::collections::HashSet;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Constraint, JoinType};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{AcrossPartitions, PhysicalSortExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::forget::{Forget, ForgetExec};
use crate::corrections::rules::{PhysicalRule, Plan, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    PhysicalRule("ForgetFalseProperties", forget_false_properties)
        .add(builder, Position::Before("EnsureRequirements"));
}

fn forget_false_properties(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    // An ordering can mislead only if one operator makes it and another relies on it.
    let reuses_orderings = sources_of_order(&plan)? > 1;
    let wrap_inputs = |node: Plan| {
        let mut inputs = Vec::new();
        for (side, input) in node.children().into_iter().cloned().enumerate() {
            let misorders = reuses_orderings && joins_orderings(&node, side)?;
            inputs.push(if misorders || breaks_constants(&node, side) {
                // An aggregate may have been planned to use one order for several equal columns.
                let keeps = keeps_equal_columns(&node);
                ForgetExec::over(
                    input,
                    if keeps { Forget::AllButEqualColumns } else { Forget::Everything },
                )
            } else if reuses_orderings && misplaces_unique_keys(&node, &input) {
                ForgetExec::over(input, Forget::UniqueKeys)
            } else {
                input
            });
        }
        replace_children_if_necessary(node, inputs).map(Transformed::yes)
    };
    plan.transform_up(wrap_inputs).data()
}

/// Counts the operators of `plan` that sort, will get a sort below them, or read ordered rows.
fn sources_of_order(plan: &Plan) -> Result<usize> {
    let mut count = 0;
    plan.apply(|node| {
        let needs_order = node.required_input_ordering().iter().any(Option::is_some);
        let sorts_input = |input: &&Plan| input.is::<SortExec>();
        count += usize::from(match node.children().as_slice() {
            [] => node.output_ordering().is_some(),
            inputs => node.is::<SortExec>() || (needs_order && !inputs.iter().all(sorts_input)),
        });
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(count)
}

/// Whether the input on this `side` of `node` is the ordered build side of a hash join, or is a merge
/// join, whose inputs cannot forget the orderings that it needs.
fn joins_orderings(node: &Plan, side: usize) -> Result<bool> {
    let input = node.children()[side];
    if input.is::<SortMergeJoinExec>() {
        return Ok(matches!(
            join_type(input),
            Some(JoinType::Inner | JoinType::Left | JoinType::Right)
        ));
    }
    let is_build_side = side == 0 && node.is::<HashJoinExec>() && node.maintains_input_order()[1];
    Ok(is_build_side && sources_of_order(input)? > 0)
}

/// Whether `node` misuses the constants or the equalities that its input on this `side` has.
fn breaks_constants(node: &Plan, side: usize) -> bool {
    let known = node.children()[side].equivalence_properties();
    if let Some(sort) = node.downcast_ref::<SortExec>() {
        let differs_by_partition = |key: &PhysicalSortExpr| {
            known.is_expr_constant(&key.expr) == Some(AcrossPartitions::Heterogeneous)
        };
        return sort.fetch().is_some() && sort.expr().iter().any(differs_by_partition);
    }
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let claims = !known.eq_group().is_empty() || known.output_ordering().is_some();
        return claims && aggregate.group_expr().has_grouping_set();
    }
    let fills_in_nulls = matches!(
        (join_type(node), side),
        (Some(JoinType::Full), _) | (Some(JoinType::Right), 0) | (Some(JoinType::Left), 1)
    );
    // Two plain columns that were equal are both null in such rows, which still sorts alike.
    let mut equals = known.eq_group().iter().flat_map(|class| class.iter());
    fills_in_nulls && (!known.constants().is_empty() || equals.any(|expr| !expr.is::<Column>()))
}

/// Whether `node` leaves equal columns of its input equal. Grouping sets put nulls in each key by itself.
fn keeps_equal_columns(node: &Plan) -> bool {
    let Some(aggregate) = node.downcast_ref::<AggregateExec>() else { return true };
    let (known, keys) =
        (aggregate.input().equivalence_properties(), aggregate.group_expr().input_exprs());
    let mut seen = HashSet::new();
    keys.into_iter().all(|key| seen.insert(known.eq_group().normalize_expr(key)))
}

fn join_type(node: &Plan) -> Option<JoinType> {
    let hash = node.downcast_ref().map(|join: &HashJoinExec| *join.join_type());
    hash.or(node.downcast_ref().map(|join: &NestedLoopJoinExec| *join.join_type()))
        .or(node.downcast_ref().map(SortMergeJoinExec::join_type))
}

fn misplaces_unique_keys(node: &Plan, input: &Plan) -> bool {
    let keys = input.equivalence_properties().constraints();
    let mut positions = keys.iter().flat_map(|key| {
        let (Constraint::PrimaryKey(positions) | Constraint::Unique(positions)) = key;
        positions.iter().copied()
    });
    positions.any(|position| {
        if input.children().is_empty() {
            true // A scan may have reordered its columns already.
        } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            let is_same = |column: &Column| column.index() == position;
            let output = projection.expr().get(position);
            output.is_some_and(|output| !output.expr.downcast_ref().is_some_and(is_same))
        } else {
            let aggregate = node.downcast_ref::<AggregateExec>();
            aggregate.is_some_and(|it| it.mode().input_mode() == AggregateInputMode::Raw)
        }
    })
}
