//! An ORDER BY within `avg`, `min`, `stddev` and other aggregates that do not depend on the order
//! makes DataFusion panic or fail (<https://github.com/apache/datafusion/issues/25401>). Here the
//! plan loses that ORDER BY.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::{edit_calls, uncorrected};
use crate::corrections::rules::{LogicalRule, Position};

const ORDERED: [&str; 6] =
    ["any_value", "array_agg", "first_value", "last_value", "nth_value", "string_agg"];

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("drop_idle_aggregate_order", drop_idle_order)
        .add_to_analyzer(builder, Position::Last);
}

fn drop_idle_order(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    edit_calls(plan, |expr| {
        let Expr::AggregateFunction(call) = expr else { return Ok(false) };
        let is_idle = !call.params.order_by.is_empty()
            && !call.func.supports_within_group_clause()
            && !ORDERED.contains(&call.func.name())
            && all_default_aggregate_functions().contains(uncorrected(&call.func));
        if is_idle {
            call.params.order_by.clear();
        }
        Ok(is_idle)
    })
}
