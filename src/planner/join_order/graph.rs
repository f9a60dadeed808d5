//! Inner joins that stand on one another, as relations and the conditions between them.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{Column, LambdaExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;

use crate::corrections::unguarded;
use crate::operators::{Expr, Plan, renumber};

/// Columns are numbered through all relations, in their order.
#[derive(Default)]
pub struct Graph {
    pub relations: Vec<Plan>,
    /// The relation of each column, and its position there.
    pub columns: Vec<(usize, usize)>,
    pub equalities: Vec<[usize; 2]>,
    pub filters: Vec<Filter>,
}

pub struct Filter {
    /// The condition, over the graph's columns.
    pub condition: Expr,
    /// The relations that were joined when it was tested. On rows that those rule out, it might fail.
    pub relations: Range<usize>,
}

/// Whether `plan` is a join whose place among its neighbours is free.
pub fn is_movable(plan: &Plan) -> bool {
    let is_plain = |join: &HashJoinExec| {
        (*join.join_type(), join.null_equality(), join.fetch())
            == (JoinType::Inner, NullEquality::NullEqualsNothing, None)
            && join.on().iter().all(|(left, right)| left.is::<Column>() && right.is::<Column>())
            && join.filter().is_none_or(|filter| can_move(filter.expression()))
    };
    plan.is::<CrossJoinExec>() || plan.downcast_ref().is_some_and(is_plain)
}

/// A lambda's variables are numbered after the columns of the input that it was planned for.
pub fn can_move(expr: &Expr) -> bool {
    let has_lambda = unguarded(expr).exists(|part| Ok(part.is::<LambdaExpr>())).unwrap_or(true);
    !has_lambda && !is_volatile(expr)
}

/// The columns that `plan` picks from movable joins below it, if that is what it does.
fn picks_from_joins(plan: &Plan) -> Option<Vec<usize>> {
    let projection = plan.downcast_ref::<ProjectionExec>()?;
    let picks = projection.expr().iter().map(|item| item.expr.downcast_ref().map(Column::index));
    let picks = picks.collect::<Option<_>>()?;
    is_joins(projection.input()).then_some(picks)
}

/// Whether `plan` is a movable join, or only picks columns of one.
pub fn is_joins(plan: &Plan) -> bool {
    is_movable(plan) || picks_from_joins(plan).is_some()
}

impl Graph {
    /// Adds the joins of `plan`, and returns the columns of its output.
    pub fn add(&mut self, plan: &Plan) -> Result<Vec<usize>> {
        if let Some(picks) = picks_from_joins(plan) {
            let columns = self.add(plan.children()[0])?;
            return Ok(picks.into_iter().map(|at| columns[at]).collect());
        }
        let (first_column, first_relation) = (self.columns.len(), self.relations.len());
        if !is_movable(plan) {
            self.columns.extend((0..plan.schema().fields().len()).map(|at| (first_relation, at)));
            self.relations.push(Arc::clone(plan));
            return Ok((first_column..self.columns.len()).collect());
        }
        let (left, right) = (self.add(plan.children()[0])?, self.add(plan.children()[1])?);
        let all = [&left[..], &right].concat();
        let Some(join) = plan.downcast_ref::<HashJoinExec>() else { return Ok(all) };
        let index =
            |key: &Expr| key.downcast_ref().map(Column::index).expect("the join is movable");
        self.equalities.extend(join.on().iter().map(|(a, b)| [left[index(a)], right[index(b)]]));
        if let Some(filter) = join.filter() {
            let condition = renumber(filter.expression(), |at| {
                let column = &filter.column_indices()[at];
                if column.side == JoinSide::Left { left[column.index] } else { right[column.index] }
            })?;
            self.filters
                .push(Filter { condition, relations: first_relation..self.relations.len() });
        }
        Ok(join
            .projection
            .as_ref()
            .map_or(all.clone(), |picks| picks.iter().map(|at| all[*at]).collect()))
    }
}
