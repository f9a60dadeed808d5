//! `BfsExec` and `GpuBfsExec`: breadth-first search over an input of sources and targets.

mod on_cpu;

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricsSet,
};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, execute_stream,
};

use super::chunks::{BatchStream, Destination, to_host};
use super::operator::{Operator, write_line};
use super::{Expr, Plan, Settings};
use crate::algorithms::Search;
use crate::cost::Step;
use crate::device::kernels::Report;
use crate::exec::{SinkPlan, Work};

const LEVEL_METRICS: [&str; 4] =
    ["scan_free_levels", "single_scan_levels", "double_scan_levels", "reuse_levels"];

/// DataFusion has no search of its own, so this is also the stock operator that the GPU's replaces.
#[derive(Clone)]
pub struct BfsExec {
    input: Plan,
    search: Search,
    /// `None` on the CPU.
    pub(super) operator: Option<Operator>,
    metrics: ExecutionPlanMetricsSet,
    properties: Arc<PlanProperties>,
}

impl BfsExec {
    /// On the CPU.
    pub fn new(input: Plan, search: Search) -> BfsExec {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(search.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        BfsExec { input, search, operator: None, metrics: Default::default(), properties }
    }

    pub fn on_gpu(&self, settings: Settings) -> Result<BfsExec> {
        let operator =
            Operator::new("GpuBfsExec", self.plan(settings.decision.is_some())?, settings);
        Ok(BfsExec { metrics: operator.metrics.clone(), operator: Some(operator), ..self.clone() })
    }

    pub fn step(&self) -> Result<Step> {
        Ok(self.plan(false)?.step())
    }

    fn plan(&self, may_give_up: bool) -> crate::Result<SinkPlan> {
        SinkPlan::search(self.input.schema(), self.search.clone(), may_give_up)
    }

    /// `operator` is its own.
    pub(super) fn execute_chunks(
        &self,
        operator: &Operator,
        context: &Arc<TaskContext>,
        destination: Destination,
    ) -> Result<BatchStream> {
        let search = self.search.clone();
        let on_cpu = Arc::new(move |input| Ok(Arc::new(BfsExec::new(input, search.clone())) as _));
        let sources = 0..self.input.output_partitioning().partition_count();
        operator.run(0, context, destination, on_cpu).start(&self.input, sources)
    }

    fn report(&self) -> Option<Report> {
        let Work::Search(searching) = &self.operator.as_ref()?.plan.work else { return None };
        Some(*searching.report.lock())
    }
}

impl fmt::Debug for BfsExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(self.name())
            .field("search", &self.search)
            .field("input", &self.input)
            .finish()
    }
}

impl DisplayAs for BfsExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Search { starts, direction, max_depth } = &self.search;
        let details = [
            Some(match starts.len() {
                1 => format!("start={}", array_value_to_string(starts, 0).map_err(|_| fmt::Error)?),
                count => format!("starts={count}"),
            }),
            Some(format!("direction={direction:?}").to_lowercase()),
            (*max_depth < usize::MAX).then(|| format!("max_depth={max_depth}")),
        ];
        match &self.operator {
            Some(operator) => operator.describe(details, format, f),
            None => write_line(self.name(), details, format, f),
        }
    }
}

impl ExecutionPlan for BfsExec {
    fn name(&self) -> &str {
        self.operator.as_ref().map_or("BfsExec", |operator| operator.name)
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
        let on_cpu = BfsExec::new(children.swap_remove(0), self.search.clone());
        Ok(Arc::new(match &self.operator {
            Some(operator) => on_cpu.on_gpu(operator.settings.clone())?,
            None => on_cpu,
        }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        if let Some(operator) = &self.operator {
            let chunks = self.execute_chunks(operator, &context, Destination::Host)?;
            return Ok(to_host(chunks, self.schema(), &context));
        }
        let edges = execute_stream(Arc::clone(&self.input), Arc::clone(&context))?;
        let metrics = BaselineMetrics::new(&self.metrics, 0);
        Ok(on_cpu::execute(self.search.clone(), edges, &context, metrics))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let metrics = ExecutionPlanMetricsSet::from(self.metrics.clone_inner());
        if let Some(Report { levels, early_labels }) = self.report() {
            let counts = LEVEL_METRICS.into_iter().zip(levels);
            for (name, count) in counts.chain([("labelled_early", early_labels)]) {
                let metric = MetricBuilder::new(&metrics).with_type(MetricType::Summary);
                metric.counter(name, 0).add(count as usize);
            }
        }
        Some(metrics.clone_inner())
    }
}
