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

use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use self::metrics::ScanMetrics;
use self::prune::Pruner;
use self::scan::ScanState;
pub use self::stock::StockScan;
pub use self::top_k::TopK;
use super::chunks::{Batch, BatchStream, Consumer};
use super::{Expr, Plan, Settings};

const NAME: &str = "GpuParquetExec";

#[derive(Clone, Copy, Debug)]
pub struct ScanPolicy {
    /// Whether to leave a scan to the CPU if it turns out not to be worth the GPU.
    pub weighs: bool,
    /// Whether to share uploads with concurrent scans.
    pub shares: bool,
}

/// Has the partitions of the stock scan, each with the rows of its own files in their order.
#[derive(Clone)]
pub struct ParquetScan {
    stock: Arc<StockScan>,
    settings: Settings,
    policy: ScanPolicy,
    /// Only these of its rows are wanted, though it may give others.
    top_k: Option<TopK>,
    metrics: Arc<ScanMetrics>,
    /// The partitions' streams own it until each has its [`ScanState`], so a plan that has run holds
    /// nothing. A partition that is executed after that starts a scan of its own.
    running: Arc<Mutex<Weak<Started>>>,
}

type Started = OnceCell<Option<Arc<ScanState>>>;

impl ParquetScan {
    /// `stock` has no objection.
    pub fn new(stock: StockScan, settings: Settings, policy: ScanPolicy) -> ParquetScan {
        let metrics = Arc::new(ScanMetrics::new(stock.projection().len()));
        ParquetScan {
            stock: Arc::new(stock),
            settings,
            policy,
            top_k: None,
            metrics,
            running: Arc::default(),
        }
    }

    /// `None` if the top-k depends on a volatile column, which each pass would draw anew.
    pub fn with_top_k(&self, top_k: TopK) -> Option<ParquetScan> {
        let exprs = top_k.keys.iter().map(|key| &key.expr).chain(&top_k.conditions);
        let is_drawn = |column: Column| is_volatile(&self.stock.projection()[column.index()].expr);
        let is_stable = !exprs.flat_map(collect_columns).any(is_drawn);
        is_stable.then(|| ParquetScan { top_k: Some(top_k), ..self.clone() })
    }

    fn pruner(&self) -> Pruner<'_> {
        Pruner { stock: &self.stock, metrics: &self.metrics.pruning }
    }

    fn all_columns(&self) -> Vec<usize> {
        (0..self.stock.projection().len()).collect()
    }

    /// The scan that all partitions executed at about this time share, which the first to await this
    /// starts. `None` if the stock scan should do all the work.
    pub(super) fn scan(
        &self,
        context: &Arc<TaskContext>,
    ) -> impl Future<Output = Result<Option<Arc<ScanState>>>> + use<> {
        let mut running = self.running.lock();
        let started = running.upgrade().unwrap_or_default();
        *running = Arc::downgrade(&started);
        let (plan, context) = (self.clone(), Arc::clone(context));
        async move { started.get_or_try_init(|| ScanState::start(plan, context)).await.cloned() }
    }

    pub(super) fn execute_chunks(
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

impl fmt::Debug for ParquetScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(self.name()).field("stock", &self.stock).finish()
    }
}

impl DisplayAs for ParquetScan {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format == DisplayFormatType::TreeRender {
            return self.stock.0.fmt_as(format, f);
        }
        write!(f, "{}: ", self.name())?;
        self.stock.0.data_source().fmt_as(format, f)?;
        self.top_k.iter().try_for_each(|top_k| write!(f, ", only_for=[{top_k}]"))?;
        self.metrics.left_gpu.get().map_or(Ok(()), |why| write!(f, ", moved_to_cpu=[{why}]"))
    }
}

impl ExecutionPlan for ParquetScan {
    fn name(&self) -> &str {
        NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stock.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn fetch(&self) -> Option<usize> {
        self.stock.0.fetch()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.stock.0.apply_expressions(f)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Arc::new(ParquetScan { running: Arc::default(), ..Self::clone(&self) }))
    }

    /// Rows that are wanted on the host are best decoded there.
    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.read_on_cpu(partition, &context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.set.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.stock.0.statistics_from_inputs(inputs, args)
    }
}
