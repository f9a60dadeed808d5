//! What EXPLAIN shows of a query that the workers run, and of one that they do not.

use std::sync::Arc;

use datafusion::common::display::{PlanType, ToStringifiedPlan};
use datafusion::common::format::ExplainFormat;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Explain, StringifiedPlan};
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::explain::ExplainExec;
use datafusion::physical_plan::{displayable, replace_children_if_necessary};

use super::node::{Node, Role};
use crate::operators::Plan;

const NOTE: &str = "OnCoordinatorExec";

/// The plan that answers `explain` with `plan`. It is `None` for the formats that show no physical plan.
pub fn of_stages(explain: &Explain, plan: &Plan) -> Option<Plan> {
    let shown = displayable(plan.as_ref());
    let physical = |text: String| StringifiedPlan::new(PlanType::FinalPhysicalPlan, text);
    let rows = match explain.explain_format {
        ExplainFormat::Indent => vec![
            explain.plan.to_stringified(PlanType::FinalLogicalPlan),
            physical(shown.indent(explain.verbose).to_string()),
        ],
        ExplainFormat::Tree => vec![physical(shown.tree_render().to_string())],
        _ => return None,
    };
    Some(Arc::new(ExplainExec::new(Arc::clone(explain.schema.inner()), rows, explain.verbose)))
}

/// If `plan` is that of an EXPLAIN, adds the `reason` for which its query stays on the coordinator.
pub fn with_reason(plan: Plan, reason: &str) -> Result<Plan> {
    if let Some(analyze) = plan.downcast_ref::<AnalyzeExec>() {
        let query = analyze.input();
        let noted = Node::like(query, Note(reason.to_string()), vec![Arc::clone(query)]);
        return replace_children_if_necessary(plan, vec![noted]);
    }
    let Some(explain) = plan.downcast_ref::<ExplainExec>() else { return Ok(plan) };
    let mut rows = explain.stringified_plans().to_vec();
    for row in rows.iter_mut().filter(|row| row.plan_type == PlanType::FinalPhysicalPlan) {
        let below: String = row.plan.lines().map(|line| format!("  {line}\n")).collect();
        row.plan = Arc::new(format!("{NOTE}: {reason}\n{below}"));
    }
    Ok(Arc::new(ExplainExec::new(plan.schema(), rows, explain.verbose())))
}

struct Note(String);

impl Role for Note {
    fn name(&self) -> &str {
        NOTE
    }

    fn details(&self) -> &str {
        &self.0
    }

    fn execute(
        node: &Node<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        node.inputs[0].execute(partition, context)
    }
}
