//! DataFusion evaluates an aggregate's arguments for rows that its `FILTER` leaves out, so
//! `sum(a / b) FILTER (WHERE b <> 0)` divides by zero. Here an argument that can fail becomes
//! `CASE WHEN b <> 0 THEN a / b END`.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, when};

use super::edit_calls;
use crate::corrections::rules::{LogicalRule, Position};
use crate::corrections::simplifications::can_fail;

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("guard_filtered_arguments", guard).add_to_analyzer(builder, Position::Last);
}

fn guard(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(Transformed::no(plan));
    }
    let schema = merge_schema(&plan.inputs());
    edit_calls(plan, |expr| {
        let Some((filter, arguments)) = filter_and_arguments(expr) else { return Ok(false) };
        // A copy of a volatile filter would choose other rows.
        if filter.is_volatile() {
            return Ok(false);
        }
        let mut is_changed = false;
        // A percentile's fraction must stay a constant, and a CASE would lose an extension type.
        for argument in arguments.into_iter().filter(|it| it.any_column_refs()) {
            if can_fail(argument, &schema) && argument.metadata(&schema)?.is_empty() {
                *argument = when(filter.clone(), argument.clone()).end()?;
                is_changed = true;
            }
        }
        Ok(is_changed)
    })
}

/// An aggregate's own `ORDER BY` counts among its arguments. A window's orders the other rows too.
fn filter_and_arguments(call: &mut Expr) -> Option<(&Expr, Vec<&mut Expr>)> {
    match call {
        Expr::AggregateFunction(call) => {
            let keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
            Some((call.params.filter.as_ref()?, call.params.args.iter_mut().chain(keys).collect()))
        }
        Expr::WindowFunction(call) => {
            Some((call.params.filter.as_ref()?, call.params.args.iter_mut().collect()))
        }
        _ => None,
    }
}
