//! The way down: a parcel is gathered on the device, crosses the link, is wrapped on the host,
//! and goes to the consumer batch by batch.

use super::overlap::{enough_in_flight, fastest, overlapped};
use super::{Machine, Profile, Task};

/// The parcels that are wrapped at once, each on a thread.
pub const WRAPPERS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parcels {
    pub bytes: f64,
    pub in_flight: usize,
    /// With two, the copies have a stream of their own, and overlap the gathers.
    pub streams: usize,
}

impl Machine {
    pub fn parcels(&self, task: &Task) -> Parcels {
        let candidates = self.chunk_sizes(&self.profile.link.down);
        fastest(candidates.map(|bytes| self.parcels_of(task, bytes)), |p| self.download(task, p))
    }

    /// The best way to bring down parcels of this size.
    pub fn parcels_of(&self, task: &Task, bytes: f64) -> Parcels {
        let (count, stages) = self.parcel(task, bytes);
        let in_flight = enough_in_flight(&stages[..3]).min(count as usize);
        let candidates = [1, 2].map(|streams| Parcels { bytes, in_flight, streams });
        fastest(candidates, |parcels| self.pipeline(count, stages, parcels))
    }

    pub(super) fn download(&self, task: &Task, parcels: &Parcels) -> f64 {
        let (count, stages) = self.parcel(task, parcels.bytes);
        if task.ends_on_device { 0.0 } else { self.pipeline(count, stages, parcels) }
    }

    /// A parcel is in flight until a thread has taken it up and launched another.
    fn pipeline(&self, count: f64, stages: [f64; 5], parcels: &Parcels) -> f64 {
        let ([gather, copy, relaunch, wrap, deliver], units) = (stages, &self.profile.units);
        let landing = match parcels.streams {
            1 => overlapped(&[gather + copy, relaunch], count, parcels.in_flight),
            _ => overlapped(&[gather, copy, relaunch], count, parcels.in_flight) + units.stream,
        };
        let wrappers = self.cores.clamp(1.0, WRAPPERS as f64);
        let host = (relaunch + wrap + deliver) / wrappers;
        let by_host = gather + copy + relaunch + (count - 1.0) * host.max(deliver);
        units.output + landing.max(by_host) + wrap + deliver
    }

    /// How many parcels of whole batches there are, and what each takes in each stage.
    fn parcel(&self, task: &Task, bytes: f64) -> (f64, [f64; 5]) {
        let Profile { link, units, .. } = &*self.profile;
        let ((step, input_rows), (rows, width)) =
            (task.stages().last().expect("a task has a step"), task.result());
        let batches = (bytes / (task.batch_rows.min(rows) * width.bytes)).floor().max(1.0);
        let count = (task.batches(rows) / batches).ceil().max(1.0);
        let rows = rows / count;
        let (batches, buffers) = (task.batches(rows), width.columns + width.texts);
        let stages = [
            self.gather(step, input_rows, rows),
            link.down.among(rows * width.bytes, &link.up, self.neighbours),
            units.parcel + if count > 1.0 { width.columns * units.launch } else { 0.0 },
            batches * buffers * units.wrapped_array,
            batches * units.delivered_batch,
        ];
        (count, stages)
    }
}
