//! `GpuParquetExec`: a Parquet scan whose pages go to the device as they are, and are decoded there.

mod batches;
mod budget;
mod device_scan;
mod file;
mod io;
mod listing;
mod metrics;
mod on_cpu;
mod plan;
mod prune;
mod scan;
mod scan_size;
mod stock;
mod top_k;

use std::sync::{Arc, Weak};

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::metrics::MetricsSet;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use self::plan::ScanPlan;
pub use self::plan::ScanPolicy;
use self::scan::ScanState;
pub use self::stock::StockScan;
use super::Plan;
use super::driver::{Batch, BatchStream, Consumer, Driver, Input};
use super::operator::{GpuOperator, Operator, Role};
use super::settings::Settings;
use super::top_k::TopK;
use crate::printed::details_of;

const NAME: &str = "GpuParquetExec";

/// A scan with the stock scan's partitions, each of which gives its own files' rows in order.
#[derive(Clone)]
pub struct ParquetScan {
    plan: ScanPlan,
    stock_plan: Plan,
    /// The execution that is starting. The partitions' streams own it until each has its
    /// [`ScanState`], so a finished plan holds nothing, and a later partition starts a new scan.
    running: Arc<Mutex<Weak<Started>>>,
}

type Started = OnceCell<Option<Arc<ScanState>>>;

impl ParquetScan {
    /// `stock` must have no objection. The scan may omit rows that a `top_k` above it cannot keep.
    pub fn new(
        stock: StockScan,
        settings: &Settings,
        policy: ScanPolicy,
        top_k: Option<TopK>,
    ) -> ParquetScan {
        let stock_plan = Arc::new(stock.0.clone());
        let plan = ScanPlan::new(stock, settings.clone(), policy, top_k);
        ParquetScan { plan, stock_plan, running: Arc::default() }
    }

    /// Returns the state shared by all partitions that execute at about the same time. The first to
    /// await it starts the scan. The result is `None` if the stock scan should do all the work.
    fn scan(
        &self,
        context: &Arc<TaskContext>,
    ) -> impl Future<Output = Result<Option<Arc<ScanState>>>> + use<> {
        let mut running = self.running.lock();
        let started = running.upgrade().unwrap_or_default();
        *running = Arc::downgrade(&started);
        let (plan, context) = (self.plan.clone(), Arc::clone(context));
        async move { started.get_or_try_init(|| ScanState::start(plan, context)).await.cloned() }
    }

    fn read_on_gpu(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        consumer: Consumer,
    ) -> BatchStream {
        let (scan, plan, context) = (self.scan(context), self.plan.clone(), Arc::clone(context));
        let batches = async move {
            let Some(scan) = scan.await? else {
                return Ok(plan.read_on_cpu(partition, &context)?.map_ok(Batch::Host).boxed());
            };
            let partitions = scan.wanted(&consumer).await?;
            let all_scanned = scan.read(partitions, partition, plan.all_columns(), consumer)?;
            Result::<_>::Ok(all_scanned.map_ok(|scanned| scanned.batches).try_flatten().boxed())
        };
        let baseline = self.plan.metrics.gpu.baseline.clone();
        let count = move |batch: &Batch| batch.record_output(&baseline);
        stream::once(batches).try_flatten().inspect_ok(count).boxed()
    }
}

impl GpuOperator for ParquetScan {
    fn name(&self) -> &'static str {
        NAME
    }

    fn role(&self) -> Role<'_> {
        Role::Streaming
    }

    fn stock(&self) -> &Plan {
        &self.stock_plan
    }

    fn with_inputs(&self, _: Vec<Plan>) -> Result<Operator> {
        Ok(Arc::new(self.clone()))
    }

    fn reset(&self) -> Result<Option<Operator>> {
        Ok(Some(Arc::new(ParquetScan { running: Arc::default(), ..self.clone() })))
    }

    fn details(&self, format: DisplayFormatType) -> Vec<String> {
        let mut details = details_of(self.stock_plan.as_ref(), format);
        details.extend(self.plan.top_k.as_ref().map(|top_k| format!("only_for=[{top_k}]")));
        details.extend(
            self.plan.metrics.left_gpu.get().map(|reason| format!("moved_to_cpu=[{reason}]")),
        );
        details
    }

    /// Decodes on the GPU only if a consumer wants the rows there.
    fn execute(
        &self,
        Driver { partition, context, consumer, .. }: Driver,
        _: &[Input],
    ) -> Result<BatchStream> {
        Ok(match consumer {
            Some(consumer) => self.read_on_gpu(partition, &context, consumer),
            None => self.plan.read_on_cpu(partition, &context)?.map_ok(Batch::Host).boxed(),
        })
    }

    fn metrics(&self) -> MetricsSet {
        self.plan.metrics.set.clone_inner()
    }
}
