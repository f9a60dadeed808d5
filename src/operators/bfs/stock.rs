//! `BfsExec`, the CPU's search. DataFusion has none, so this serves as the stock operator.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};

use super::on_cpu;
use crate::algorithms::Search;
use crate::operators::gpu_exec::write_line;
use crate::operators::{Expr, Plan};

#[derive(Debug)]
pub struct BfsExec {
    input: Plan,
    pub search: Search,
    metrics: ExecutionPlanMetricsSet,
    properties: Arc<PlanProperties>,
}

impl BfsExec {
    pub fn new(input: Plan, search: Search) -> BfsExec {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(search.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        BfsExec { input, search, metrics: Default::default(), properties }
    }
}

impl DisplayAs for BfsExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Search { starts, direction, max_depth } = &self.search;
        let starts = match starts.len() {
            1 => format!("start={}", array_value_to_string(starts, 0).map_err(|_| fmt::Error)?),
            count => format!("starts={count}"),
        };
        let mut details = vec![starts, format!("direction={direction:?}").to_lowercase()];
        details.extend((*max_depth < usize::MAX).then(|| format!("max_depth={max_depth}")));
        write_line(self.name(), &details, format, f)
    }
}

impl ExecutionPlan for BfsExec {
    fn name(&self) -> &str {
        "BfsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(BfsExec::new(children.swap_remove(0), self.search.clone())))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let edges = execute_stream(Arc::clone(&self.input), Arc::clone(&context))?;
        Ok(on_cpu::execute(
            self.search.clone(),
            edges,
            &context,
            BaselineMetrics::new(&self.metrics, 0),
        ))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
