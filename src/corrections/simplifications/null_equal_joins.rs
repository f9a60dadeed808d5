//! A join has one setting for whether nulls are equal in all of its keys. DataFusion adds keys from
//! `=` to a join on `IS NOT DISTINCT FROM`, and merges such a join with the inner joins around it,
//! so that one kind of key is compared as the other.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator, Projection, binary_expr};

use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("choose_join_keys_again", give_up_keys)
        .add_to_optimizer(builder, Position::Before("extract_equijoin_predicate"));
    LogicalRule("separate_null_equal_joins", separate)
        .add_to_optimizer(builder, Position::Before("eliminate_cross_join"));
}

/// DataFusion chooses rightly among conditions that are all in the filter.
fn give_up_keys(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let is_equality = |it: &Expr| matches!(it, Expr::BinaryExpr(it) if it.op == Operator::Eq);
    Ok(match plan {
        LogicalPlan::Join(join)
            if join.null_equality == NullEquality::NullEqualsNull
                && join.filter.iter().flat_map(split_conjunction).any(is_equality) =>
        {
            let keys = join.on.into_iter();
            let keys =
                keys.map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right));
            let filter = conjunction(keys.chain(join.filter));
            let null_equality = NullEquality::NullEqualsNothing;
            Transformed::yes(LogicalPlan::Join(Join {
                on: Vec::new(),
                filter,
                null_equality,
                ..join
            }))
        }
        other => Transformed::no(other),
    })
}

/// Puts a projection between such a join and a filter or an inner join next to it. A later rule of
/// the same pass removes it.
fn separate(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let nulls_of = |plan: &LogicalPlan| match plan {
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => Some(join.null_equality),
        _ => None,
    };
    let above = match plan {
        LogicalPlan::Filter(_) => Some(NullEquality::NullEqualsNothing),
        _ => nulls_of(&plan),
    };
    let differs = |input: &LogicalPlan| above.zip(nulls_of(input)).is_some_and(|(a, b)| a != b);
    if above.is_none() || !plan.inputs().into_iter().any(differs) {
        return Ok(Transformed::no(plan));
    }
    plan.map_children(|input| {
        if !differs(&input) {
            return Ok(Transformed::no(input));
        }
        let schema = Arc::clone(input.schema());
        let projection = Projection::new_from_schema(Arc::new(input), schema);
        Ok(Transformed::yes(LogicalPlan::Projection(projection)))
    })
}
