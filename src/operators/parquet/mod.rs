//! `GpuParquetExec`: a Parquet scan whose pages go to the device as they are, and are decoded there.

mod batches;
mod budget;
mod cache;
mod device_scan;
mod file;
mod filter;
mod io;
mod listing;
mod metrics;
mod on_cpu;
mod plan;
mod prune;
mod read_ahead;
mod request;
mod scan;
mod scan_size;
mod selection;
mod stock;
mod top_k;

use std::sync::{Arc, Weak};

use datafusion::common::Statistics;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{DisplayFormatType, PlanProperties, StatisticsArgs};
use futures::future::ready;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use self::plan::ScanPlan;
pub use self::plan::ScanPolicy;
pub use self::read_ahead::ReadAhead;
use self::scan::ScanState;
pub use self::stock::StockScan;
use super::Plan;
use super::driver::{Batch, BatchStream, Consumer, Driver, Input};
use super::operator::{GpuOperator, Operator, Role};
use super::settings::Settings;
use super::top_k::TopK;
use crate::printed::details_of;

const NAME: &str = "GpuParquetExec";

/// A scan with the stock scan's partitions. Laid end to end, they give the files' rows in order.
#[derive(Clone)]
pub struct ParquetScan {
    plan: ScanPlan,
    stock_plan: Plan,
    /// The execution that is starting. The partitions' streams own it until each has its
    /// [`ScanState`], so a finished plan holds nothing, and a later partition starts a new scan.
    running: Arc<Mutex<Weak<Started>>>,
    /// The read-aheads of the scan's files. Its first execution takes them, and holds them until it ends.
    read_aheads: Arc<Mutex<Vec<ReadAhead>>>,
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
        ParquetScan { plan, stock_plan, running: Arc::default(), read_aheads: Arc::default() }
    }

    /// Returns this scan with the stock `filter` above it taken in, unless it has a filter already or
    /// the device cannot evaluate this one.
    pub fn with_filter(&self, filter: &Plan) -> Option<ParquetScan> {
        let plan = self.plan.filter.is_none().then(|| self.plan.with_filter(filter))??;
        Some(ParquetScan { plan, running: Arc::default(), ..self.clone() })
    }

    pub fn stock_scan(&self) -> &StockScan {
        &self.plan.stock
    }

    /// Has the next execution hold the read-aheads that `of_file` gives for each file, unless it is for a top-k.
    pub fn hold<I: Iterator<Item = ReadAhead>>(&self, of_file: impl Fn(&PartitionedFile) -> I) {
        if self.plan.top_k.is_none() {
            self.read_aheads.lock().extend(self.plan.stock.files().flat_map(of_file));
        }
    }

    /// The stock operator whose rows this scan gives.
    fn top(&self) -> &Plan {
        self.plan.filter.as_ref().map_or(&self.stock_plan, |filter| &filter.stock)
    }

    /// Filters the host batches among `batches`. The device has filtered the others.
    fn filter_on_cpu(&self, batches: BatchStream) -> BatchStream {
        let Some(filter) = self.plan.filter.clone() else { return batches };
        let filtered = batches.map(move |batch| match batch? {
            Batch::Host(batch) => filter.on_cpu(&batch).map(Batch::Host),
            on_device => Ok(on_device),
        });
        filtered.try_filter(|batch| ready(batch.rows() > 0)).boxed()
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
        let read_aheads = Arc::clone(&self.read_aheads);
        let start =
            move || ScanState::start(plan, context, std::mem::take(&mut read_aheads.lock()));
        async move { started.get_or_try_init(start).await.cloned() }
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
            let (columns, filter) = (plan.all_columns(), plan.filter.clone());
            let all_scanned = scan.read(partitions, partition, columns, filter, consumer)?;
            Result::<_>::Ok(all_scanned.map_ok(|scanned| scanned.batches).try_flatten().boxed())
        };
        stream::once(batches).try_flatten().boxed()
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
        details.extend(self.plan.filter.as_ref().map(|filter| {
            let filter = details_of(filter.stock.as_ref(), DisplayFormatType::Default);
            format!("filter=[{}]", filter.concat())
        }));
        details.extend(self.plan.top_k.as_ref().map(|top_k| format!("only_for=[{top_k}]")));
        details.extend(
            self.plan.metrics.left_gpu.get().map(|reason| format!("moved_to_cpu=[{reason}]")),
        );
        details
    }

    /// Decodes on the GPU only if a consumer wants the rows there.
    fn execute(&self, driver: Driver, _: &[Input]) -> Result<BatchStream> {
        let picked = self.plan.outputs();
        let consumer = driver.consumer_through(|column| Some(picked[column]));
        let Driver { partition, context, filters, .. } = driver;
        filters.iter().for_each(|filter| filter.keys.subscribe());
        let batches = match consumer {
            Some(consumer) => self.read_on_gpu(partition, &context, consumer),
            None => {
                self.read_aheads.lock().clear();
                self.plan.read_on_cpu(partition, &context)?.map_ok(Batch::Host).boxed()
            }
        };
        let baseline = self.plan.metrics.gpu.baseline.clone();
        let count = move |batch: &Batch| batch.record_output(&baseline);
        Ok(self.filter_on_cpu(batches).inspect_ok(count).boxed())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.top().properties()
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        self.top().cardinality_effect()
    }

    fn statistics(
        &self,
        _: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let scanned = self.stock_plan.statistics_from_inputs(&[], arguments)?;
        match &self.plan.filter {
            Some(filter) => filter.stock.statistics_from_inputs(&[scanned], arguments),
            None => Ok(scanned),
        }
    }

    fn metrics(&self) -> MetricsSet {
        self.plan.metrics.set.clone_inner()
    }
}
