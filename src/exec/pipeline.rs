//! Overlaps a sink's work with its transfers, by ranges of its first key.
//!
//! ```text
//! link     batch 0 | batch 1 | batch 2 |                   | range 0 | range 1 | range 2
//! device           | partition 0 | 1   | 2 | work, range 0 | range 1 | range 2 |
//! ```
//!
//! The ranges are cut by a sample of the first batch. If the others are unlike it, the ranges are uneven, and
//! less is overlapped.

use std::collections::VecDeque;
use std::iter::empty;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};

use super::buffered::{Buffered, BufferedTable};
use super::{
    DeviceBatch, Host, Lease, OutputTarget, Shard, SinkOutput, SinkOutputs, SinkState, Unlimited,
};
use crate::algorithms::{RangePartitioning, concat};
use crate::columns::Table;
use crate::cost::Workload;
use crate::device::{Reservation, Stream};
use crate::error::{Error, Result};

/// The rows are partitioned only if the device has this many times as much memory free as their work takes.
const AMPLE: f64 = 2.0;

impl Shard {
    /// The rows of `table`, by range if the work is to be pipelined. Waits for the device in that case.
    pub(super) fn partition(&self, source: usize, table: Table) -> Result<Vec<BufferedTable>> {
        let buffer = |range, table| BufferedTable { range, ..BufferedTable::new(source, table) };
        match self.by_range(&table) {
            Ok(Some(parts)) => {
                Ok(parts.into_iter().map(|(n, part)| buffer(Some(n), part)).collect())
            }
            Err(error) if !error.allows_fallback() => Err(error),
            _ => Ok(vec![buffer(None, table)]),
        }
    }

    fn by_range(&self, table: &Table) -> Result<Option<Vec<(usize, Table)>>> {
        if self.partitioning.get().is_none() {
            let _ = self.partitioning.set(self.choose_ranges(table)?); // Another source may have.
        }
        let partitioning =
            self.partitioning.wait().as_ref().filter(|_| self.spill_plan().is_none());
        partitioning.map(|it| it.partition(&self.stream, table)).transpose()
    }

    fn choose_ranges(&self, first: &Table) -> Result<Option<RangePartitioning>> {
        let rows = self.sizing.workload.rows.max(first.rows as f64);
        let batches = (rows / first.rows as f64).ceil().max(1.0);
        let workload = Workload { rows, sources: batches, ..self.workload_over(first) };
        let ranges = self.sizing.machine.pipelining(&workload).ranges;
        if ranges == 1 || AMPLE * workload.device_bytes() > self.stream.free_bytes() as f64 {
            return Ok(None);
        }
        RangePartitioning::sample(&self.stream, first, self.plan.range_keys()[0], ranges)
    }
}

/// The output of a sink on one device, a range at a time. A reader that pauses stops the work after one more range.
pub struct Pipeline {
    work: Arc<RangeWork>,
    outgoing: SinkOutputs,
    /// The parts of each range that has no output yet.
    waiting: VecDeque<Vec<Table>>,
    /// The thread that works on the first of those.
    ahead: Option<JoinHandle<Result<SinkOutputs>>>,
    /// Other work may take the free memory while the reader pauses. This much is enough for any one range.
    reserve: Option<Reservation>,
    /// The host's memory for the packs of two ranges.
    _transfers: Lease,
}

struct RangeWork {
    sink: Arc<SinkState>,
    /// The stream that allocates from the reserve.
    stream: Stream,
    target: OutputTarget,
    /// The workload of all ranges together.
    workload: Workload,
}

