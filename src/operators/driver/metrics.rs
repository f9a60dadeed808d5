//! What EXPLAIN ANALYZE shows of a GPU operator.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, Gauge, MetricBuilder, MetricType, Time,
};

use crate::device::Stream;
use crate::exec::{Lookup, SinkState};

#[derive(Clone)]
pub struct GpuMetrics {
    pub baseline: BaselineMetrics,
    /// The time from the start until the last row is on the device, waits for the input included.
    pub upload_time: Time,
    /// The time from the last upload to the start of the output.
    pub device_time: Time,
    /// The time of gathering and downloading, while the consumer waited for it.
    pub download_time: Time,
    /// The cost model's sum of the three.
    predicted_time: Time,
    pub cpu_fallbacks: Count,
    output_bytes: Count,
    /// The sorted runs that waited on the host; none if the rows fitted.
    runs: Count,
    /// The ranges of keys that were worked on and downloaded in turn; none if all rows were at once.
    pipelined_ranges: Count,
    devices: Gauge,
    /// The bytes that went from one device to another.
    bytes_swapped: Gauge,
    bytes_uploaded: Gauge,
    bytes_downloaded: Gauge,
    peak_device_memory: Gauge,
}

impl GpuMetrics {
    pub fn new(set: &ExecutionPlanMetricsSet, partition: usize) -> GpuMetrics {
        let metric = || MetricBuilder::new(set).with_type(MetricType::Summary);
        // The one kind of named metric that prints as a size.
        let size = |name| metric().peak_memory_usage(name, partition);
        GpuMetrics {
            baseline: BaselineMetrics::new(set, partition),
            upload_time: metric().subset_time("upload_time", partition),
            device_time: metric().subset_time("device_time", partition),
            download_time: metric().subset_time("download_time", partition),
            predicted_time: metric().subset_time("predicted_time", partition),
            cpu_fallbacks: metric().counter("cpu_fallbacks", partition),
            output_bytes: metric().output_bytes(partition),
            runs: metric().counter("runs", partition),
            pipelined_ranges: metric().counter("pipelined_ranges", partition),
            devices: metric().gauge("devices", partition),
            bytes_swapped: size("bytes_swapped"),
            bytes_uploaded: size("bytes_uploaded"),
            bytes_downloaded: size("bytes_downloaded"),
            peak_device_memory: size("peak_device_memory"),
        }
    }

    pub fn predict(&self, seconds: f64) {
        self.predicted_time.add_duration(Duration::from_secs_f64(seconds.min(1e9)));
    }

    /// DataFusion's own way looks for buffers that arrays share, which costs as much as the link
    /// does for the batch. Ours share none.
    pub fn record_batch(&self, batch: &RecordBatch) {
        self.baseline.record_output(batch.num_rows());
        self.baseline.output_batches().add(1);
        self.output_bytes
            .add(batch.columns().iter().map(|array| array.get_buffer_memory_size()).sum());
    }

    /// As [`Self::count`], and adds the duration to a stage's `time`.
    pub fn measure<T>(&self, time: &Time, stream: &Stream, work: impl FnOnce() -> T) -> T {
        let _timer = time.timer();
        self.count(stream, work)
    }

    /// As [`Self::measure`], on all the devices of `sink`.
    pub fn measure_all<T>(&self, time: &Time, sink: &SinkState, work: impl FnOnce() -> T) -> T {
        let outcome = self.measure(time, &sink.shards[0].stream, work);
        sink.shards[1..].iter().for_each(|shard| self.count(&shard.stream, || ()));
        outcome
    }

    pub fn count_sink(&self, sink: &SinkState) {
        self.runs.add(sink.run_count.load(Relaxed));
        self.pipelined_ranges.add(sink.range_count.load(Relaxed));
        self.devices.set_max(sink.shards.len());
    }

    /// Runs `work`, and takes over the counts of what `stream` has moved.
    pub fn count<T>(&self, stream: &Stream, work: impl FnOnce() -> T) -> T {
        let timer = self.baseline.elapsed_compute().timer();
        let outcome = work();
        drop(timer);
        let usage = stream.usage();
        self.bytes_uploaded.add(usage.uploaded.swap(0, Relaxed));
        self.bytes_downloaded.add(usage.downloaded.swap(0, Relaxed));
        self.bytes_swapped.add(usage.swapped.swap(0, Relaxed));
        self.peak_device_memory.set_max(usage.peak.load(Relaxed));
        outcome
    }
}

/// How a scan has fared in the cache. A hit or a miss is one column of one part of the table.
pub struct CacheMetrics {
    hits: Count,
    misses: Count,
    bytes_from_cache: Gauge,
}

impl CacheMetrics {
    pub fn new(set: &ExecutionPlanMetricsSet, partition: usize) -> CacheMetrics {
        let metric = || MetricBuilder::new(set).with_type(MetricType::Summary);
        CacheMetrics {
            hits: metric().counter("cache_hits", partition),
            misses: metric().counter("cache_misses", partition),
            bytes_from_cache: metric().peak_memory_usage("bytes_from_cache", partition),
        }
    }

    pub fn record(&self, lookup: &Lookup) {
        self.hits.add(lookup.hits().count());
        self.misses.add(lookup.misses().count());
        self.bytes_from_cache.add(lookup.hits().sum());
    }
}
