//! Drives a sink whose rows do not fit the device, but can be scanned again. It does its whole work on one
//! range of keys after another, so no row goes to the host.
//!
//! ```text
//! link     survey | scan for range 1 | scan for range 2 | scan for range 3 |
//! output                             | range 1          | range 2          | range 3
//! ```

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::metrics::Count;
use futures::{StreamExt, TryStreamExt, stream};

use super::batch::{Batch, BatchStream, Consumer};
use super::collect::{Collect, Collecting};
use super::partition::{Driver, Rescannable};
use super::runtime_filter::{BuildKeys, RuntimeFilter};
use super::start::Admission;
use super::transform::Transform;
use crate::exec::{KeyRange, SinkState};
use crate::operators::settings::Settings;
use crate::tasks::join;

impl Collecting {
    /// The results of all `ranges` in turn. The `sink` has no rows, and tells what memory its devices have.
    pub(super) fn by_key_ranges(
        self: Arc<Self>,
        input: Rescannable,
        ranges: Vec<KeyRange>,
        sink: Arc<SinkState>,
        admission: Admission,
    ) -> BatchStream {
        self.driver.counter("key_ranges").add(ranges.len());
        let (copies, rows_on_cpu) =
            (self.collect.plan.step().peak_copies(), self.driver.counter("rows_evaluated_on_cpu"));
        let start = Arc::new(move |range: KeyRange| {
            let _until_the_end = &admission;
            let (collect, rows_on_cpu) = (Arc::clone(&self.collect), rows_on_cpu.clone());
            let (collecting, input) = (self.of_range(&range), input.clone());
            let selecting = Arc::new(Selecting { collect, range, rows_on_cpu });
            SpawnedTask::spawn(collecting.process_range(input, selecting))
        });
        let first = (ranges.into_iter().peekable(), None);
        let outputs = stream::try_unfold(first, move |(mut ranges, started)| {
            let (start, sink) = (Arc::clone(&start), Arc::clone(&sink));
            async move {
                let Some(task) = started.or_else(|| ranges.next().map(&*start)) else {
                    return Result::<_>::Ok(None);
                };
                let output = join(task).await??;
                let fits =
                    |next: &KeyRange| copies * next.weight as f64 <= sink.free_bytes() as f64;
                let started = ranges.next_if(fits).map(&*start);
                Ok(Some((output, (ranges, started))))
            }
        });
        outputs.try_flatten().boxed()
    }

    /// The same sink for the rows of one `range`, which need no trial.
    fn of_range(&self, range: &KeyRange) -> Arc<Collecting> {
        let all = &self.driver.settings;
        let expected_rows = if range.rows > 0 { range.rows } else { all.expected_rows };
        let settings = Settings { expected_rows, decision: None, ..all.clone() };
        Arc::new(Collecting {
            driver: Driver { settings, ..self.driver.clone() },
            as_consumer: Consumer::new(self.collect.takes_all_partitions),
            rescannable: None,
            ..self.clone()
        })
    }

    async fn process_range(
        self: Arc<Self>,
        input: Rescannable,
        selecting: Arc<Selecting>,
    ) -> Result<BatchStream> {
        let mut inputs = self.open(&*input.open, &Vec::from_iter(selecting.pruning()))?;
        if !selecting.range.has_all_rows() {
            let select = |batches| self.driver.transform(batches, Arc::clone(&selecting) as _);
            inputs = inputs.into_iter().map(select).collect();
        }
        // The query has been admitted already.
        self.process(inputs, true).await
    }
}

/// Keeps the rows of one range.
struct Selecting {
    collect: Arc<Collect>,
    range: KeyRange,
    rows_on_cpu: Count,
}

impl Selecting {
    /// A filter by which the scans can skip the row groups that have no row in the range.
    fn pruning(&self) -> Option<RuntimeFilter> {
        let (column, keys) = (self.collect.first_key_column?, BuildKeys::default());
        let extremes = self.range.integer_range(&self.collect.plan)?;
        keys.ranges.get_or_init(|| vec![Some(extremes)]);
        Some(RuntimeFilter { columns: vec![column], keys: Arc::new(keys) })
    }
}

impl Transform for Selecting {
    fn on_gpu(&self, input: &[Batch]) -> crate::Result<Option<Vec<Batch>>> {
        let [Batch::Device(rows)] = input else { return Ok(None) };
        let selected = self.range.select_on_device(&self.collect.plan, rows)?;
        Ok(Some(Vec::from_iter(selected.map(Batch::Device))))
    }

    fn on_cpu(&self, batch: RecordBatch) -> Result<RecordBatch> {
        self.rows_on_cpu.add(batch.num_rows());
        let keys = evaluate_expressions_to_arrays(&self.collect.keys, &batch)?;
        Ok(self.range.select_on_host(&self.collect.plan, &batch, &keys)?)
    }
}