impl Pipeline {
    /// Works on the first range. It gives `None` if the rows are not in several ranges, or there is no memory to
    /// reserve. The shard keeps its rows in that case, and after an error.
    pub(super) fn start(
        sink: &Arc<SinkState>,
        host: &dyn Host,
        target: OutputTarget,
    ) -> Result<Option<Pipeline>> {
        let (shard, machine) = (&sink.shards[0], &sink.sizing.machine);
        let mut buffered = shard.buffered.lock();
        let Some(ranges) = buffered.by_range().filter(|it| it.len() > 1 && !target.on_device)
        else {
            return Ok(None);
        };
        let workload = shard.workload_over(buffered.largest());
        let room = machine.room_to_narrow(&workload).unwrap_or(machine.room_to_download(&workload));
        let Some(_transfers) = host.lease_if_spare(2 * room as usize) else { return Ok(None) };

        let bytes =
            |part: &Table| shard.workload_over(part).with_rows(part.rows as f64).device_bytes();
        let each = ranges.iter().map(|parts| parts.iter().map(bytes).sum());
        let (needed, reserve) =
            (each.fold(0.0, f64::max) as usize, Reservation::beside(&shard.stream)?);
        if reserve.grow_to(needed) < needed {
            return Ok(None);
        }

        shard.stream.synchronize()?;
        let stream = reserve.stream.clone();
        let work = Arc::new(RangeWork { sink: Arc::clone(sink), stream, target, workload });
        let outgoing = work.run(&ranges[0])?;
        // The first range has made no forecast if it kept no rows.
        sink.forecast.get_or_init(|| shard.sizing.forecast(work.workload.clone()));
        sink.range_count.store(ranges.len(), Relaxed);
        *buffered = Buffered::default();
        let (waiting, reserve) = (ranges.into_iter().skip(1).collect(), Some(reserve));
        let mut pipeline = Pipeline { work, outgoing, waiting, ahead: None, reserve, _transfers };
        pipeline.work_ahead();
        Ok(Some(pipeline))
    }

    fn work_ahead(&mut self) {
        let Some(parts) = self.waiting.front().cloned() else { return self.stop() };
        let (work, thread) = (Arc::clone(&self.work), thread::Builder::new());
        self.ahead =
            thread.name("sortie-pipeline".to_string()).spawn(move || work.run(&parts)).ok();
    }

    /// Starts no more ranges, and waits for the one that is being worked on.
    fn stop(&mut self) {
        self.waiting.clear();
        drop(self.ahead.take().map(JoinHandle::join));
        self.reserve = None;
    }

    fn step(&mut self) -> Result<Option<SinkOutput>> {
        loop {
            if let Some(output) = self.outgoing.next() {
                return output.map(Some);
            }
            self.outgoing = Box::new(empty());
            let Some(parts) = self.waiting.front() else { return Ok(None) };
            let ahead = self.ahead.take().map(JoinHandle::join);
            let outputs = match ahead.map(|it| it.unwrap_or_else(|panic| resume_unwind(panic))) {
                Some(Ok(outputs)) => Ok(outputs),
                Some(Err(error)) if !error.allows_fallback() => Err(error),
                // The range before has left the reserve by now.
                _ => self.work.run(parts),
            };
            self.outgoing = match outputs {
                Err(reason) if reason.allows_fallback() => return self.leave(reason).map(Some),
                outputs => outputs?,
            };
            self.waiting.pop_front();
            self.work_ahead();
        }
    }

    /// Leaves the waiting ranges to the CPU.
    fn leave(&mut self, reason: Error) -> Result<SinkOutput> {
        let (RangeWork { sink, target, .. }, parts) = (&*self.work, self.waiting.iter().flatten());
        let Shard { stream, plan, .. } = &*sink.shards[0];
        let rows = DeviceBatch::leftovers(stream, &plan.payload, parts, target.batch_rows)?;
        self.stop();
        Ok(SinkOutput::Remainder { reason, rows, wanted: usize::MAX })
    }
}

impl Iterator for Pipeline {
    type Item = Result<SinkOutput>;

    fn next(&mut self) -> Option<Self::Item> {
        let output = self.step();
        // Rows after a gap must not follow an error.
        if output.is_err() {
            self.stop();
            self.outgoing = Box::new(empty());
        }
        output.transpose()
    }
}

/// No thread may still be in the driver when the process ends.
impl Drop for Pipeline {
    fn drop(&mut self) {
        self.stop();
    }
}

impl RangeWork {
    /// Does the work on one range, and starts its download. Waits for the device.
    fn run(&self, parts: &[Table]) -> Result<SinkOutputs> {
        let (stream, shard) = (self.stream.sibling_beside_downloads()?, &self.sink.shards[0]);
        let table = concat(&stream, parts.iter())?;
        let (result, mut workload) = (shard.work(&stream, &table)?, self.workload.clone());
        workload.steps[0].kept = result.len() as f64 / table.rows as f64;
        if result.len() == 0 {
            return Ok(Box::new(empty()));
        }
        // The pipeline has leased the host's memory for this download.
        self.sink.narrow_and_send(&stream, &Unlimited, result, workload, self.target)
    }
}
