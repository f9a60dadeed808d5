//! DataFusion carries out `DELETE` and `UPDATE` with the filters that it finds in the optimized
//! plan. A condition that was simplified to no rows, or that became a join, leaves none, and so
//! every row is changed. A `LIMIT` is ignored.

use datafusion::common::config::ConfigOptions;
use datafusion::common::not_impl_err;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan::{Filter, Projection, SubqueryAlias};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, WriteOp, lit};

use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("check_row_changes", check).add_to_optimizer(builder, Position::Last);
}

fn check(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Dml(change) = &plan else { return Ok(Transformed::no(plan)) };
    // For a table of its own, an embedder may have a planner that runs the whole plan.
    let is_in_memory = source_as_provider(&change.target).is_ok_and(|it| it.is::<MemTable>());
    if !is_in_memory || !matches!(change.op, WriteOp::Delete | WriteOp::Update) {
        return Ok(Transformed::no(plan));
    }
    let mut rows = change.input.as_ref();
    while let (Filter(_) | Projection(_) | SubqueryAlias(_), [input]) = (rows, &rows.inputs()[..]) {
        rows = input;
    }
    if let LogicalPlan::EmptyRelation(_) = rows {
        let count = lit(0_u64).alias(change.output_schema.field(0).name());
        return LogicalPlanBuilder::empty(true).project([count])?.build().map(Transformed::yes);
    }
    if !matches!(rows, LogicalPlan::TableScan(_)) {
        return not_impl_err!(
            "DELETE and UPDATE cannot have a subquery, a join or a LIMIT. Use CREATE OR REPLACE \
             TABLE with a query of the rows to keep."
        );
    }
    Ok(Transformed::no(plan))
}
