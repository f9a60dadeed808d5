//! Sorts of a batch, of a stream, and within segments.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader, UInt32Array};
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;

use super::{Gpu, SortKey, checked, columns_of, feed, invalid};
use crate::columns::ColumnCategories;
use crate::error::Result;
use crate::exec::{
    OutputTarget, SegmentedSort, Shard, SinkOutput, SinkPlan, SinkState, Sizing, Unlimited, machine,
};

/// The rows in each batch of a sorted stream.
const BATCH_ROWS: usize = 8192;

impl SortKey {
    /// A key that sorts by the column at position `column` in the batch.
    pub const fn new(column: usize, options: SortOptions) -> SortKey {
        SortKey { column, options }
    }
}

impl Gpu {
    /// The rows of `batch` in the order of `keys`, or the first `limit` of them.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use arrow::{array::*, compute::SortOptions};
    /// # use sortie::compute::{Gpu, SortKey};
    /// let values: ArrayRef = Arc::new(Int32Array::from(vec![1, 3, 2]));
    /// let batch = RecordBatch::try_from_iter([("v", values)])?;
    /// let keys = [SortKey::new(0, SortOptions::default().desc())];
    /// let first_two = Gpu::open(0)?.sort(&batch, &keys, Some(2))?;
    /// assert_eq!(first_two["v"].as_ref(), &Int32Array::from(vec![3, 2]));
    /// # Ok::<(), sortie::Error>(())
    /// ```
    pub fn sort(
        &self,
        batch: &RecordBatch,
        keys: &[SortKey],
        limit: Option<usize>,
    ) -> Result<RecordBatch> {
        let plan = sort_plan(batch.schema(), keys, limit)?;
        with_categories_of(
            batch,
            self.load(plan, [Ok(batch.clone())], keys, true)?.finish_to_batch()?,
        )
    }

    /// The positions in `batch` of the rows that [`Self::sort`] would return. Only the key columns
    /// go to the device.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use arrow::{array::*, compute::SortOptions};
    /// # use sortie::compute::{Gpu, SortKey};
    /// let values: ArrayRef = Arc::new(StringArray::from(vec!["b", "a", "b"]));
    /// let batch = RecordBatch::try_from_iter([("v", values)])?;
    /// let keys = [SortKey::new(0, SortOptions::default())];
    /// assert_eq!(Gpu::open(0)?.sort_to_indices(&batch, &keys, None)?.values(), &[1, 0, 2]);
    /// # Ok::<(), sortie::Error>(())
    /// ```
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
    /// not fit the device wait in host memory, as sorted runs. A failure while they are read is an
    /// [`ArrowError::ExternalError`] that holds an [`Error`](crate::Error).
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use arrow::{array::*, compute::SortOptions};
    /// # use sortie::compute::{Gpu, SortKey};
    /// let values: ArrayRef = Arc::new(Int32Array::from(vec![2, 1]));
    /// let batch = RecordBatch::try_from_iter([("v", values)])?;
    /// let input = RecordBatchIterator::new([Ok(batch.clone()), Ok(batch.clone())], batch.schema());
    /// let keys = [SortKey::new(0, SortOptions::default())];
    /// let sorted = Gpu::open(0)?.sort_stream(input, &keys, None)?.collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!(sorted[0]["v"].as_ref(), &Int32Array::from(vec![1, 1, 2, 2]));
    /// # Ok::<(), sortie::Error>(())
    /// ```
    pub fn sort_stream(
        &self,
        input: impl RecordBatchReader,
        keys: &[SortKey],
        limit: Option<usize>,
    ) -> Result<Box<dyn RecordBatchReader + Send>> {
        let schema = input.schema();
        let plan = sort_plan(schema.clone(), keys, limit)?;
        let sizing = Sizing::plain(machine(self.resources.device, None)?, &plan);
        let sink =
            SinkState::start(Arc::new(plan), &[self.resources], sizing, Arc::new(Unlimited))?;
        let categories = ColumnCategories::of(&schema);
        let input =
            input.map(|batch| batch.and_then(|batch| categories.note(&batch).map(|()| batch)));
        feed(&sink.shards[0], input, keys, true)?;
        let target = OutputTarget {
            on_device: false,
            is_streamed: false,
            batch_rows: BATCH_ROWS,
            expands_views: false,
        };
        let outputs = Arc::new(sink).finish(target)?;
        let batches =
            outputs.flat_map(|portion| match portion.and_then(SinkOutput::into_batches) {
                Ok(SinkOutput::Pending) => Vec::new(),
                Ok(SinkOutput::Host(batches)) => batches.into_iter().map(Ok).collect(),
                Ok(SinkOutput::Device(_)) => unreachable!("the rows are wanted on the host"),
                Ok(SinkOutput::Remainder { reason: error, .. }) | Err(error) => {
                    vec![Err(ArrowError::ExternalError(Box::new(error)))]
                }
            });
        let batches = batches.map(move |batch| categories.restore(batch?));
        Ok(Box::new(RecordBatchIterator::new(batches, schema)))
    }

