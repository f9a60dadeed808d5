//! `CorrectedWindowExec`, which has the properties of a stock window but evaluates its stand-ins.
//!
//! ```text
//! input -> DataFusion's operator, for any other functions -> batches that wait -> output
//!                                                         \-> a lane for each function -/
//! ```

mod frames;
mod interleaved;
mod lane;
mod recipe;
mod stream;

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::OrderingRequirements;
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements,
    PlanProperties, StatisticsArgs, WindowExpr, replace_children_if_necessary,
};

pub use self::lane::Evaluator;
use super::function::StandIn;
use super::stock_window::{self, standard_of};
use super::{Expr, signed_zero};
use crate::corrections::rules::Plan;

pub fn take_over(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let visit = |plan: Plan| {
        let functions = stock_window::functions_of(&plan).unwrap_or_default();
        let mut is_needed = false;
        for function in functions.iter().filter(|_| !plan.is::<CorrectedWindowExec>()) {
            is_needed |= StandIn::of(function.as_ref()).is_some()
                || with_true_peers(function, plan.children()[0])?.is_some();
        }
        Ok(match is_needed {
            true => Transformed::yes(CorrectedWindowExec::over(plan)),
            false => Transformed::no(plan),
        })
    };
    plan.transform_up(visit).data()
}

/// If `function` is a ranking that would tell -0 from +0: one that does not, for the same rows.
fn with_true_peers(
    function: &Arc<dyn WindowExpr>,
    input: &Plan,
) -> Result<Option<Arc<dyn WindowExpr>>> {
    let Some(called) = standard_of(function.as_ref()) else { return Ok(None) };
    let keys = signed_zero::peer_keys(function.order_by(), &input.schema())?;
    if keys == function.order_by() || !called.create_evaluator()?.include_rank() {
        return Ok(None);
    }
    let (called, frame) = (Arc::clone(called), Arc::clone(function.get_window_frame()));
    Ok(Some(Arc::new(StandardWindowExpr::new(called, function.partition_by(), &keys, frame))))
}

#[derive(Debug)]
pub struct CorrectedWindowExec {
    stock: Plan,
    metrics: ExecutionPlanMetricsSet,
}

impl CorrectedWindowExec {
    fn over(stock: Plan) -> Plan {
        Arc::new(CorrectedWindowExec { stock, metrics: ExecutionPlanMetricsSet::new() })
    }

    pub fn stock(&self) -> &Plan {
        &self.stock
    }

    /// The input, followed by the results of the functions that DataFusion evaluates.
    fn source(&self, functions: &[Arc<dyn WindowExpr>]) -> Result<Plan> {
        let (input, mut others) = (self.stock.children()[0], Vec::new());
        for function in functions.iter().filter(|function| StandIn::of(function.as_ref()).is_none())
        {
            others.push(with_true_peers(function, input)?.unwrap_or_else(|| Arc::clone(function)));
        }
        if others.is_empty() {
            return Ok(Arc::clone(input));
        }
        stock_window::with_functions(&self.stock, others)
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
        let functions = stock_window::functions_of(&self.stock).expect("it is a stock window");
        let source = self.source(functions)?.execute(partition, context)?;
        stream::evaluate(
            &self.stock,
            functions,
            source,
            BaselineMetrics::new(&self.metrics, partition),
        )
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        replace_children_if_necessary(Arc::clone(&self.stock), children).map(Self::over)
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
