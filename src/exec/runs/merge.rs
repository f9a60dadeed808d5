//! Merges runs into a sink's output. Each step queues a slice's upload, works on the slice before
//! it, and waits for the download of the one before that. So a reader that pauses stops all three.
//!
//! The device memory is reserved first. If a slice still does not fit, the merge gives up overlap,
//! then halves its slices, and in the end leaves the rows that have no output yet to the CPU.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::error::ArrowError;

use super::passes::Passes;
use super::streams::{DeviceStreams, MergeStreams};
use super::{Lease, Run, RunStore};
use crate::algorithms::{Selection, Sliced, take};
use crate::cost::PackSizing;
use crate::device::Reservation;
use crate::error::{Error, Result};
use crate::exec::{DeviceBatch, Download, HostRows, OutputTarget, SinkOutput};

/// Output that stays on the device leaves the memory limit divided by this free for its consumer.
const CONSUMER_PART: usize = 8;

pub struct Merge {
    passes: Passes,
    /// The number of the next slice. With `sliced`, it is the earliest slice still needed.
    next: usize,
    /// The state that windows and groups carry from slice to slice.
    sliced: Option<Sliced>,
    /// The rows that a top-k has yet to give.
    wanted: usize,
    outlet: Outlet,
    outgoing: VecDeque<Outgoing>,
    /// How many results may be outgoing while another is made.
    depth: usize,
    has_ended: bool,
    _memory: (Vec<Reservation>, Lease),
}

/// Sends results to the host, or to a consumer on the device.
struct Outlet {
    store: Arc<RunStore>,
    target: OutputTarget,
    packs: PackSizing,
}

enum Outgoing {
    Host(Box<Download>),
    Device(DeviceBatch),
}

impl Merge {
    /// Starts to merge `runs`, which it leaves untouched after an error that allows a fallback.
    pub fn start(
        store: &Arc<RunStore>,
        runs: &mut Vec<Run>,
        streams: MergeStreams,
        target: OutputTarget,
    ) -> Result<Merge> {
        let MergeStreams { devices, reservations, slicing, forecast } = streams;
        let (step, packs) = (&forecast.workload.steps[0], forecast.pace.packs);
        let slice_bytes =
            (slicing.heaviest * step.input.bytes.max(1.0) / step.row_weight()) as usize;
        let depth = slicing.depth * devices.len();
        let transfers = store.host.lease(2 * (depth + 1) * slicing.weight as usize)?;
        Ok(Merge {
            passes: Passes::new(Arc::clone(store), std::mem::take(runs), devices, slicing)?,
            next: 0,
            sliced: store.plan.segmented().map(|work| Sliced::new(work, slice_bytes)),
            wanted: store.plan.limit,
            outlet: Outlet { store: Arc::clone(store), target, packs },
            outgoing: VecDeque::new(),
            depth,
            has_ended: false,
            _memory: (reservations, transfers),
        })
    }

    /// Makes the next result, or `None` at the end. A failed allocation changes nothing.
    fn produce(&mut self) -> Result<Option<Outgoing>> {
        let (slices, outlet) = (&mut self.passes.slices, &self.outlet);
        let lane = slices.streams_of(self.next).clone();
        let output = match &mut self.sliced {
            Some(sliced) => {
                let mut get = |number| {
                    let Some(sorted) = slices.get(number, usize::MAX)? else { return Ok(None) };
                    let table = outlet.store.untagged(&sorted.table);
                    Selection { table, ..sorted }.into_table(&lane.kernels).map(Some)
                };
                let output = sliced.next(&lane.kernels, &mut get, |it| outlet.send(&lane, &it))?;
                self.next = sliced.earliest();
                output
            }
            None if self.wanted == 0 => None,
            None => {
                let Some(sorted) = slices.get(self.next, self.wanted)? else { return Ok(None) };
                let table = sorted.table.project(0..outlet.store.plan.payload.columns.len());
                let result = Selection { table, ..sorted };
                let output = outlet.send(&lane, &result)?;
                (self.next, self.wanted) = (self.next + 1, self.wanted - result.len());
                Some(output)
            }
        };
        slices.release_before(self.next);
        Ok(output)
    }

