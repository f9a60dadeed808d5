//! One operator's work in progress on one device: the rows there, and what becomes of them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use parking_lot::Mutex;

use super::buffered::{Buffered, BufferedTable};
use super::runs::RunStore;
use super::spill_state::Spilling;
use super::{DeviceBatch, Download, Leftover, Permit, SinkInput, SinkPlan, Sizing};
use crate::algorithms::{RangePartitioning, Selection, concat, sorted_rows};
use crate::columns::Table;
use crate::cost::Workload;
use crate::device::{MAX_ROWS, Resources, Stream};
use crate::error::{Error, Result};

const BATCHES_PER_COMPACTION: usize = 8;
/// Compacting takes half a millisecond however few the rows, so below this many bytes, and this
/// part of the memory limit, it waits until the input has doubled.
const COMPACTION_BYTES: usize = 2 << 20;
const COMPACTION_PART: usize = 64;
/// States are merged when they are this many times what the last merge left, and this many bytes. If no
/// two of them are of one group, all merges together then take a third longer than the last.
const MERGE_GROWTH: usize = 4;
const MERGE_BYTES: usize = 64 << 20;
/// One slab of each source together take no more than this part of the device's or host's memory.
const SLABS_PART: usize = 16;
const SMALLEST_SLAB: usize = 2 << 10;

/// Every step allocates first and replaces the buffered rows last. So after any failure to allocate,
/// every row that can be in the result is still buffered, or in a run.
pub struct Shard {
    pub plan: Arc<SinkPlan>,
    pub stream: Stream,
    pub sizing: Sizing,
    pub(super) buffered: Mutex<Buffered>,
    /// A shard without this state cannot spill, so all its rows must fit the device.
    pub(super) spilling: Option<Spilling>,
    /// The rows that came, counting those that a top-k has dropped.
    arrived: AtomicUsize,
    took_device_batches: AtomicBool,
    /// The bytes that other work holds now, and will have freed before this shard does its own.
    pub(super) promised_bytes: AtomicUsize,
    bound: Mutex<Option<Arc<[ArrayRef]>>>,
    /// How device batches are partitioned for a pipeline, once the first has shown whether that pays.
    pub(super) partitioning: OnceLock<Option<RangePartitioning>>,
}

impl Shard {
    /// Waits for the device's context if this is its first use. The plan's limit is not zero.
    pub fn start(plan: Arc<SinkPlan>, resources: Resources, sizing: Sizing) -> Result<Arc<Shard>> {
        Ok(Arc::new(Shard::new(plan, sizing.open_stream(resources)?, sizing)))
    }

    pub(super) fn with_runs(store: Arc<RunStore>, stream: Stream, sizing: Sizing) -> Arc<Shard> {
        let shard = Shard::new(Arc::clone(&store.plan), stream, sizing);
        let spilling = shard.plan.is_divisible().then(|| Spilling::new(store));
        let shard = Arc::new(Shard { spilling, ..shard });
        shard.serve_requests();
        shard
    }

    fn new(plan: Arc<SinkPlan>, stream: Stream, sizing: Sizing) -> Shard {
        let (buffered, spilling, arrived, took_device_batches, bound) = Default::default();
        let (promised_bytes, partitioning) = Default::default();
        Shard {
            plan,
            stream,
            sizing,
            buffered,
            spilling,
            arrived,
            took_device_batches,
            promised_bytes,
            bound,
            partitioning,
        }
    }

    /// Claims the device memory that the shard is expected to need.
    pub fn take_permit(&self, query: usize) -> Permit {
        let bytes = self.sizing.workload.device_bytes() as usize;
        Permit::take(query, self.stream.device(), bytes, self.stream.memory_limit())
    }

    pub(super) fn count_arrival(&self, rows: usize) {
        self.arrived.fetch_add(rows, Relaxed);
    }

    pub(super) fn arrived(&self) -> usize {
        self.arrived.load(Relaxed)
    }

