//! Sorts, segmented sorts, prefix scans and breadth-first search on Arrow data, for programs that do
//! not use DataFusion.
//!
//! These run on the GPU or return an error; there is no CPU fallback. All sorts are stable, and
//! order values as Arrow's own do.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::array::{Int32Array, RecordBatch};
//! use sortie::compute::{Gpu, SortKey};
//!
//! let batch = RecordBatch::try_from_iter([("n", Arc::new(Int32Array::from(vec![3, 1, 2])) as _)])?;
//! let by_n = [SortKey { column: 0, options: Default::default() }];
//!
//! let gpu = Gpu::open(0)?.with_memory_limit(1 << 30);
//! assert_eq!(gpu.sort_to_indices(&batch, &by_n, None)?.values(), &[1, 2, 0]);
//! assert_eq!(gpu.sort(&batch, &by_n, Some(2))?.column(0).as_ref(), &Int32Array::from(vec![1, 2]));
//! # Ok::<(), sortie::Error>(())
//! ```

mod bfs;

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader, UInt32Array};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;

pub use self::bfs::BfsOptions;
use crate::algorithms::Scan;
pub use crate::algorithms::{ScanOperator, SortKey};
use crate::device::kernels::Prefixes;
use crate::device::{Resources, Stream};
use crate::error::Result;
use crate::pipeline::{
    Intake, Job, JobPlan, Pacing, Portion, Team, Unlimited, Wish, Work, machine,
};

/// The rows in each batch of a sorted stream.
const BATCH_ROWS: usize = 8192;

/// A device, and how much memory work on it may take. Its methods block until they are done, and
/// may be called from several threads at once.
#[derive(Clone, Debug)]
pub struct Gpu {
    resources: Resources,
}

impl Gpu {
    /// Opens the device of this number, as CUDA counts them.
    pub fn open(device: usize) -> Result<Gpu> {
        let resources = Resources { device, ..Resources::default() };
        Stream::open(resources).map(|_| Gpu { resources })
    }

    /// Fails work that would take this process's memory on the device past `bytes`. The default is
    /// nine tenths of what was free when the device was first opened.
    pub fn with_memory_limit(mut self, bytes: usize) -> Gpu {
        self.resources.memory_limit = Some(bytes);
        self
    }

    /// Uses slower, pageable memory once this process's pinned memory, results included, reaches
    /// `bytes`. The default is a quarter of the host's memory.
    pub fn with_pinned_limit(mut self, bytes: usize) -> Gpu {
        self.resources.pinned_limit = Some(bytes);
        self
    }

    /// The rows of `batch` in the order of `keys`, or the first `limit` of them.
    pub fn sort(
        &self,
        batch: &RecordBatch,
        keys: &[SortKey],
        limit: Option<usize>,
    ) -> Result<RecordBatch> {
        let plan = sort_plan(batch.schema(), keys, limit)?;
        self.load(plan, [Ok(batch.clone())], keys, true)?.finish_to_batch()
    }

    /// The positions in `batch` of the rows that [`Self::sort`] would return. Only the key columns
    /// go to the device.
    pub fn sort_to_indices(
        &self,
        batch: &RecordBatch,
        keys: &[SortKey],
        limit: Option<usize>,
    ) -> Result<UInt32Array> {
        let (batch, keys) = only_keys(batch, keys)?;
        let plan = sort_plan(batch.schema(), &keys, limit)?;
        Ok(self.load(plan, [Ok(batch)], &keys, false)?.finish_to_indices()?.into())
    }

    /// Reads all of `input`, and returns a reader of the sorted rows, which downloads them as they
    /// are read. With a `limit`, it needs memory for only a few times that many rows. Rows that do
    /// not fit the device wait in host memory, as sorted runs.
    pub fn sort_stream<R: RecordBatchReader>(
        &self,
        input: R,
        keys: &[SortKey],
        limit: Option<usize>,
    ) -> Result<impl RecordBatchReader + Send + use<R>> {
        let schema = input.schema();
        let plan = sort_plan(schema.clone(), keys, limit)?;
        let pacing = Pacing::plain(machine(self.resources.device, None)?, &plan);
        let team = Team::start(Arc::new(plan), &[self.resources], pacing, Arc::new(Unlimited))?;
        feed(&team.jobs[0], input, keys, true)?;
        let portions = team.finish(Wish { on_device: false, batch_rows: BATCH_ROWS })?;
        let batches = portions.flat_map(|portion| match portion.and_then(Portion::into_batches) {
            Ok(Portion::Nothing) => Vec::new(),
            Ok(Portion::Host(batches)) => batches.into_iter().map(Ok).collect(),
            Ok(Portion::Device(_)) => unreachable!("the rows are wished for on the host"),
            Ok(Portion::Rest { reason: error, .. }) | Err(error) => {
                vec![Err(ArrowError::ExternalError(Box::new(error)))]
            }
        });
        Ok(RecordBatchIterator::new(batches, schema))
    }

    /// Sorts the rows within each segment `offsets[i]..offsets[i + 1]`, and leaves the segments
    /// where they are. `offsets` ascends from 0 to the number of rows.
    pub fn sort_segments(
        &self,
        batch: &RecordBatch,
        keys: &[SortKey],
        offsets: &[u32],
    ) -> Result<RecordBatch> {
        self.load_segments(batch.clone(), keys, offsets)?.finish_to_batch()
    }

    /// The positions in `batch` of the rows that [`Self::sort_segments`] would return.
    pub fn sort_segments_to_indices(
        &self,
        batch: &RecordBatch,
        keys: &[SortKey],
        offsets: &[u32],
    ) -> Result<UInt32Array> {
        let (batch, keys) = only_keys(batch, keys)?;
        Ok(self.load_segments(batch, &keys, offsets)?.finish_to_indices()?.into())
    }

