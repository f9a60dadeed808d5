//! `RESET` of the `gpu.` options. DataFusion can reset only its own.

use datafusion::common::config::ExtensionOptions;
use datafusion::logical_expr::{LogicalPlan, SetVariable, Statement};

use crate::planner::GpuOptions;

/// `plan`, or if it resets such an option, the `SET` of its default. An unknown option fails there.
pub fn as_set(plan: LogicalPlan) -> LogicalPlan {
    let LogicalPlan::Statement(Statement::ResetVariable(reset)) = &plan else { return plan };
    if !reset.variable.starts_with("gpu.") {
        return plan;
    }
    let variable = reset.variable.clone();
    let default = GpuOptions::default().entries().into_iter().find(|entry| entry.key == variable);
    let value = default.and_then(|entry| entry.value).unwrap_or_default();
    LogicalPlan::Statement(Statement::SetVariable(SetVariable { variable, value }))
}