    pub(super) fn slab_bytes(&self) -> usize {
        let on_host = self.spilling.as_ref().map_or(usize::MAX, |it| it.store.host.limit());
        let slabs =
            SLABS_PART * self.sizing.shards_on_device * self.sizing.workload.sources as usize;
        let most = self.stream.memory_limit().min(on_host) / slabs.max(1);
        self.sizing.slab_bytes(self.arrived()).min(most).max(SMALLEST_SLAB)
    }

    /// The keys of a top-k's k-th row so far, as one flat value each. It is `None` until rows have
    /// been dropped, and no row that fails to precede it is needed.
    pub fn bound(&self) -> Option<Arc<[ArrayRef]>> {
        self.bound.lock().clone()
    }

    /// Takes rows that another operator left on the device. May wait for other sources' work.
    pub fn receive(&self, source: usize, device_batch: &DeviceBatch) -> Result<()> {
        self.count_arrival(device_batch.rows());
        self.took_device_batches.store(true, Relaxed);
        let table = self.with_room(|| device_batch.table_on(&self.stream))?;
        self.add(self.partition(source, table)?, || Ok(()))
    }

    /// Holds `parts` from now on, if there is room. `fill` then queues the work that writes them.
    pub(super) fn add<T>(
        &self,
        parts: Vec<BufferedTable>,
        fill: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut buffered = self.buffered.lock();
        let rows = buffered.rows + parts.iter().map(|part| part.table.rows).sum::<usize>();
        if rows > MAX_ROWS && self.spilling.is_none() {
            return Err(Error::Unsupported(format!(
                "a GPU operator takes at most {MAX_ROWS} rows"
            )));
        }
        let filling = fill()?;
        parts.into_iter().for_each(|part| buffered.push(part));
        Ok(filling)
    }

    /// Lets go of rows that are not needed, or that there is no room for. Waits for the device, and
    /// holds up other sources meanwhile, which is what bounds the memory.
    pub fn compact(&self) -> Result<()> {
        self.with_room(|| self.keep_first_k().and_then(|()| self.merge_states()))?;
        self.spill_if_needed()
    }

    /// As [`Self::compact`], after a device batch. A top-k's compactions follow one another, and each costs a
    /// dozen waits for the device, so after the first bound several device batches share one. The first batch
    /// may be the only one, and waits for a second.
    pub fn compact_when_due(&self) -> Result<()> {
        let waiting = if self.bound().is_some() { BATCHES_PER_COMPACTION } else { 1 };
        let is_due = self.buffered.lock().parts().len() > waiting;
        if is_due { self.compact() } else { self.spill_if_needed() }
    }

    /// Cuts a top-k's rows back to k once they have doubled, and tightens the bound.
    fn keep_first_k(&self) -> Result<()> {
        let (k, arrived, mut buffered) = (self.plan.limit, self.arrived(), self.buffered.lock());
        let are_many = buffered.bytes
            >= COMPACTION_BYTES.min(self.stream.memory_limit() / COMPACTION_PART)
            || self.sizing.chunk_rows.is_some_and(|rows| buffered.rows >= rows);
        let is_due = are_many || arrived / 2 >= buffered.arrived_at_last_compaction;
        if buffered.rows / 2 < k || !is_due || !buffered.can_concatenate() {
            return Ok(());
        }
        let table = self.concatenate(&mut buffered)?;
        let rows = Some(sorted_rows(&self.stream, &table, &self.plan.keys, k)?);
        let first_k = Selection { table, rows }.into_table(&self.stream)?;
        let keys = first_k.project(self.plan.keys.iter().map(|key| key.column));
        *buffered = Buffered::only(first_k);
        buffered.arrived_at_last_compaction = arrived;
        let (_, bound) = keys.read(&self.stream, k - 1..k)?;
        *self.bound.lock() = Some(bound.into());
        Ok(())
    }