    /// The running sum, minimum or other fold of `values`, of the same type. Floats come out the
    /// same on every run, though they may round differently from a serial sum.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use arrow::array::{ArrayRef, Int64Array};
    /// use sortie::compute::{Gpu, ScanOperator, ScanOptions};
    ///
    /// let values: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 3, 10, 20]));
    /// let options = ScanOptions::default().exclusive().within(&[0, 3, 5]);
    /// let sums = Gpu::open(0)?.scan(&values, ScanOperator::Sum, options)?;
    /// assert_eq!(sums.as_ref(), &Int64Array::from(vec![0, 1, 3, 0, 10]));
    /// # Ok::<(), sortie::Error>(())
    /// ```
    pub fn scan(
        &self,
        values: &ArrayRef,
        operator: ScanOperator,
        options: ScanOptions,
    ) -> Result<ArrayRef> {
        let batch = RecordBatch::try_from_iter_with_nullable([("", Arc::clone(values), true)])?;
        let (plan, data_type) = (JobPlan::new(batch.schema(), &[], None)?, values.data_type());
        let carrier = &plan.payload.columns[0];
        let is_defined = match operator {
            ScanOperator::Sum => {
                data_type.is_integer() || data_type.is_decimal() || *data_type == DataType::Float64
            }
            ScanOperator::Min | ScanOperator::Max => carrier.keeps_order(),
            ScanOperator::BitAnd | ScanOperator::BitOr | ScanOperator::BitXor => {
                data_type.is_integer()
            }
        };
        if !is_defined {
            return Err(invalid(format!("there is no {operator:?} scan of {data_type}")));
        }
        let offsets = match options.offsets {
            Some(offsets) => checked(offsets, values.len())?.to_vec(),
            None => vec![0, values.len() as u32],
        };
        let null = carrier.flatten(&new_null_array(data_type, 1))?;
        let scan = Scan { operator, prefixes: options.prefixes, offsets, null };
        let job = self.load(plan.with_work(Work::Scan(Arc::new(scan))), [Ok(batch)], &[], false)?;
        Ok(Arc::clone(job.finish_to_batch()?.column(0)))
    }

    fn load_segments(
        &self,
        batch: RecordBatch,
        keys: &[SortKey],
        offsets: &[u32],
    ) -> Result<Arc<Job>> {
        let work = Work::SortSegments(checked(offsets, batch.num_rows())?.into());
        self.load(sort_plan(batch.schema(), keys, None)?.with_work(work), [Ok(batch)], keys, false)
    }

    fn load(
        &self,
        plan: JobPlan,
        batches: impl IntoIterator<Item = Result<RecordBatch, ArrowError>>,
        keys: &[SortKey],
        shed: bool,
    ) -> Result<Arc<Job>> {
        let pacing = Pacing::plain(machine(self.resources.device, None)?, &plan);
        let job = Job::start(Arc::new(plan), self.resources, pacing)?;
        feed(&job, batches, keys, shed).map(|()| job)
    }
}

fn feed(
    job: &Arc<Job>,
    batches: impl IntoIterator<Item = Result<RecordBatch, ArrowError>>,
    keys: &[SortKey],
    shed: bool,
) -> Result<()> {
    let batches = batches.into_iter().take_while(|_| job.plan.limit > 0);
    let batches = batches.map(|batch| Ok(batch?.with_schema(job.plan.payload.schema.clone())?));
    Intake::send_all(job, batches, &columns_of(keys), shed)
}

/// Which prefixes [`Gpu::scan`] gives. By default, each row's is over all rows up to and including
/// itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScanOptions<'a> {
    prefixes: Prefixes,
    offsets: Option<&'a [u32]>,
}

impl<'a> ScanOptions<'a> {
    /// Leaves each row's own value out.
    pub fn exclusive(mut self) -> Self {
        self.prefixes.exclusive = true;
        self
    }

    /// Runs from the last row to the first.
    pub fn backward(mut self) -> Self {
        self.prefixes.backward = true;
        self
    }

    /// Starts afresh in each segment `offsets[i]..offsets[i + 1]`. `offsets` ascends from 0 to the
    /// number of rows.
    pub fn within(self, offsets: &'a [u32]) -> Self {
        ScanOptions { offsets: Some(offsets), ..self }
    }
}

fn invalid(problem: String) -> crate::Error {
    ArrowError::InvalidArgumentError(problem).into()
}

fn checked(offsets: &[u32], rows: usize) -> Result<&[u32]> {
    let spans_all =
        offsets.first() == Some(&0) && offsets.last().is_some_and(|end| *end as usize == rows);
    match spans_all && offsets.is_sorted() {
        true => Ok(offsets),
        false => Err(invalid(format!("offsets must ascend from 0 to the number of rows, {rows}"))),
    }
}

fn sort_plan(schema: SchemaRef, keys: &[SortKey], limit: Option<usize>) -> Result<JobPlan> {
    if keys.is_empty() {
        return Err(invalid("a sort needs at least one key".to_string()));
    }
    JobPlan::by_columns(schema, keys, limit)
}

fn columns_of(keys: &[SortKey]) -> Vec<usize> {
    keys.iter().map(|key| key.column).collect()
}

/// The key columns of `batch`, and the keys as they refer to those.
fn only_keys(batch: &RecordBatch, keys: &[SortKey]) -> Result<(RecordBatch, Vec<SortKey>)> {
    let renumbered = keys.iter().zip(0..).map(|(key, column)| SortKey { column, ..*key });
    Ok((batch.project(&columns_of(keys))?, renumbered.collect()))
}
