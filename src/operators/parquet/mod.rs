//! `ParquetScan`: a Parquet scan whose pages go to the device as they are, and are decoded there.

mod batches;
mod budget;
mod device_scan;
mod file;
mod io;
mod listing;
mod metrics;
mod on_cpu;
mod prune;
mod scan;
mod scan_size;
mod stock;
mod top_k;

use std::sync::{Arc, Weak};

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::metrics::MetricsSet;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use self::metrics::ScanMetrics;
use self::prune::Pruner;
use self::scan::ScanState;
pub use self::stock::StockScan;
use super::Plan;
use super::driver::{Batch, BatchStream, Consumer, Driver, Input};
use super::operator::{GpuOperator, Operator, Role, details_of};
use super::settings::Settings;
use super::top_k::TopK;

const NAME: &str = "GpuParquetExec";

#[derive(Clone, Copy, Debug)]
pub struct ScanPolicy {
    /// Whether to leave a scan to the CPU if it turns out not to be worth the GPU.
    pub weighs: bool,
    /// Whether to share uploads with concurrent scans.
    pub shares: bool,
}

/// A scan with the stock scan's partitions, each of which gives its own files' rows in order.
#[derive(Clone)]
pub struct ParquetScan {
    stock: Arc<StockScan>,
    stock_plan: Plan,
    settings: Settings,
    policy: ScanPolicy,
    /// The top-k above the scan. The scan must give its rows, and may give others.
    top_k: Option<TopK>,
    metrics: Arc<ScanMetrics>,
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
        // Each pass over the keys would give a volatile column different values.
        let is_stable = |top_k: &TopK| {
            let exprs = top_k.keys.iter().map(|key| &key.expr).chain(&top_k.conditions);
            !exprs
                .flat_map(collect_columns)
                .any(|column: Column| is_volatile(&stock.projection()[column.index()].expr))
        };
        ParquetScan {
            top_k: top_k.filter(is_stable),
            metrics: Arc::new(ScanMetrics::new(stock.projection().len())),
            stock_plan: Arc::new(stock.0.clone()),
            stock: Arc::new(stock),
            settings: settings.clone(),
            policy,
            running: Arc::default(),
        }
    }

    fn pruner(&self) -> Pruner<'_> {
        Pruner { stock: &self.stock, metrics: &self.metrics.pruning }
    }

    fn all_columns(&self) -> Vec<usize> {
        (0..self.stock.projection().len()).collect()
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
        let (plan, context) = (self.clone(), Arc::clone(context));
        async move { started.get_or_try_init(|| ScanState::start(plan, context)).await.cloned() }
    }

    fn read_on_gpu(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        consumer: Consumer,
    ) -> BatchStream {
        let (scan, plan, context) = (self.scan(context), self.clone(), Arc::clone(context));
        let chunks = async move {
            let Some(scan) = scan.await? else {
                return Ok(plan.read_on_cpu(partition, &context)?.map_ok(Batch::Host).boxed());
            };
            let partitions = scan.wanted(&consumer).await?;
            let portions = scan.read(partitions, partition, plan.all_columns(), consumer)?;
            Result::<_>::Ok(portions.map_ok(|portion| portion.chunks).try_flatten().boxed())
        };
        let baseline = self.metrics.gpu.baseline.clone();
        let count = move |chunk: &Batch| chunk.record_output(&baseline);
        stream::once(chunks).try_flatten().inspect_ok(count).boxed()
    }

    fn read_on_cpu(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.metrics.on_cpu.add(&self.all_columns());
        self.stock.read_partition(partition, context)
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
        let mut details = details_of(&self.stock_plan, format);
        details.extend(self.top_k.as_ref().map(|top_k| format!("only_for=[{top_k}]")));
        details
            .extend(self.metrics.left_gpu.get().map(|reason| format!("moved_to_cpu=[{reason}]")));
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
            None => self.read_on_cpu(partition, &context)?.map_ok(Batch::Host).boxed(),
        })
    }

    fn metrics(&self) -> MetricsSet {
        self.metrics.set.clone_inner()
    }
}
