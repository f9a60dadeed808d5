//! One operator's shards, one on each of its devices, and the way that they come to a result:
//!
//! | The rows | One device | Several |
//! |---|---|---|
//! | fit | [`Shard`] alone, or `pipeline.rs` | `exchange.rs` |
//! | do not | `runs/` | `runs/`, with the slices dealt out |

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::download::as_downloaded;
use super::exchange::exchange;
use super::gathering::Gathering;
use super::pipeline::Pipeline;
use super::runs::{Host, Merge, MergeStreams, Run, RunStore};
use super::{
    DeviceBatch, Download, Forecast, HostRows, Leftover, OutputTarget, Shard, Shares, SinkOutput,
    SinkOutputs, SinkPlan, Sizing,
};
use crate::algorithms::{Narrowed, Selection, narrow};
use crate::cost::{Narrowable, PackSizing, Workload};
use crate::device::{MAX_ROWS, Resources, Stream};
use crate::error::{Error, Result};

pub struct SinkState {
    pub shards: Vec<Arc<Shard>>,
    /// The sizing for the rows of all shards together.
    pub sizing: Sizing,
    /// The forecast is set once the work is done, or its merge has begun.
    pub forecast: OnceLock<Forecast>,
    /// How many runs were formed.
    pub run_count: AtomicUsize,
    /// How many ranges of keys were pipelined.
    pub range_count: AtomicUsize,
    pub shares: Shares,
    store: Arc<RunStore>,
    /// The runs that the shards have given up.
    runs: Mutex<Vec<Run>>,
}

impl SinkState {
    /// Waits for the context of each device that has none. The plan's limit is not zero.
    pub fn start(
        plan: Arc<SinkPlan>,
        devices: &[Resources],
        sizing: Sizing,
        host: Arc<dyn Host>,
    ) -> Result<SinkState> {
        let store = Arc::new(RunStore::new(plan, host, sizing.workload.sources as usize));
        let streams = devices.iter().map(|resources| sizing.open_stream(*resources));
        let streams = streams.collect::<Result<Vec<_>>>()?;
        let shares = Shares::new(&streams, &sizing.workload);
        let shards = streams.iter().enumerate().map(|(share, stream)| {
            let on_its_device = streams.iter().filter(|it| it.device() == stream.device());
            let sizing = sizing.for_share(shares.part(share), on_its_device.count());
            Shard::with_runs(Arc::clone(&store), stream.clone(), sizing)
        });
        let shards: Vec<_> = shards.collect();
        if shards.len() > 1 || store.plan.range_keys().is_empty() {
            shards.iter().for_each(|shard| _ = shard.partitioning.set(None));
        }
        let (forecast, run_count, range_count, runs) = Default::default();
        Ok(SinkState { shards, sizing, forecast, run_count, range_count, shares, store, runs })
    }

    /// The shard that takes the rows of `source` from the offset `rows` on.
    pub fn shard_for(&self, source: usize, rows: usize) -> &Arc<Shard> {
        &self.shards[self.shares.share_for(source, rows)]
    }

    /// The memory limits of the sink's devices together.
    pub fn memory_limit(&self) -> usize {
        self.over_devices(Stream::memory_limit)
    }

    pub fn free_bytes(&self) -> usize {
        self.over_devices(Stream::free_bytes)
    }

    /// Says that other work will free so many `bytes` on the devices before [`Self::finish`] is called.
    pub fn promise(&self, bytes: usize) {
        let each = bytes / self.shards.len();
        self.shards.iter().for_each(|shard| shard.promised_bytes.store(each, Relaxed));
    }

    fn over_devices(&self, bytes: fn(&Stream) -> usize) -> usize {
        self.shards.iter().map(|shard| bytes(&shard.stream) / shard.sizing.shards_on_device).sum()
    }

    pub fn has_rows(&self) -> bool {
        self.shards.iter().any(|shard| shard.has_rows() || shard.spill_plan().is_some())
    }

    /// Does the work, or begins it. After an error that allows it, [`Self::drain_to_host`] still has
    /// every row that can be in the result. Waits for the devices.
    pub fn finish(self: &Arc<Self>, target: OutputTarget) -> Result<SinkOutputs> {
        self.shards.iter().try_for_each(|shard| shard.refuse_requests())?;
        if !self.has_rows() {
            return Ok(Box::new(std::iter::empty()));
        }
        let fits = |shard: &Arc<Shard>| {
            shard.spill_plan().is_none() && shard.buffered.lock().rows <= MAX_ROWS
        };
        if self.shards.iter().all(fits) {
            let whole = match &self.shards[..] {
                [shard] if self.store.plan.is_divisible() => self.finish_alone(shard, target),
                [shard] => shard.with_room(|| self.finish_alone(shard, target)),
                _ => self.finish_together(target),
            };
            if !whole.as_ref().is_err_and(Error::is_over_limit) || !self.store.plan.is_divisible() {
                return whole;
            }
        }
        self.shards.iter().try_for_each(|shard| shard.empty_into_runs())?;
        let mut runs = self.runs.lock();
        let taken =
            self.shards.iter().map(|shard| shard.take_runs()).collect::<Result<Vec<_>>>()?;
        runs.extend(taken.into_iter().flatten());
        self.run_count.store(runs.len(), Relaxed);
        let streams = MergeStreams::reserve(
            &self.shards,
            &self.sizing,
            |one| self.whole(one),
            &self.store,
            &runs,
        )?;
        self.forecast.get_or_init(|| streams.forecast.clone());
        Ok(Box::new(Merge::start(&self.store, &mut runs, streams, target)?))
    }