    /// Backs off after an error. Returns `None` to try again, or else the rows left for the CPU.
    fn back_off(&mut self, reason: Error) -> Result<Option<SinkOutput>> {
        if !reason.allows_fallback() {
            return Err(reason);
        }
        if let Some(fewer) = self.outgoing.len().checked_sub(1) {
            self.depth = fewer;
            return Ok(None);
        }
        let (store, is_last) = (&self.outlet.store, self.passes.is_last());
        if reason.is_over_limit() && self.passes.slices.stop_looking_ahead() {
            self.depth = 0;
            return Ok(None);
        }
        if reason.is_over_limit() && self.sliced.as_mut().is_some_and(Sliced::shorten_steps) {
            return Ok(None);
        }
        let mut buffered = None;
        if let Some(sliced) = self.sliced.as_ref().filter(|_| is_last) {
            let Some(remainder) = sliced.remainder() else {
                return Err(mid_partition_error(&reason));
            };
            (buffered, self.next) = remainder;
        }
        if reason.is_over_limit() && self.passes.slices.lighten_from(self.next) {
            self.sliced.iter_mut().for_each(Sliced::halve);
            return Ok(None);
        }
        let (stream, batch_rows) =
            (&self.passes.slices.streams_of(0).kernels, self.outlet.target.batch_rows);
        let mut rows =
            DeviceBatch::leftovers(stream, &store.plan.payload, buffered.iter(), batch_rows)?;
        rows.extend(self.passes.leave_from(self.next, batch_rows));
        (self.sliced, self.has_ended) = (None, true);
        Ok(Some(SinkOutput::Remainder { reason, rows, wanted: self.wanted }))
    }

    /// Does the next piece of work. Returns anything that should be reported at once.
    fn work(&mut self) -> Result<Option<SinkOutput>> {
        if !self.passes.is_last() {
            self.next = self.passes.step(self.next)?;
            return Ok(Some(SinkOutput::Pending));
        }
        let output = self.produce()?;
        self.has_ended = output.is_none();
        self.outgoing.extend(output);
        Ok(None)
    }

    fn step(&mut self) -> Result<Option<SinkOutput>> {
        loop {
            let has_room = !self.has_ended && self.outgoing.len() <= self.depth;
            let output = match self.outgoing.pop_front() {
                Some(Outgoing::Device(rows)) => Some(SinkOutput::Device(rows)),
                Some(Outgoing::Host(mut download)) if !has_room => {
                    let Some(pack) = download.next() else { continue };
                    self.outgoing.push_front(Outgoing::Host(download));
                    Some(SinkOutput::Host(HostRows::Pack(pack?)))
                }
                None if self.has_ended => return Ok(None),
                front => {
                    front.into_iter().for_each(|front| self.outgoing.push_front(front));
                    self.work().or_else(|error| self.back_off(error))?
                }
            };
            if output.is_some() {
                return Ok(output);
            }
        }
    }
}

fn mid_partition_error(reason: &Error) -> Error {
    Error::Arrow(ArrowError::MemoryError(format!(
        "a window cannot go on on the GPU: {reason}. The CPU cannot take over in the middle of a \
         partition. Raise gpu.memory_limit, or run `SET gpu.placement = never`."
    )))
}

impl Iterator for Merge {
    type Item = Result<SinkOutput>;

    fn next(&mut self) -> Option<Self::Item> {
        // Rows after a gap must not follow an error.
        self.step()
            .inspect_err(|_| (self.has_ended, self.outgoing) = (true, VecDeque::new()))
            .transpose()
    }
}

impl Outlet {
    /// Keeps `result` on the device if its consumer wants that and has room, or else downloads it.
    fn send(
        &self,
        DeviceStreams { kernels, exit, .. }: &DeviceStreams,
        result: &Selection,
    ) -> Result<Outgoing> {
        let output = Arc::clone(&self.store.plan.output);
        let bytes = result.table.bytes() / result.table.rows.max(1) * result.len();
        if self.target.on_device && bytes + exit.memory_limit() / CONSUMER_PART <= exit.free_bytes()
        {
            let rows = result.rows(kernels)?;
            exit.wait_event(&kernels.record()?)?;
            match take(exit, &result.table, &rows) {
                Err(error) if error.is_over_limit() => {}
                table => return DeviceBatch::new(exit, output, table?).map(Outgoing::Device),
            }
        }
        let packs = PackSizing { in_flight: usize::MAX, streams: 2, ..self.packs };
        Download::of(kernels, self.target.on_host(output), result, self.target.batch_rows, packs)
            .map(|download| Outgoing::Host(Box::new(download)))
    }
}
