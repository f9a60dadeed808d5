//! DataFusion skips the right side of `AND` or `OR` only in batches whose left side decides most rows,
//! and it reorders a filter's conditions. So `b <> 0 AND a / b > 1` may divide by zero.
//!
//! Here a row that any operand decides cannot fail in another. Once a plan has been optimized, the
//! operands that can fail go into one [function](Guarded), with a copy of the others as their *guard*:
//!
//! ```text
//! b <> 0 AND a / b > 1   becomes   b <> 0 AND guarded_and(() -> b <> 0, () -> a / b > 1)
//! ```
//!
//! The others stay where DataFusion can see them. The GPU and the pruning of files take the function
//! out again, with [`unguarded`].

mod fallible;
mod function;
mod join_keys;
mod nested_loops;
mod shared_parts;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{merge_schema, split_binary};
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlan, Operator, WriteOp, binary_expr, lit,
};

pub use self::fallible::can_fail;
pub use self::function::{Guarded, unguarded};
use crate::corrections::Opaque;
use crate::corrections::computed_keys::compute_keys;
use crate::corrections::rules::{LogicalRule, Plan, Position};
use crate::query_planner::{InnerPlanner, wrap_planner};

pub fn install(builder: &mut SessionStateBuilder) {
    // DataFusion would not recognize that rows are sorted by a key that holds the function.
    LogicalRule("compute_guarded_keys", |plan, _| compute_keys(plan, needs_a_guard))
        .add_to_optimizer(builder, Position::Last);
    wrap_planner(builder, Planner);
    nested_loops::install(builder);
    shared_parts::install(builder);
}

/// Adds the guards after the last pass of the optimizer, whose rules would not see through them.
#[derive(Debug)]
struct Planner(InnerPlanner);

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn Session) -> Result<Plan> {
        if plan.exists(|node| Ok(changes_a_foreign_table(node)))? {
            return self.0.create_physical_plan(plan, state).await;
        }
        let visit = |node| join_keys::guard_keys(node).transform_data(guard_node);
        let guarded = plan.clone().transform_up_with_subqueries(visit)?.data;
        self.0.create_physical_plan(&guarded, state).await
    }
}

/// The embedder's table reads the conditions of a DELETE or an UPDATE itself, and knows no guards.
fn changes_a_foreign_table(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Dml(change) = plan else { return false };
    !matches!(change.op, WriteOp::Insert(_))
        && !source_as_provider(&change.target).is_ok_and(|table| table.is::<MemTable>())
}

fn guard_node(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::{Aggregate, Filter, Join, Projection, Window};
    let condition = match &plan {
        Filter(filter) => Some(filter.predicate.clone()),
        Join(join) => join.filter.clone(),
        Aggregate(_) | Projection(_) | Window(_) => None,
        _ => return Ok(Transformed::no(plan)),
    };
    let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
    let guard_tree = |expr: Expr| {
        if !needs_a_guard(&expr, &schema) {
            return Ok(Transformed::no(expr));
        }
        let (name, is_condition) = (names.save(&expr), condition.as_ref() == Some(&expr));
        Ok(Transformed::yes(name.restore(guard(expr, &schema, is_condition)?)))
    };
    plan.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(guard_tree),
        expr => guard_tree(expr),
    })
}

fn needs_a_guard(expr: &Expr, schema: &DFSchema) -> bool {
    // A lambda cannot hold an asynchronous function.
    let waits =
        |part: &Expr| matches!(part, Expr::ScalarFunction(it) if it.func.as_async().is_some());
    let mut is_needed = false;
    let _ = expr.apply(|part| {
        if connective_of(part).is_none() {
            return Ok(TreeNodeRecursion::Continue);
        }
        is_needed |= can_fail(part, schema);
        Ok(TreeNodeRecursion::Jump)
    });
    is_needed && !has(expr, waits)
}

/// Guards each `AND` and `OR` in `expr`. If it `is_condition`, a null is as good as false.
fn guard(expr: Expr, schema: &DFSchema, is_condition: bool) -> Result<Expr> {
    let Some(connective) = connective_of(&expr) else {
        let visit = |part: Expr| match connective_of(&part) {
            Some(_) => {
                Ok(Transformed::new(guard(part, schema, false)?, true, TreeNodeRecursion::Jump))
            }
            None => Ok(Transformed::no(part)),
        };
        return expr.transform_down(visit).data();
    };
    let (fallible, others): (Vec<_>, Vec<_>) =
        split_binary(&expr, connective).into_iter().cloned().partition(|it| can_fail(it, schema));
    if fallible.is_empty() {
        return Ok(expr);
    }
    let function = match connective {
        Operator::And if is_condition => Guarded::All,
        Operator::And => Guarded::And,
        _ => Guarded::Or,
    };
    let operands = fallible.into_iter().map(|operand| guard(operand, schema, is_condition));
    let operands = operands.collect::<Result<_>>()?;
    let join = |left, right| binary_expr(left, connective, right);
    Ok(match others.into_iter().reduce(join) {
        // DataFusion would print the bare guard for each batch, to name its result.
        Some(others) => join(others.clone(), function.call(Opaque::wrap(others), operands)),
        None => function.call(lit(connective == Operator::And), operands),
    })
}

fn connective_of(expr: &Expr) -> Option<Operator> {
    let Expr::BinaryExpr(BinaryExpr { op, .. }) = expr else { return None };
    op.is_logic_operator().then_some(*op)
}

fn has(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(test(part))).expect("the test cannot fail")
}
