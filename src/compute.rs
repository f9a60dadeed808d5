//! Sorts on Arrow data, for programs that do not use DataFusion.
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

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader, UInt32Array};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;

pub use crate::algorithms::SortKey;
use crate::device::{Resources, Stream};
use crate::error::Result;
use crate::pipeline::{Intake, KeySource, SortJob, SortPlan};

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
        let job = self.load(batch.schema(), [Ok(batch.clone())], keys, limit, Shed::Yes)?;
        let parcels = job.finish_to_host(usize::MAX, |_| Ok(()))?.into_iter().flatten();
        let mut batches = parcels.collect::<Result<Vec<_>>>()?.concat();
        Ok(if batches.len() == 1 {
            batches.remove(0)
        } else {
            concat_batches(&batch.schema(), &batches)?
        })
    }

    /// The positions in `batch` of the rows that [`Self::sort`] would return. Only the key columns
    /// go to the device.
    pub fn sort_to_indices(
        &self,
        batch: &RecordBatch,
        keys: &[SortKey],
        limit: Option<usize>,
    ) -> Result<UInt32Array> {
        let batch = batch.project(&keys.iter().map(|key| key.column).collect::<Vec<_>>())?;
        let keys: Vec<_> =
            keys.iter().zip(0..).map(|(key, column)| SortKey { column, ..*key }).collect();
        let job = self.load(batch.schema(), [Ok(batch)], &keys, limit, Shed::No)?;
        Ok(job.finish_to_indices()?.unwrap_or_default().into())
    }

    /// Reads all of `input`, and returns a reader of the sorted rows, which downloads them as they
    /// are read. With a `limit`, it needs memory for only a few times that many rows.
    pub fn sort_stream<R: RecordBatchReader>(
        &self,
        input: R,
        keys: &[SortKey],
        limit: Option<usize>,
    ) -> Result<impl RecordBatchReader + Send + use<R>> {
        let schema = input.schema();
        let job = self.load(schema.clone(), input, keys, limit, Shed::Yes)?;
        let batches =
            job.finish_to_host(BATCH_ROWS, |_| Ok(()))?.into_iter().flatten().flat_map(|parcel| {
                match parcel {
                    Ok(batches) => batches.into_iter().map(Ok).collect(),
                    Err(error) => vec![Err(ArrowError::ExternalError(Box::new(error)))],
                }
            });
        Ok(RecordBatchIterator::new(batches, schema))
    }

    fn load(
        &self,
        schema: SchemaRef,
        batches: impl IntoIterator<Item = Result<RecordBatch, ArrowError>>,
        keys: &[SortKey],
        limit: Option<usize>,
        shed: Shed,
    ) -> Result<Arc<SortJob>> {
        let plan = SortPlan::new(schema.clone(), &key_sources(&schema, keys)?, limit)?;
        let job = SortJob::start(Arc::new(plan), self.resources, None)?;
        let mut intake = Intake::new(Arc::clone(&job), 0);
        for batch in batches.into_iter().take_while(|_| limit != Some(0)) {
            let batch = batch?.with_schema(schema.clone())?;
            let keys: Vec<_> =
                keys.iter().map(|key| Arc::clone(batch.column(key.column))).collect();
            intake.push(&batch, &keys)?;
            while intake.is_full() {
                intake.advance()?;
                if let Shed::Yes = shed {
                    job.shed()?;
                }
            }
        }
        while !intake.is_empty() {
            intake.advance()?;
        }
        Ok(job)
    }
}

/// Whether a top-k may drop rows as they arrive, which loses their positions.
enum Shed {
    Yes,
    No,
}

fn key_sources(schema: &SchemaRef, keys: &[SortKey]) -> Result<Vec<KeySource>, ArrowError> {
    if keys.is_empty() {
        return Err(ArrowError::InvalidArgumentError("a sort needs at least one key".to_string()));
    }
    let columns = schema.project(&keys.iter().map(|key| key.column).collect::<Vec<_>>())?;
    let source = |(key, field): (&SortKey, &arrow::datatypes::FieldRef)| KeySource {
        column: Some(key.column),
        data_type: field.data_type().clone(),
        options: key.options,
    };
    Ok(keys.iter().zip(columns.fields()).map(source).collect())
}
