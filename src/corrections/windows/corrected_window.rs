//! `CorrectedWindowExec`, which has the properties of a stock window but is executed another way.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::OrderingRequirements;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements,
    PlanProperties, StatisticsArgs, replace_children_if_necessary,
};

use super::Expr;
use crate::corrections::rules::Plan;

/// Executes one partition of a stock window in DataFusion's place.
type Execute = fn(
    &Plan,
    usize,
    Arc<TaskContext>,
    &ExecutionPlanMetricsSet,
) -> Result<SendableRecordBatchStream>;

#[derive(Debug)]
pub struct CorrectedWindowExec {
    stock: Plan,
    execute: Execute,
    metrics: ExecutionPlanMetricsSet,
}

impl CorrectedWindowExec {
    pub fn over(stock: Plan, execute: Execute) -> Plan {
        Arc::new(CorrectedWindowExec { stock, execute, metrics: ExecutionPlanMetricsSet::new() })
    }

    pub fn stock(&self) -> &Plan {
        &self.stock
    }
}

impl DisplayAs for CorrectedWindowExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = if matches!(format, DisplayFormatType::TreeRender) { "" } else { "Corrected" };
        f.write_str(prefix).and_then(|()| self.stock.fmt_as(format, f))
    }
}

impl ExecutionPlan for CorrectedWindowExec {
    fn name(&self) -> &str {
        match self.stock.name() {
            "WindowAggExec" => "CorrectedWindowAggExec",
            _ => "CorrectedBoundedWindowAggExec",
        }
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        (self.execute)(&self.stock, partition, context, &self.metrics)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let stock = replace_children_if_necessary(Arc::clone(&self.stock), children)?;
        Ok(Self::over(stock, self.execute))
    }

    fn children(&self) -> Vec<&Plan> {
        self.stock.children()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stock.properties()
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.stock.required_input_ordering()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.stock.input_distribution_requirements()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.stock.maintains_input_order()
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.stock.statistics_from_inputs(inputs, arguments)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.stock.child_stats_requests(partition)
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        self.stock.cardinality_effect()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.stock.apply_expressions(visit)
    }
}