    fn finish_alone(self: &Arc<Self>, shard: &Shard, target: OutputTarget) -> Result<SinkOutputs> {
        if let Some(pipeline) = Pipeline::start(self, &*self.store.host, target)? {
            return Ok(Box::new(pipeline));
        }
        let outputs = shard.finish(|result, workload| {
            self.narrow_and_send(&shard.stream, &*self.store.host, result, workload, target)
        })?;
        Ok(outputs.unwrap_or_else(|| Box::new(std::iter::empty())))
    }

    /// Starts to deliver a `result` of the only shard, as suits its whole `workload`.
    pub(super) fn narrow_and_send(
        &self,
        stream: &Stream,
        host: &dyn Host,
        result: Selection,
        workload: Workload,
        target: OutputTarget,
    ) -> Result<SinkOutputs> {
        let (narrowed, narrowable) = self.narrow(stream, host, &result, target, &workload)?;
        let forecast = self.shards[0].sizing.forecast(Workload { narrowable, ..workload });
        let outputs = self.send(stream, host, result, target, forecast.pace.packs, narrowed)?;
        self.forecast.get_or_init(|| forecast);
        Ok(outputs)
    }

    /// The columns of `result` that come down faster if they are narrowed, and their sum.
    fn narrow(
        &self,
        stream: &Stream,
        host: &dyn Host,
        result: &Selection,
        target: OutputTarget,
        workload: &Workload,
    ) -> Result<(Vec<Narrowed>, Narrowable)> {
        let machine = &self.sizing.machine;
        let room = machine.room_to_narrow(workload);
        if room.and_then(|bytes| host.lease_if_spare(bytes as usize)).is_none() {
            return Ok(Default::default());
        }
        let output = target.on_host(Arc::clone(&self.store.plan.output));
        let ranking = narrow(stream, &as_downloaded(&result.table, &output))?;
        let bytes = ranking.iter().map(|Narrowed { narrowing, .. }| Narrowable {
            wide: narrowing.wide as f64,
            narrow: narrowing.narrow as f64,
        });
        let (count, sum) = machine.columns_to_narrow(workload, &bytes.collect::<Vec<_>>());
        Ok((ranking[..count].to_vec(), sum))
    }

    fn finish_together(&self, target: OutputTarget) -> Result<SinkOutputs> {
        let loaded = self.shards.iter().find(|shard| shard.has_rows()).expect("the sink has rows");
        let workload = self.whole(loaded.workload_over(&loaded.buffered.lock().parts()[0].table));
        let stages = self.sizing.machine.stages_on(&workload, self.shards.len());
        let forecast = Forecast { stages, ..self.sizing.forecast(workload) };
        let results = exchange(&self.shards, &self.shares.ends, |device, result| {
            // A later device's link would idle until the reader got there, unless it ran ahead.
            let has_room = || self.store.host.lease_if_spare(result.table.bytes()).is_some();
            let packs = forecast.pace.packs;
            let in_flight = if device > 0 && has_room() { usize::MAX } else { packs.in_flight };
            let packs = PackSizing { in_flight, ..packs };
            let (stream, host) = (&self.shards[device].stream, &*self.store.host);
            self.send(stream, host, result, target, packs, Vec::new())
        })?;
        self.shards.iter().for_each(|shard| *shard.buffered.lock() = Default::default());
        self.forecast.get_or_init(|| forecast);
        Ok(Box::new(results.into_iter().flatten()))
    }

    /// Reserves all the memory that it takes to deliver `result`.
    fn send(
        &self,
        stream: &Stream,
        host: &dyn Host,
        result: Selection,
        target: OutputTarget,
        packs: PackSizing,
        narrowed: Vec<Narrowed>,
    ) -> Result<SinkOutputs> {
        let output = Arc::clone(&self.store.plan.output);
        if target.on_device {
            if target.is_streamed
                && let Some(batches) = Gathering::of(stream, &output, &result, target.batch_rows)?
            {
                return Ok(Box::new(batches));
            }
            let rows = DeviceBatch::new(stream, output, result.into_table(stream)?)?;
            return Ok(Box::new(std::iter::once(Ok(SinkOutput::Device(rows)))));
        }
        let output = target.on_host(output);
        let download =
            Download::narrowed(stream, output, &result, target.batch_rows, packs, narrowed)?;
        let transfers = host.lease(download.host_bytes)?;
        Ok(Box::new(download.map(move |pack| {
            let _until_the_end = &transfers;
            pack.map(HostRows::Pack).map(SinkOutput::Host)
        })))
    }

    /// One shard's `workload`, with the rows and sources of all.
    fn whole(&self, workload: Workload) -> Workload {
        let rows = self.shards.iter().map(|shard| shard.arrived()).sum::<usize>() as f64;
        Workload { rows, sources: self.sizing.workload.sources, ..workload }
    }

    /// Gives up all rows, for the CPU to take over. Those of one source with equal keys keep their order.
    pub fn drain_to_host(&self, batch_rows: usize) -> Result<Vec<Leftover>> {
        self.shards.iter().try_for_each(|shard| shard.refuse_requests())?;
        let read_back = |run: Run| run.read_back(&self.store, 0, batch_rows);
        let mut rows: Vec<_> = self.runs.lock().drain(..).map(read_back).collect();
        for shard in &self.shards {
            rows.extend(shard.take_runs()?.into_iter().map(read_back));
            rows.extend(shard.drain_to_host(batch_rows)?);
        }
        Ok(rows)
    }
}
