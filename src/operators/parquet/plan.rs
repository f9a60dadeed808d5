//! What the planner has decided for a scan.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;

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
    /// The sum of [`StockScan::bytes`] over the query's scans. It is set only if a join starts several of them.
    pub all_bytes: Option<u64>,
}

impl ScanPolicy {
    /// The policy for a scan that shares its memory with no other.
    pub fn alone(weighs: bool, shares: bool) -> ScanPolicy {
        ScanPolicy { weighs, shares, scans: 1, all_bytes: None }
    }
}

/// Scans divide this share of their memory evenly, and the rest by their sizes.
const EVEN_SHARE: f64 = 0.25;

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

    /// Whether a row may come from another partition than the stock scan's. It may not if the partitions have
    /// an order, or decide which of the listed devices gets a row.
    pub fn may_move_rows(&self) -> bool {
        self.stock.0.properties().eq_properties.oeq_class().is_empty()
            && self.settings.devices.as_ref().is_none_or(|listed| listed.len() == 1)
    }

    /// This scan's share of the memory that those of its region divide.
    pub fn memory_share(&self) -> f64 {
        let even = 1.0 / self.policy.scans as f64;
        match self.policy.all_bytes.filter(|all| *all > 0) {
            Some(all) => {
                let by_size = (self.stock.bytes() as f64 / all as f64).min(1.0);
                EVEN_SHARE * even + (1.0 - EVEN_SHARE) * by_size
            }
            None => even,
        }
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
