//! What one partition of a GPU operator has to work with.

use std::sync::{Arc, OnceLock};

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, Gauge, MetricBuilder, MetricType,
};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::batch::{BatchStream, Consumer};
use super::host::Runtime;
use super::runtime_filter::RuntimeFilter;
use crate::cost::Rescan;
use crate::device::Resources;
use crate::error::Error;
use crate::exec::{Forecast, Host};
use crate::operators::Plan;
use crate::operators::settings::{Settings, refusal};

#[derive(Clone)]
pub struct Driver {
    pub name: &'static str,
    pub settings: Settings,
    pub status: Arc<Status>,
    pub partition: usize,
    pub context: Arc<TaskContext>,
    /// There is no consumer if the rows are wanted on the host.
    pub consumer: Option<Consumer>,
    /// The filters by which the operator may drop rows of its output. The consumer here has none, so they
    /// reach an input only if the operator passes them on.
    pub filters: Vec<RuntimeFilter>,
    /// Whether the operator's output may have offsets where its schema has string or binary views.
    pub expands_views: bool,
}

/// What the partitions of an operator report.
#[derive(Default)]
pub struct Status {
    pub metrics: ExecutionPlanMetricsSet,
    /// The first reason for which a partition moved to the CPU while it ran.
    pub moved_to_cpu: OnceLock<String>,
    pub forecast: Mutex<Option<Forecast>>,
}

/// One of an operator's inputs.
pub struct Input<'a> {
    pub plan: &'a Plan,
    /// Whether `plan` is a GPU operator that can leave its rows on the device.
    pub is_on_device: bool,
    /// Whether a GPU sink stands in `plan`, and so holds device memory before this operator does.
    pub has_sink: bool,
    pub open: Box<Open<'a>>,
    /// This is set if the operator may scan the input again for each range of its keys.
    pub rescannable: Option<Rescannable>,
}

/// Executes a partition, for a consumer on the device or else for the host.
pub type Open<'a> = dyn Fn(usize, Option<Consumer>) -> Result<BatchStream> + Send + Sync + 'a;

/// An input that gives the same rows each time that it is opened.
#[derive(Clone)]
pub struct Rescannable {
    pub size: Rescan,
    pub open: Arc<Open<'static>>,
}

impl Input<'_> {
    /// Executes every partition, for one consumer that takes device batches from any device.
    pub fn open_all_on_device(&self) -> Result<Vec<BatchStream>> {
        let consumer = Consumer::default();
        let open = |partition| (self.open)(partition, Some(consumer.of_source(partition)));
        (0..self.plan.output_partitioning().partition_count()).map(open).collect()
    }
}

impl Driver {
    pub fn batch_rows(&self) -> usize {
        self.context.session_config().batch_size()
    }

    /// The operator's device and its limits.
    pub fn resources(&self) -> Resources {
        Resources { name: self.name, ..self.settings.resources }
    }

    /// Where the operator keeps the rows that do not fit the device.
    pub fn host(&self) -> Arc<dyn Host> {
        let environment = self.context.runtime_env();
        Arc::new(Runtime::new(self.name, environment, &self.status.metrics, self.partition))
    }

    /// The consumer as an input sees it whose column `source(i)` is copied to the output's column `i`.
    pub fn consumer_through(&self, source: impl Fn(usize) -> Option<usize>) -> Option<Consumer> {
        Some(self.consumer.clone()?.with_filters(RuntimeFilter::below(&self.filters, source)))
    }

    /// A number that the operators of one query share, as they do their context.
    pub(super) fn query(&self) -> usize {
        Arc::as_ptr(&self.context).addr()
    }

    pub fn counter(&self, name: &'static str) -> Count {
        self.metric().counter(name, self.partition)
    }

    /// A metric that prints as a size.
    pub fn size(&self, name: &'static str) -> Gauge {
        self.metric().peak_memory_usage(name, self.partition)
    }

    /// Reports the rows of `batches` as the operator's output.
    pub fn count_rows(&self, batches: BatchStream) -> BatchStream {
        let rows = self.metric().output_rows(self.partition);
        batches.inspect_ok(move |batch| rows.add(batch.rows())).boxed()
    }

    fn metric(&self) -> MetricBuilder<'_> {
        MetricBuilder::new(&self.status.metrics).with_type(MetricType::Summary)
    }

    /// The result of work on the device, or `None` if its error moves the work to the CPU.
    pub fn unless_for_cpu<T>(&self, outcome: crate::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(reason) if reason.allows_fallback() => self.leave_gpu(&reason).map(|()| None),
            outcome => Ok(Some(outcome?)),
        }
    }

    /// Reports a move to the CPU, or refuses it if the GPU is required.
    pub fn leave_gpu(&self, reason: &Error) -> Result<()> {
        if self.settings.required {
            return Err(refusal(self.name, reason));
        }
        self.counter("cpu_fallbacks").add(1);
        if self.status.moved_to_cpu.set(reason.to_string()).is_ok() {
            log::warn!("{} moved to the CPU: {reason}", self.name);
        }
        Ok(())
    }
}
