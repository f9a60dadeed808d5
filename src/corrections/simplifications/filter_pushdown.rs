//! DataFusion pushes three kinds of condition to where they mean something else:
//!
//! - one without columns below an aggregate without groups, which then has a row all the same;
//! - a volatile one below an aggregate, window, join or `DISTINCT`;
//! - one on a volatile group key, which is then computed twice.
//!
//! It also merges the conditions on a column as if their literals stood on the right, so that
//! `3 = k AND k = 3` is false. DataFusion 56 mends some of these faults.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, binary_expr};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

pub fn install(builder: &mut SessionStateBuilder) {
    let rules = &mut builder.optimizer().get_or_insert_default().rules;
    for rule in rules.iter_mut().filter(|rule| rule.name() == "push_down_filter") {
        *rule = Arc::new(PushDownFilter(Arc::clone(rule)));
    }
}

/// Shows the rule inside only the conditions that it may move. A rule before it would not do, since
/// a filter sinks through many nodes in one pass.
#[derive(Debug)]
struct PushDownFilter(Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for PushDownFilter {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let (mut conditions, mut input) = (Vec::new(), &plan);
        while let LogicalPlan::Filter(filter) = input {
            conditions.splice(..0, split_conjunction(&filter.predicate));
            input = &filter.input;
        }
        if !conditions.iter().any(|it| must_stay(it, input) || turned(it).is_some()) {
            return self.0.rewrite(plan, config);
        }
        let conditions = conditions.into_iter().map(|it| turned(it).unwrap_or_else(|| it.clone()));
        let (staying, moving): (Vec<_>, Vec<_>) = conditions.partition(|it| must_stay(it, input));
        let filtered = |input: LogicalPlan, conditions: Vec<Expr>| match conjunction(conditions) {
            Some(all) => Filter::try_new(all, Arc::new(input)).map(LogicalPlan::Filter),
            None => Ok(input),
        };
        let below = filtered(input.clone(), moving)?;
        Ok(Transformed::yes(match staying.is_empty() {
            true => self.0.rewrite(below, config)?.data,
            false => filtered(below, staying)?,
        }))
    }
}

fn must_stay(condition: &Expr, input: &LogicalPlan) -> bool {
    use LogicalPlan::{Aggregate, Distinct, Join, Unnest, Window};
    match input {
        Aggregate(aggregate) => {
            let groups = &aggregate.group_expr;
            let may_have_a_total = groups.iter().all(|it| matches!(it, Expr::GroupingSet(_)));
            (may_have_a_total && !condition.any_column_refs())
                || condition.is_volatile()
                || groups.iter().any(Expr::is_volatile)
        }
        Distinct(_) | Join(_) | Unnest(_) | Window(_) => condition.is_volatile(),
        _ => false,
    }
}

/// A comparison of a literal with a column, with the literal on the right.
fn turned(condition: &Expr) -> Option<Expr> {
    let Expr::BinaryExpr(it) = condition else { return None };
    it.left.as_literal().and(it.right.try_as_col())?;
    Some(binary_expr(*it.right.clone(), it.op.swap()?, *it.left.clone()))
}
