//! Drives a sink whose rows do not fit the device, but can be scanned again. It does its whole work on one
//! range of keys after another, so no row goes to the host. A range's rows are unpacked if the survey could keep
//! all rows packed, and are scanned again otherwise.
//!
//! ```text
//! input    survey | range 1 | range 2 | range 3 |
//! output                    | range 1 | range 2 | range 3
//! ```

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::metrics::Count;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::batch::{Batch, BatchStream, Consumer};
use super::collect::{Collect, Collecting, EarlierRange};
use super::packed_input::PackedInput;
use super::partition::{Driver, Rescannable};
use super::runtime_filter::{BuildKeys, RuntimeFilter};
use super::start::Admission;
use super::transform::{HostBatches, Transform, just};
use crate::algorithms::parquet::RowTest;
use crate::device::Stream;
use crate::exec::{KeyRange, SinkState};
use crate::operators::settings::Settings;
use crate::tasks::{join, spawn};

/// A range is loaded during the output of the one before only if some memory stays free: the limit less the
/// packed rows, divided by this.
const SPARE_PART: usize = 4;

/// A range that is on its way to a result.
struct Started {
    weight: usize,
    earlier: Option<Arc<EarlierRange>>,
    output: SpawnedTask<Result<BatchStream>>,
}

/// Where the rows of the ranges come from.
struct RangeInput {
    scans: Rescannable,
    /// These rows are given up if the device has no room to unpack a range.
    packed: Mutex<Option<Arc<PackedInput>>>,
    /// The sink that was started for the whole input. It holds no rows, and only gives the devices and their memory.
    devices: Arc<SinkState>,
    rows_on_cpu: Count,
}

struct RangeQueue {
    whole: Arc<Collecting>,
    input: Arc<RangeInput>,
    /// The ranges that have not been started, each with its number.
    waiting: VecDeque<(usize, KeyRange)>,
    next: Option<Started>,
    _admission: Admission,
}

impl RangeQueue {
    /// The result of the next range. The one before it has been dropped.
    async fn advance(mut self) -> Result<Option<(BatchStream, RangeQueue)>> {
        let Some(Started { weight, earlier, output }) =
            self.next.take().or_else(|| self.start(None))
        else {
            return Ok(None);
        };
        earlier.inspect(|earlier| _ = earlier.end.set(()));
        let output = join(output).await??;
        let packed = self.input.packed.lock().as_deref().map_or(0, PackedInput::bytes);
        let spare = self.input.devices.memory_limit().saturating_sub(packed) / SPARE_PART;
        let room = self.input.devices.free_bytes().saturating_sub(spare);
        if self.waiting.front().is_some_and(|(_, next)| next.weight <= room) {
            self.next = self.start(Some(Arc::new(EarlierRange { weight, end: SetOnce::new() })));
        }
        Ok(Some((output, self)))
    }

    fn start(&mut self, earlier: Option<Arc<EarlierRange>>) -> Option<Started> {
        let ((number, range), whole) = (self.waiting.pop_front()?, &*self.whole);
        let all = &whole.driver.settings;
        let expected_rows = if range.rows > 0 { range.rows } else { all.expected_rows };
        // A range needs no trial.
        let settings = Settings { expected_rows, decision: None, ..all.clone() };
        let collecting = Arc::new(Collecting {
            driver: Driver { settings, ..whole.driver.clone() },
            as_consumer: Consumer::new(whole.collect.takes_all_partitions),
            orders: Vec::new(),
            rescannable: None,
            earlier: earlier.clone(),
            ..whole.clone()
        });
        let weight = range.weight;
        let output = spawn(collecting.process_range(Arc::clone(&self.input), number, range));
        Some(Started { weight, earlier, output })
    }
}

