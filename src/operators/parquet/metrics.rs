//! What EXPLAIN ANALYZE shows of a Parquet scan. Its partitions share one set of counters.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::datasource::physical_plan::ParquetFileMetrics;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, Gauge, MetricBuilder, MetricType, Time,
};

use crate::operators::driver::{CacheMetrics, GpuMetrics};

pub struct ScanMetrics {
    pub set: ExecutionPlanMetricsSet,
    /// Upload time runs from asking for a batch's column chunks until all are queued on the link,
    /// and device time from then until they are decoded. Both are summed over overlapping batches.
    pub gpu: GpuMetrics,
    /// The stock scan's pruning metrics, summed over all files.
    pub pruning: ParquetFileMetrics,
    /// The time that the CPU spends on the columns of a device batch that the GPU cannot decode.
    pub cpu_columns_time: Time,
    pub bytes_shared: Gauge,
    /// The part of the uploaded bytes that was on its way before the scan asked for it.
    pub bytes_read_ahead: Gauge,
    pub cache: Option<CacheMetrics>,
    /// Row groups that were found to hold none of a top-k's rows, before all columns were read.
    pub pruned_by_top_k: Count,
    /// Row groups outside the range of a join's keys, and rows that were looked up among those keys.
    pub pruned_by_join: Count,
    pub tested_by_join: Count,
    pub on_gpu: ColumnCount,
    pub on_cpu: ColumnCount,
    /// The reason why the CPU decoded the whole scan, or the rest of it.
    pub left_gpu: OnceLock<String>,
}

/// Counts the distinct columns of which one side, the GPU or the CPU, decoded any rows.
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
    pub fn new(columns: usize, is_cached: bool) -> ScanMetrics {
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
            bytes_read_ahead: metric().peak_memory_usage("bytes_read_ahead", 0),
            cache: is_cached.then(|| CacheMetrics::new(&set, 0)),
            pruned_by_top_k: metric().counter("row_groups_pruned_top_k", 0),
            pruned_by_join: metric().counter("row_groups_pruned_join", 0),
            tested_by_join: metric().counter("rows_tested_by_join", 0),
            on_gpu: column_count("gpu_columns"),
            on_cpu: column_count("cpu_columns"),
            left_gpu: OnceLock::new(),
            set,
        }
    }
}

/// The metrics of a filter within the scan.
pub struct FilterMetrics {
    pub rows_on_gpu: Count,
    pub rows_on_cpu: Count,
    pub rows_dropped: Count,
    /// The dictionary entries on which a conjunct was evaluated in place of their rows.
    pub entries_evaluated: Count,
    /// The pages that were uploaded, but not decompressed, since none of their rows passed.
    pub pages_skipped: Count,
}

impl FilterMetrics {
    pub fn new(set: &ExecutionPlanMetricsSet) -> FilterMetrics {
        let counter =
            |name| MetricBuilder::new(set).with_type(MetricType::Summary).counter(name, 0);
        FilterMetrics {
            rows_on_gpu: counter("rows_evaluated_on_gpu"),
            rows_on_cpu: counter("rows_evaluated_on_cpu"),
            rows_dropped: counter("rows_dropped"),
            entries_evaluated: counter("entries_evaluated"),
            pages_skipped: counter("pages_skipped"),
        }
    }
}