    /// Merges the buffered states of a GROUP BY once they have grown, so that its memory follows its groups.
    fn merge_states(&self) -> Result<()> {
        let Some(aggregation) = self.plan.aggregation() else { return Ok(()) };
        let (mut buffered, limit) = (self.buffered.lock(), self.stream.memory_limit());
        let growth = if buffered.weight() > limit / 8 { 2 } else { MERGE_GROWTH };
        let is_due = buffered.weight() >= MERGE_BYTES.min(limit / COMPACTION_PART)
            && buffered.rows >= growth * buffered.merged_groups.max(1);
        if is_due && buffered.can_concatenate() {
            let states = self.concatenate(&mut buffered)?;
            *buffered = Buffered::only(aggregation.merge.run(&self.stream, &states)?);
            buffered.merged_groups = buffered.rows;
        }
        Ok(())
    }

    /// Makes one table of the buffered rows, of which there are some.
    pub(super) fn concatenate(&self, buffered: &mut Buffered) -> Result<Table> {
        let table = concat(&self.stream, buffered.by_source().into_iter().map(|part| &part.table))?;
        *buffered = Buffered::only(table.clone());
        Ok(table)
    }

    pub(super) fn work(&self, stream: &Stream, table: &Table) -> Result<Selection> {
        let (plan, machine) = (self.plan.as_ref(), &self.sizing.machine);
        plan.sink.finish(SinkInput {
            stream,
            table,
            plan,
            machine,
            workload: &self.workload_over(table),
        })
    }

    /// Whether the shard holds any rows. May wait for other sources' work.
    pub fn has_rows(&self) -> bool {
        self.buffered.lock().rows > 0
    }

    /// Does the work. Unless the result has no rows, `then` gets it and the workload as it turned out.
    /// Waits for the device.
    pub(super) fn finish<T>(
        &self,
        then: impl FnOnce(Selection, Workload) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut buffered = self.buffered.lock();
        if buffered.rows == 0 {
            return Ok(None);
        }
        let table = self.concatenate(&mut buffered)?;
        let (result, mut workload) = (self.work(&self.stream, &table)?, self.workload_over(&table));
        workload.steps[0].kept = result.len() as f64 / table.rows as f64;
        let result = (result.len() > 0).then(|| then(result, workload)).transpose()?;
        *buffered = Buffered::default();
        Ok(result)
    }

    /// The workload of the rows that have arrived, if they are like those of `sample`.
    pub(super) fn workload_over(&self, sample: &Table) -> Workload {
        Workload {
            rows: self.arrived() as f64,
            steps: vec![self.plan.step_over(sample)],
            starts_on_device: self.took_device_batches.load(Relaxed),
            ..self.sizing.workload
        }
    }

    /// The result as one batch.
    pub fn finish_to_batch(&self) -> Result<RecordBatch> {
        let output = &self.plan.output;
        let download = self.finish(|result, workload| {
            let packs = self.sizing.forecast(workload).pace.packs;
            Download::of(&self.stream, Arc::clone(output), &result, usize::MAX, packs)
        })?;
        match &download
            .into_iter()
            .flat_map(Download::batches)
            .collect::<Result<Vec<_>>>()?
            .concat()[..]
        {
            [whole] => Ok(whole.clone()),
            parts => Ok(concat_batches(&output.schema, parts)?),
        }
    }

    /// A sort's order alone, as positions in the input. The shard must not have dropped rows.
    pub fn finish_to_indices(&self) -> Result<Vec<u32>> {
        let order = self.finish(|result, _| self.stream.read(&result.rows(&self.stream)?))?;
        Ok(order.unwrap_or_default())
    }

    /// Gives up the buffered rows, unsorted, for the CPU to take over.
    pub(super) fn drain_to_host(&self, batch_rows: usize) -> Result<Vec<Leftover>> {
        let buffered = std::mem::take(&mut *self.buffered.lock());
        let tables = buffered.parts().iter().map(|part| &part.table);
        DeviceBatch::leftovers(&self.stream, &self.plan.payload, tables, batch_rows)
    }
}
