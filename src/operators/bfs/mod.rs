//! `BfsExec` and `GpuBfsExec`: breadth-first search over an input of sources and targets.

mod on_cpu;
mod stock;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::metrics::{
    ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricsSet,
};

pub use self::stock::BfsExec;
use super::Plan;
use super::driver::{BatchStream, Collect, Driver, Input};
use super::operator::{GpuOperator, Operator, Role};
use crate::algorithms::Search;
use crate::device::kernels::Report;
use crate::exec::{SearchSink, SinkPlan};
use crate::printed::details_of;

const LEVEL_METRICS: [&str; 4] =
    ["scan_free_levels", "single_scan_levels", "double_scan_levels", "reuse_levels"];

pub struct Bfs {
    stock: Plan,
    sink: Arc<SearchSink>,
    pub plan: Arc<SinkPlan>,
}

impl Bfs {
    /// If `may_give_up`, the search falls back to the CPU once the graph proves faster there.
    pub fn new(edges: &Plan, search: &Search, may_give_up: bool) -> Result<Bfs> {
        let sink = Arc::new(SearchSink::new(search.clone(), may_give_up));
        let plan = Arc::new(sink.plan(edges.schema())?);
        Ok(Bfs { stock: Arc::new(BfsExec::new(Arc::clone(edges), search.clone())), sink, plan })
    }
}

impl GpuOperator for Bfs {
    fn name(&self) -> &'static str {
        "GpuBfsExec"
    }

    fn role(&self) -> Role<'_> {
        Role::Sink { plan: &self.plan, takes_device_batches: true }
    }

    fn stock(&self) -> &Plan {
        &self.stock
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator> {
        Ok(Arc::new(Bfs::new(&inputs[0], &self.sink.search, self.sink.may_give_up)?))
    }

    fn details(&self, format: DisplayFormatType) -> Vec<String> {
        details_of(self.stock.as_ref(), format)
    }

    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream> {
        let search = self.sink.search.clone();
        let on_cpu = move |edges| Ok(Arc::new(BfsExec::new(edges, search.clone())) as Plan);
        driver.collect(&inputs[0], Collect::new(&self.plan, inputs[0].plan, on_cpu))
    }

    fn metrics(&self) -> MetricsSet {
        let (metrics, Report { levels, early_labels }) =
            (ExecutionPlanMetricsSet::new(), *self.sink.report.lock());
        for (name, count) in
            LEVEL_METRICS.into_iter().zip(levels).chain([("labelled_early", early_labels)])
        {
            MetricBuilder::new(&metrics)
                .with_type(MetricType::Summary)
                .counter(name, 0)
                .add(count as usize);
        }
        metrics.clone_inner()
    }
}
