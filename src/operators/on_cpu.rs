//! A note in the plan that says why the operator below it stayed on the CPU.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use crate::corrections::passes_rows_through;

/// Costs nothing to execute: it hands out its input's own streams.
#[derive(Debug)]
pub struct OnCpuExec {
    pub input: Arc<dyn ExecutionPlan>,
    pub reason: String,
}

impl DisplayAs for OnCpuExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => writeln!(f, "{}", self.reason),
            _ => write!(f, "OnCpuExec: {}", self.reason),
        }
    }
}

impl ExecutionPlan for OnCpuExec {
    fn name(&self) -> &str {
        "OnCpuExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(OnCpuExec { input: children.swap_remove(0), reason: self.reason.clone() }))
    }

    passes_rows_through!();
}