    /// Sorts the rows within each segment `offsets[i]..offsets[i + 1]`, and leaves the segments
    /// where they are. `offsets` ascends from 0 to the number of rows.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use arrow::{array::*, compute::SortOptions};
    /// # use sortie::compute::{Gpu, SortKey};
    /// let values: ArrayRef = Arc::new(Int32Array::from(vec![9, 7, 8, 2, 1]));
    /// let batch = RecordBatch::try_from_iter([("v", values)])?;
    /// let keys = [SortKey::new(0, SortOptions::default())];
    /// let sorted = Gpu::open(0)?.sort_segments(&batch, &keys, &[0, 3, 5])?;
    /// assert_eq!(sorted["v"].as_ref(), &Int32Array::from(vec![7, 8, 9, 1, 2]));
    /// # Ok::<(), sortie::Error>(())
    /// ```
    pub fn sort_segments(
        &self,
        batch: &RecordBatch,
        keys: &[SortKey],
        offsets: &[u32],
    ) -> Result<RecordBatch> {
        with_categories_of(
            batch,
            self.load_segments(batch.clone(), keys, offsets)?.finish_to_batch()?,
        )
    }

    /// The positions in `batch` of the rows that [`Self::sort_segments`] would return.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use arrow::{array::*, compute::SortOptions};
    /// # use sortie::compute::{Gpu, SortKey};
    /// let values: ArrayRef = Arc::new(Int32Array::from(vec![9, 7, 8, 2, 1]));
    /// let batch = RecordBatch::try_from_iter([("v", values)])?;
    /// let keys = [SortKey::new(0, SortOptions::default())];
    /// let order = Gpu::open(0)?.sort_segments_to_indices(&batch, &keys, &[0, 3, 5])?;
    /// assert_eq!(order.values(), &[1, 2, 0, 4, 3]);
    /// # Ok::<(), sortie::Error>(())
    /// ```
    pub fn sort_segments_to_indices(
        &self,
        batch: &RecordBatch,
        keys: &[SortKey],
        offsets: &[u32],
    ) -> Result<UInt32Array> {
        let (batch, keys) = only_keys(batch, keys)?;
        Ok(self.load_segments(batch, &keys, offsets)?.finish_to_indices()?.into())
    }

    fn load_segments(
        &self,
        batch: RecordBatch,
        keys: &[SortKey],
        offsets: &[u32],
    ) -> Result<Arc<Shard>> {
        let sink = Arc::new(SegmentedSort(checked(offsets, batch.num_rows())?.into()));
        self.load(sort_plan(batch.schema(), keys, None)?.with_sink(sink), [Ok(batch)], keys, false)
    }
}

fn sort_plan(schema: SchemaRef, keys: &[SortKey], limit: Option<usize>) -> Result<SinkPlan> {
    if keys.is_empty() {
        return Err(invalid("a sort needs at least one key".to_string()));
    }
    SinkPlan::by_columns(schema, keys, limit)
}

fn with_categories_of(input: &RecordBatch, sorted: RecordBatch) -> Result<RecordBatch> {
    let categories = ColumnCategories::of(input.schema_ref());
    categories.note(input)?;
    Ok(categories.restore(sorted)?)
}

/// Projects `batch` to its key columns, and renumbers `keys` to match.
fn only_keys(batch: &RecordBatch, keys: &[SortKey]) -> Result<(RecordBatch, Vec<SortKey>)> {
    let renumbered = keys.iter().zip(0..).map(|(key, column)| SortKey { column, ..*key });
    Ok((batch.project(&columns_of(keys))?, renumbered.collect()))
}
