//! What EXPLAIN ANALYZE shows of a Parquet scan. Its partitions share one set of counters.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::datasource::physical_plan::ParquetFileMetrics;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, Gauge, MetricBuilder, MetricType, Time,
};

use crate::operators::driver::GpuMetrics;

pub struct ScanMetrics {
    pub set: ExecutionPlanMetricsSet,
    /// Its upload time is from asking for a batch's chunks until all are queued on the link, and its
    /// device time from then until they are decoded. Both are summed over batches, which overlap.
    pub gpu: GpuMetrics,
    /// Those of the stock scan, over all files.
    pub pruning: ParquetFileMetrics,
    /// Decoding the columns that the GPU cannot, to join them to those that it can.
    pub cpu_columns_time: Time,
    pub bytes_shared: Gauge,
    /// Row groups that were found to hold none of a top-k's rows, before all columns were read.
    pub pruned_by_top_k: Count,
    pub on_gpu: ColumnCount,
    pub on_cpu: ColumnCount,
    /// Why the CPU decoded all, or all that was left.
    pub left_gpu: OnceLock<String>,
}

/// Counts the columns of which some rows were decoded in one place.
pub struct ColumnCount {
    seen: Vec<AtomicBool>,
    count: Count,
}

impl ColumnCount {
    pub fn add(&self, columns: &[usize]) {
        let is_new = |column: &&usize| !self.seen[**column].swap(true, Relaxed);
        self.count.add(columns.iter().filter(is_new).count());
    }
}

impl ScanMetrics {
    pub fn new(columns: usize) -> ScanMetrics {
        let set = ExecutionPlanMetricsSet::new();
        let metric = || MetricBuilder::new(&set).with_type(MetricType::Summary);
        let column_count = |name| ColumnCount {
            seen: (0..columns).map(|_| AtomicBool::new(false)).collect(),
            count: metric().counter(name, 0),
        };
        ScanMetrics {
            gpu: GpuMetrics::new(&set, 0),
            pruning: ParquetFileMetrics::new(0, "all", &set),
            cpu_columns_time: metric().subset_time("cpu_columns_time", 0),
            bytes_shared: metric().peak_memory_usage("bytes_shared", 0),
            pruned_by_top_k: metric().counter("row_groups_pruned_top_k", 0),
            on_gpu: column_count("gpu_columns"),
            on_cpu: column_count("cpu_columns"),
            left_gpu: OnceLock::new(),
            set,
        }
    }
}
