//! How far a running plan has come.

use datafusion::physical_plan::ExecutionPlan;

/// The rows that the plan's scans have produced so far.
pub fn rows_read(plan: &dyn ExecutionPlan) -> u64 {
    match plan.children()[..] {
        [] => plan.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0) as u64,
        ref children => children.iter().map(|child| rows_read(child.as_ref())).sum(),
    }
}
