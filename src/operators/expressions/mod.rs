//! `GpuFilterExec` and `GpuProjectionExec`, and the expressions within the other GPU operators.

mod compile;
mod evaluator;

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
    replace_children_if_necessary,
};

pub(super) use self::compile::{compile_filter, compile_projection};
pub(super) use self::evaluator::Evaluator;
use super::chunks::yields_chunks;
use super::{Expr, Plan, SegmentedExec};

/// Stands for a stock filter or projection, and is just that to a consumer on the host.
#[derive(Clone)]
pub struct EvaluateExec {
    stock: Plan,
    evaluator: Evaluator,
}

impl EvaluateExec {
    /// `None` unless `stock` computes something from device chunks, which the device can, and which
    /// a window below does not compute in its place. It reports to `metrics`.
    pub fn replacing(stock: &Plan, metrics: &ExecutionPlanMetricsSet) -> Option<EvaluateExec> {
        let evaluator = Evaluator::of(stock)?;
        let is_needed = yields_chunks(stock.children()[0])
            && SegmentedExec::fused_with_projections(stock).is_none();
        is_needed.then(|| Self::new(Arc::clone(stock), evaluator, metrics))?
    }

    /// `input`, with the values of `keys` after the columns of its device chunks. `None` unless
    /// there are some, and the device can compute them.
    pub(super) fn appending(
        input: &Plan,
        keys: &[Expr],
        metrics: &ExecutionPlanMetricsSet,
    ) -> Option<EvaluateExec> {
        let unchanged = Arc::new(CooperativeExec::new(Arc::clone(input)));
        Self::new(unchanged, Evaluator::appending(input, keys)?, metrics)
    }

    fn new(
        stock: Plan,
        mut evaluator: Evaluator,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Option<Self> {
        evaluator.metrics = metrics.clone();
        (!evaluator.computed().is_empty()).then_some(EvaluateExec { stock, evaluator })
    }

    pub(super) fn evaluator(&self) -> Evaluator {
        self.evaluator.clone()
    }

    /// For the line in EXPLAIN of an operator that has this within it.
    pub(super) fn summary(&self) -> String {
        let computed: Vec<_> = self.evaluator.computed().iter().map(Expr::to_string).collect();
        format!("computes=[{}]", computed.join(", "))
    }
}

impl fmt::Debug for EvaluateExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.stock).finish()
    }
}

impl DisplayAs for EvaluateExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if !matches!(format, DisplayFormatType::TreeRender) {
            write!(f, "Gpu")?;
        }
        self.stock.fmt_as(format, f)
    }
}

impl ExecutionPlan for EvaluateExec {
    fn name(&self) -> &str {
        if self.stock.is::<FilterExec>() { "GpuFilterExec" } else { "GpuProjectionExec" }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stock.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.stock.children()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        self.stock.cardinality_effect()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.stock.apply_expressions(f)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let stock = replace_children_if_necessary(Arc::clone(&self.stock), children)?;
        Ok(Self::replacing(&stock, &Default::default()).map_or(stock, |gpu| Arc::new(gpu)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.stock.execute(partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.evaluator.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.stock.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.stock.statistics_from_inputs(inputs, arguments)
    }
}
