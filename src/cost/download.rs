//! The cost of a download. A *pack* is several batches in one block of memory. It is gathered on
//! the device, crosses the link, is widened and wrapped as Arrow arrays on the host, and goes to
//! the consumer batch by batch.

use super::overlap::{enough_in_flight, fastest, overlapped};
use super::{Machine, Narrowable, PackSizing, Profile, Workload};

/// How many packs are wrapped at once, each on a thread, if no column is narrowed.
pub const WRAPPERS: usize = 4;
/// More wrapping threads than this would only wait for the host's memory.
const MOST_WRAPPERS: usize = 32;
/// Widening takes cores that the consumer might have used, so it must save more than a little.
const NARROWING_MARGIN: f64 = 0.9;

impl Machine {
    pub fn packs(&self, workload: &Workload) -> PackSizing {
        let (bytes, Narrowable { wide, narrow }) = (workload.result().1.bytes, workload.narrowable);
        let growth = if wide > 0.0 { bytes / (bytes - wide + narrow) } else { 1.0 };
        let sizes = self.chunk_sizes(&self.profile.link.down).map(|on_link| on_link * growth);
        fastest(sizes.map(|bytes| self.packs_of(workload, bytes)), |p| self.download(workload, p))
    }

    /// The host memory that packs take while they are in flight or being wrapped.
    pub fn room_to_download(&self, workload: &Workload) -> f64 {
        let (packs, batch) =
            (self.packs(workload), workload.batch_rows * workload.result().1.bytes);
        (packs.in_flight + packs.wrappers) as f64 * packs.bytes.max(batch)
    }

    /// The host memory that a narrowed download would take. Returns `None` if narrowing would gain
    /// too little to be worth measuring the columns, even if half of the bytes shrank to a quarter.
    pub fn room_to_narrow(&self, workload: &Workload) -> Option<f64> {
        let bytes = workload.result().1.bytes;
        let narrowable = Narrowable { wide: bytes / 2.0, narrow: bytes / 8.0 };
        let room = self.room_to_download(&Workload { narrowable, ..workload.clone() });
        (self.columns_to_narrow(workload, &[narrowable]).0 > 0).then_some(room)
    }

    /// Returns how many of `columns` to narrow, and their summed widths. The columns that shrink
    /// most come first. Each relieves the link and loads the host's memory, until the two are
    /// level.
    pub fn columns_to_narrow(
        &self,
        workload: &Workload,
        columns: &[Narrowable],
    ) -> (usize, Narrowable) {
        let seconds = |narrowable| {
            let workload = Workload { narrowable, ..workload.clone() };
            self.download(&workload, &self.packs(&workload))
        };
        let (mut best, mut sum) = ((0, Narrowable::default()), Narrowable::default());
        let mut least = NARROWING_MARGIN * seconds(sum);
        for (count, column) in (1..).zip(columns) {
            sum = Narrowable { wide: sum.wide + column.wide, narrow: sum.narrow + column.narrow };
            let seconds = seconds(sum);
            if seconds < least {
                (best, least) = ((count, sum), seconds);
            }
        }
        best
    }

    /// The fastest way to download packs of `bytes` bytes.
    pub fn packs_of(&self, workload: &Workload, bytes: f64) -> PackSizing {
        let (count, stages) = self.pack(workload, bytes);
        let in_flight = enough_in_flight(&stages[..3]).min(count as usize);
        // Packs are delivered in order, so with only one per core, all would wait for the slowest.
        let wideners = if workload.narrowable.wide > 0.0 { 2 * self.cores as usize } else { 0 };
        let wrappers = wideners.clamp(WRAPPERS, MOST_WRAPPERS);
        let candidates = [1, 2].map(|streams| PackSizing { bytes, in_flight, streams, wrappers });
        fastest(candidates, |packs| self.pipeline(count, stages, packs))
    }

    pub(super) fn download(&self, workload: &Workload, packs: &PackSizing) -> f64 {
        let (count, stages) = self.pack(workload, packs.bytes);
        let sending = self.pipeline(count, stages, packs).max(self.by_memory(workload));
        let seconds = self.measure_ranges(workload) + sending;
        if workload.ends_on_device { 0.0 } else { seconds }
    }

    /// The time that the host's memory needs for a narrowed download. On top of the result's own
    /// bytes, each narrowed byte is written by the link and read by a core.
    fn by_memory(&self, workload: &Workload) -> f64 {
        let ((rows, width), narrow) = (workload.result(), workload.narrowable.narrow);
        let host = &self.profile.host;
        let bandwidth = host.assumed.moved_per_copied * host.total_copy_bandwidth;
        if narrow > 0.0 { rows * (width.bytes + 2.0 * narrow) / bandwidth } else { 0.0 }
    }

    fn measure_ranges(&self, workload: &Workload) -> f64 {
        let (step, rows) = workload.stages().last().expect("a workload has a step");
        let Profile { device, units, .. } = &*self.profile;
        let seconds = step.output.columns * (units.launch + units.round_trip)
            + rows * step.output.bytes / device.bandwidth;
        if workload.narrowable.wide > 0.0 { seconds } else { 0.0 }
    }

    /// The time for `count` packs to pass through `stages`. A pack is in flight until a thread has
    /// received it and launched another.
    fn pipeline(&self, count: f64, stages: [f64; 5], packs: &PackSizing) -> f64 {
        let ([gather, copy, relaunch, wrap, deliver], units) = (stages, &self.profile.units);
        let landing = match packs.streams {
            1 => overlapped(&[gather + copy, relaunch], count, packs.in_flight),
            _ => overlapped(&[gather, copy, relaunch], count, packs.in_flight) + units.stream,
        };
        let wrappers = self.cores.clamp(1.0, packs.wrappers as f64);
        let host = (relaunch + wrap + deliver) / wrappers;
        let by_host = gather + copy + relaunch + (count - 1.0) * host.max(deliver);
        units.output + landing.max(by_host) + wrap + deliver
    }

    /// Returns the number of packs, each of whole batches, and the time of one pack in each stage:
    /// gather, copy, launch the next, wrap and deliver.
    fn pack(&self, workload: &Workload, bytes: f64) -> (f64, [f64; 5]) {
        let Profile { link, units, .. } = &*self.profile;
        let ((step, input_rows), (rows, width)) =
            (workload.stages().last().expect("a workload has a step"), workload.result());
        let batches = (bytes / (workload.batch_rows.min(rows) * width.bytes)).floor().max(1.0);
        let count = (workload.batches(rows) / batches).ceil().max(1.0);
        let rows = rows / count;
        let (batches, buffers) = (workload.batches(rows), width.columns + width.texts);
        let Narrowable { wide, narrow } = workload.narrowable;
        let stages = [
            self.gather(step, input_rows, rows),
            link.down.among(rows * (width.bytes - wide + narrow), &link.up, self.neighbours),
            units.parcel + if count > 1.0 { width.columns * units.launch } else { 0.0 },
            batches * buffers * units.wrapped_array + rows * wide * units.widened_byte,
            batches * units.delivered_batch,
        ];
        (count, stages)
    }
}