impl Collecting {
    /// The results of all `ranges` in turn. The `sink` that was started for the whole input has no rows.
    pub(super) fn by_key_ranges(
        self: Arc<Self>,
        scans: Rescannable,
        ranges: Vec<KeyRange>,
        packed: Option<PackedInput>,
        sink: Arc<SinkState>,
        admission: Admission,
    ) -> BatchStream {
        self.driver.counter("key_ranges").add(ranges.len());
        self.driver.size("packed_bytes").set(packed.as_ref().map_or(0, PackedInput::bytes));
        let input = RangeInput {
            scans,
            packed: Mutex::new(packed.map(Arc::new)),
            devices: sink,
            rows_on_cpu: self.driver.counter("rows_evaluated_on_cpu"),
        };
        let ranges = RangeQueue {
            whole: self,
            input: Arc::new(input),
            waiting: ranges.into_iter().enumerate().collect(),
            next: None,
            _admission: admission,
        };
        stream::try_unfold(ranges, RangeQueue::advance).try_flatten().boxed()
    }

    /// The query has been admitted already, so the range does not wait for its turn.
    async fn process_range(
        self: Arc<Self>,
        input: Arc<RangeInput>,
        number: usize,
        range: KeyRange,
    ) -> Result<BatchStream> {
        let packed = input.packed.lock().clone();
        if let Some(packed) = packed
            && let Some(inputs) = packed.unpack(&self.collect.plan, number).await?
        {
            return self.process(inputs, true).await;
        }
        input.packed.lock().take();
        let selecting = Arc::new(Selecting::new(&self.collect, range, input.rows_on_cpu.clone()));
        let filter = selecting.for_scans(&input.devices);
        let mut inputs = self.open(&*input.scans.open, filter.as_slice())?;
        if !selecting.range.has_all_rows() {
            let select = |batches| self.driver.transform(batches, Arc::clone(&selecting) as _);
            inputs = inputs.into_iter().map(select).collect();
        }
        self.process(inputs, true).await
    }
}

/// Keeps the rows of one range, whether or not a scan has dropped the others.
struct Selecting {
    collect: Arc<Collect>,
    range: KeyRange,
    /// The scans can use this for as long as it is held here.
    test: Arc<RowTest>,
    rows_on_cpu: Count,
}

impl Selecting {
    fn new(collect: &Arc<Collect>, range: KeyRange, rows_on_cpu: Count) -> Selecting {
        let (plan, own) = (Arc::clone(&collect.plan), range.clone());
        let test = Arc::new(move |stream: &Stream, keys| own.mark(&plan, stream, &keys).map(Some));
        Selecting { collect: Arc::clone(collect), range, test, rows_on_cpu }
    }

    /// A filter by which the scans can skip the row groups that have no row in the range. If all keys are
    /// columns, the scans on these `devices` also decode the other columns for the range's rows alone.
    fn for_scans(&self, devices: &SinkState) -> Option<RuntimeFilter> {
        let Collect { plan, key_columns, .. } = &*self.collect;
        let (count, keys) = (plan.range_keys().len(), BuildKeys::default());
        let columns = Vec::from_iter(key_columns.iter().copied().take(count));
        keys.ranges.get_or_init(|| vec![self.range.integer_range(plan)]);
        for shard in devices.shards.iter().filter(|_| columns.len() == count) {
            keys.publish_test(shard.stream.device(), &self.test);
        }
        let is_of_use = !columns.is_empty() && !self.range.has_all_rows();
        is_of_use.then(|| RuntimeFilter { columns, keys: Arc::new(keys) })
    }
}

impl Transform for Selecting {
    fn on_gpu(&self, input: &[Batch]) -> crate::Result<Option<Vec<Batch>>> {
        let [Batch::Device(rows)] = input else { return Ok(None) };
        let selected = self.range.select_on_device(&self.collect.plan, rows)?;
        Ok(Some(Vec::from_iter(selected.map(Batch::Device))))
    }

    fn on_cpu(&self, batch: RecordBatch) -> Result<HostBatches> {
        self.rows_on_cpu.add(batch.num_rows());
        let keys = evaluate_expressions_to_arrays(&self.collect.keys, &batch)?;
        Ok(just(self.range.select_on_host(&self.collect.plan, &batch, &keys)?))
    }
}
