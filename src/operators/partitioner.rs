//! Splits the rows of a plan into the partitions of a cluster's shuffle, on whichever processor has them.
//!
//! A key's hash chooses one of [`BUCKETS`], and each partition has a range of those. The device downloads a
//! batch in the order of its buckets, so the host only slices it. Keys that the device does not hash are
//! hashed by DataFusion. That depends on their types alone, and so is the same on every worker.

use std::iter::once;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::Schema;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType, Time,
};
use datafusion::physical_plan::repartition::BatchPartitioner;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::driver::{Batch, BatchStream, stream_batches};
use super::gpu_exec::input;
use super::{Plan, column_at};
use crate::algorithms::{BUCKET_DIGITS, BUCKETS, buckets_on_host};
use crate::columns::ColumnEncoding;
use crate::device::tuning::HASH_KEY_COLUMNS;
use crate::tasks::blocking;

/// A join that does not fit its device cuts its rows by the other digits first.
const DIGIT: usize = BUCKET_DIGITS - 1;

/// The rows of one batch, each piece with the number of its partition. No piece is empty.
pub type Pieces = Vec<(usize, RecordBatch)>;

type PieceStream = BoxStream<'static, Result<Pieces>>;

pub struct Partitioner {
    keys: Vec<usize>,
    partitions: usize,
    /// The encodings of the keys, if the device can hash them.
    encodings: Option<Vec<ColumnEncoding>>,
    rows_on_gpu: Count,
    rows_on_cpu: Count,
}

impl Partitioner {
    /// `keys` are columns of `schema`, at least one.
    pub fn new(
        schema: &Schema,
        keys: Vec<usize>,
        partitions: usize,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Partitioner {
        // The bytes of nested values may differ where the values are equal.
        let is_hashed = |it: &ColumnEncoding| it.keeps_order() && !it.flat_type().is_null();
        let encoding = |key: &usize| {
            ColumnEncoding::payload(schema.field(*key).data_type()).ok().filter(is_hashed)
        };
        let encodings = keys.iter().map(encoding).collect::<Option<Vec<_>>>();
        let encodings = encodings.filter(|all| all.len() <= HASH_KEY_COLUMNS);
        let counter =
            |name| MetricBuilder::new(metrics).with_type(MetricType::Summary).global_counter(name);
        let (rows_on_gpu, rows_on_cpu) =
            (counter("rows_partitioned_on_gpu"), counter("rows_partitioned_on_cpu"));
        Partitioner { keys, partitions, encodings, rows_on_gpu, rows_on_cpu }
    }

    /// Whether any key belongs to `partition`. Some have none if there are more partitions than buckets.
    pub fn can_fill(&self, partition: usize) -> bool {
        self.encodings.is_none() || self.first_bucket(partition) < self.first_bucket(partition + 1)
    }

    fn first_bucket(&self, partition: usize) -> usize {
        (partition * BUCKETS).div_ceil(self.partitions)
    }

    /// Executes each partition of `plan`, and splits its batches.
    pub fn open(
        self: &Arc<Self>,
        plan: &Plan,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<PieceStream>> {
        let sources: Vec<BatchStream> = if self.encodings.is_some() {
            input(plan, context)?.open_all_on_device()?
        } else {
            let all = execute_stream_partitioned(Arc::clone(plan), Arc::clone(context))?;
            all.into_iter().map(|rows| rows.map_ok(Batch::Host).boxed()).collect()
        };
        let batch_rows = context.session_config().batch_size();
        let split = |batches: BatchStream| {
            let own = Arc::clone(self);
            let pieces = batches.and_then(move |batch| Arc::clone(&own).split(batch, batch_rows));
            pieces.try_flatten().boxed()
        };
        Ok(sources.into_iter().map(split).collect())
    }

    /// A batch that the device has no room to order comes down as it is, and the host splits it.
    async fn split(self: Arc<Self>, mut batch: Batch, batch_rows: usize) -> Result<PieceStream> {
        if batch.rows() > 0
            && let Batch::Device(rows) = batch
        {
            let keys = self.keys.clone();
            let order = move || (rows.download_by_bucket(&keys, DIGIT, batch_rows), rows);
            batch = match blocking(order).await? {
                (Ok((download, starts)), rows) => {
                    self.rows_on_gpu.add(rows.rows());
                    let mut slicer = self.slicer(&starts);
                    return Ok(stream_batches(download)
                        .map_ok(move |it| slicer.slice(&it))
                        .boxed());
                }
                (Err(reason), rows) if reason.allows_fallback() => Batch::Device(rows),
                (Err(error), _) => return Err(error.into()),
            };
        }
        Ok(batch.into_host(batch_rows).map(move |batch| self.split_on_host(batch?)).boxed())
    }

    pub fn split_on_host(&self, batch: RecordBatch) -> Result<Pieces> {
        self.rows_on_cpu.add(batch.num_rows());
        let Some(encodings) = &self.encodings else {
            let keys = self.keys.iter().map(|key| column_at(&batch.schema(), *key)).collect();
            let mut stock =
                BatchPartitioner::new_hash_partitioner(keys, self.partitions, Time::new())?;
            return stock.partition_iter(batch)?.collect();
        };
        let keys = encodings.iter().zip(&self.keys).map(|(it, key)| it.flatten(batch.column(*key)));
        let (rows, starts) =
            counting_sort(&buckets_on_host(&keys.collect::<Result<Vec<_>, _>>()?, DIGIT));
        Ok(self.slicer(&starts).slice(&take_record_batch(&batch, &UInt32Array::from(rows))?))
    }

    /// `starts` has the first row of each bucket, and last the number of rows.
    fn slicer(&self, starts: &[u32]) -> Slicer {
        let ends = (1..=self.partitions).map(|next| starts[self.first_bucket(next)] as usize);
        Slicer { ends: ends.collect(), done: 0 }
    }
}

/// The rows in the stable order of their `buckets`, and where each bucket begins in that, and last its length.
fn counting_sort(buckets: &[usize]) -> (Vec<u32>, Vec<u32>) {
    let mut sizes = [0; BUCKETS];
    buckets.iter().for_each(|bucket| sizes[*bucket] += 1);
    let ends = sizes.iter().scan(0, |end, size| {
        *end += size;
        Some(*end)
    });
    let starts: Vec<u32> = once(0).chain(ends).collect();
    let (mut rows, mut next) = (vec![0; buckets.len()], starts.clone());
    for (row, bucket) in (0..).zip(buckets) {
        rows[next[*bucket] as usize] = row;
        next[*bucket] += 1;
    }
    (rows, starts)
}

/// Cuts rows that are in the order of their partitions, as they come batch after batch.
struct Slicer {
    /// The row at which each partition ends.
    ends: Vec<usize>,
    done: usize,
}

impl Slicer {
    fn slice(&mut self, batch: &RecordBatch) -> Pieces {
        let (first, mut pieces) = (self.done, Vec::new());
        while self.done < first + batch.num_rows() {
            let partition = self.ends.partition_point(|end| *end <= self.done);
            let end = self.ends[partition].min(first + batch.num_rows());
            pieces.push((partition, batch.slice(self.done - first, end - self.done)));
            self.done = end;
        }
        pieces
    }
}
