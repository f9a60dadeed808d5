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
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};

use super::buffered::{Buffered, BufferedTable};
use super::{DeviceBatch, OutputTarget, Shard, SinkOutput, SinkOutputs, SinkState};
use crate::algorithms::{RangePartitioning, concat};
use crate::columns::Table;
use crate::cost::Workload;
use crate::device::{Reservation, Stream};
use crate::error::{Error, Result};

/// The rows are partitioned only if the device has this many times the memory that their work takes.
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
        let rows = self.sizing.workload.rows;
        let batches = (rows / first.rows as f64).ceil().max(1.0);
        let workload = Workload { rows, sources: batches, ..self.workload_over(first) };
        let shares = self.sizing.machine.pipelining(&workload).shares;
        if shares.is_empty() || AMPLE * workload.device_bytes() > self.stream.free_bytes() as f64 {
            return Ok(None);
        }
        RangePartitioning::sample(&self.stream, first, self.plan.range_keys()[0], &shares)
    }
}

/// The output of a sink on one device, a range at a time. A reader that pauses stops the work after one more.
pub struct Pipeline {
    work: Arc<RangeWork>,
    outgoing: SinkOutputs,
    /// The parts of each range that has no output yet.
    waiting: VecDeque<Vec<Table>>,
    /// The thread that works on the first of those.
    ahead: Option<JoinHandle<Result<SinkOutputs>>>,
    /// Other work may take the free memory while the reader pauses. This much is enough for any one range.
    reserve: Reservation,
}

struct RangeWork {
    sink: Arc<SinkState>,
    target: OutputTarget,
    /// The workload of all ranges together.
    workload: Workload,
}

impl Pipeline {
    /// Works on the first range. It gives `None` if the rows are not in several ranges, or there is no memory to
    /// reserve. The shard keeps its rows in that case, and after an error.
    pub(super) fn start(sink: &Arc<SinkState>, target: OutputTarget) -> Result<Option<Pipeline>> {
        let shard = &sink.shards[0];
        let mut buffered = shard.buffered.lock();
        let Some(ranges) = buffered.by_range().filter(|it| it.len() > 1 && !target.on_device)
        else {
            return Ok(None);
        };
        let workload = shard.workload_over(&ranges[0][0]);
        let rows = ranges.iter().map(|parts| parts.iter().map(|part| part.rows).sum::<usize>());
        let needed = workload.with_rows(rows.max().unwrap_or(0) as f64).device_bytes() as usize;
        let reserve = Reservation::beside(&shard.stream)?;
        if reserve.grow_to(needed) < needed || shard.stream.free_bytes() < needed {
            return Ok(None);
        }
        shard.stream.synchronize()?;
        let work = Arc::new(RangeWork { sink: Arc::clone(sink), target, workload });
        let outgoing = work.run(&shard.stream, &ranges[0])?;
        sink.range_count.store(ranges.len(), Relaxed);
        *buffered = Buffered::default();
        let waiting = ranges.into_iter().skip(1).collect();
        let mut pipeline = Pipeline { work, outgoing, waiting, ahead: None, reserve };
        pipeline.work_ahead();
        Ok(Some(pipeline))
    }

    fn work_ahead(&mut self) {
        self.ahead = self.waiting.front().cloned().map(|parts| {
            let work = Arc::clone(&self.work);
            thread::spawn(move || work.run(&work.sink.shards[0].stream, &parts))
        });
    }

    fn step(&mut self) -> Result<Option<SinkOutput>> {
        loop {
            if let Some(output) = self.outgoing.next() {
                return output.map(Some);
            }
            self.outgoing = Box::new(std::iter::empty());
            let Some(ahead) = self.ahead.take() else { return Ok(None) };
            let outputs = match ahead.join().unwrap_or_else(|panic| resume_unwind(panic)) {
                Err(error) if error.allows_fallback() => {
                    self.work.run(&self.reserve.stream, &self.waiting[0])
                }
                outputs => outputs,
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
        self.waiting.clear();
        Ok(SinkOutput::Remainder { reason, rows, wanted: usize::MAX })
    }
}

impl Iterator for Pipeline {
    type Item = Result<SinkOutput>;

    fn next(&mut self) -> Option<Self::Item> {
        // Rows after a gap must not follow an error.
        self.step()
            .inspect_err(|_| (self.outgoing, self.ahead) = (Box::new(std::iter::empty()), None))
            .transpose()
    }
}

impl RangeWork {
    /// Does the work on one range, in a sibling of `stream`, and starts its download. Waits for the device.
    fn run(&self, stream: &Stream, parts: &[Table]) -> Result<SinkOutputs> {
        let (stream, shard) = (stream.sibling_beside_downloads()?, &self.sink.shards[0]);
        let table = concat(&stream, parts.iter())?;
        let (result, mut workload) = (shard.work(&stream, &table)?, self.workload.clone());
        workload.steps[0].kept = result.len() as f64 / table.rows as f64;
        if result.len() == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        self.sink.narrow_and_send(&stream, result, workload, self.target)
    }
}
