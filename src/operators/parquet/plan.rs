//! What the planner has decided for a scan.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;

use super::filter::ScanFilter;
use super::metrics::ScanMetrics;
use super::prune::Pruner;
use super::stock::StockScan;
use crate::files::selects_rows;
use crate::operators::Plan;
use crate::operators::settings::Settings;
use crate::operators::top_k::TopK;

#[derive(Clone, Copy, Debug)]
pub struct ScanPolicy {
    /// Whether to leave a scan to the CPU if it turns out not to be worth the GPU.
    pub weighs: bool,
    /// Whether to share uploads with concurrent scans.
    pub shares: bool,
    /// How many scans its region may have. They divide one scan's device memory among them.
    pub scans: usize,
}

#[derive(Clone)]
pub struct ScanPlan {
    pub stock: Arc<StockScan>,
    pub settings: Settings,
    pub policy: ScanPolicy,
    /// The top-k above the scan. The scan must give its rows, and may give others.
    pub top_k: Option<TopK>,
    /// The filter that the scan has taken in. All other fields are about the rows below it.
    pub filter: Option<Arc<ScanFilter>>,
    pub metrics: Arc<ScanMetrics>,
}

impl ScanPlan {
    pub fn new(
        stock: StockScan,
        settings: Settings,
        policy: ScanPolicy,
        top_k: Option<TopK>,
    ) -> ScanPlan {
        // Each pass over the keys would give a volatile column different values.
        let is_stable = |top_k: &TopK| {
            let exprs = top_k.keys.iter().map(|key| &key.expr).chain(&top_k.conditions);
            !exprs
                .flat_map(collect_columns)
                .any(|column: Column| is_volatile(&stock.projection()[column.index()].expr))
        };
        ScanPlan {
            // A key pass takes the position of a row for its place in the files.
            top_k: top_k.filter(is_stable).filter(|_| !stock.files().any(selects_rows)),
            filter: None,
            metrics: Arc::new(ScanMetrics::new(stock.projection().len(), settings.cache.is_some())),
            stock: Arc::new(stock),
            settings,
            policy,
        }
    }

    /// Returns this scan with the stock `filter` within it, if the device can evaluate that.
    pub fn with_filter(&self, filter: &Plan) -> Option<ScanPlan> {
        let metrics = Arc::new(ScanMetrics::new(
            self.stock.projection().len(),
            self.settings.cache.is_some(),
        ));
        let filter = Arc::new(ScanFilter::of(filter, &metrics.set)?);
        Some(ScanPlan { filter: Some(filter), metrics, ..self.clone() })
    }

    pub fn pruner(&self) -> Pruner<'_> {
        Pruner { stock: &self.stock, metrics: &self.metrics.pruning }
    }

    pub fn all_columns(&self) -> Vec<usize> {
        (0..self.stock.projection().len()).collect()
    }

    /// The scanned columns that make up the output.
    pub fn outputs(&self) -> Vec<usize> {
        self.filter.as_ref().map_or_else(|| self.all_columns(), |filter| filter.picked.clone())
    }

    pub fn read_on_cpu(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.metrics.on_cpu.add(&self.all_columns());
        self.stock.read_partition(partition, context)
    }
}
