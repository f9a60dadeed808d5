//! The way down: a parcel is gathered on the device, crosses the link, and is wrapped on the host.

use super::overlap::{enough_in_flight, fastest, overlapped};
use super::{Machine, Profile, Task};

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
        let in_flight = enough_in_flight(&stages).min(count as usize);
        let candidates = [1, 2].map(|streams| Parcels { bytes, in_flight, streams });
        fastest(candidates, |parcels| self.pipeline(count, stages, parcels))
    }

    pub(super) fn download(&self, task: &Task, parcels: &Parcels) -> f64 {
        let (count, stages) = self.parcel(task, parcels.bytes);
        if task.ends_on_device { 0.0 } else { self.pipeline(count, stages, parcels) }
    }

    fn pipeline(&self, count: f64, [gather, copy, wrap]: [f64; 3], parcels: &Parcels) -> f64 {
        let Parcels { in_flight, streams, .. } = *parcels;
        let units = &self.profile.units;
        units.parcel
            + match streams {
                1 => overlapped(&[gather + copy, wrap], count, in_flight),
                _ => overlapped(&[gather, copy, wrap], count, in_flight) + units.stream,
            }
    }

    /// How many parcels of whole batches there are, and what each takes in each stage.
    fn parcel(&self, task: &Task, bytes: f64) -> (f64, [f64; 3]) {
        let Profile { link, units, .. } = &*self.profile;
        let ((step, input_rows), (rows, width)) =
            (task.stages().last().expect("a task has a step"), task.result());
        let batches = (bytes / (task.batch_rows.min(rows) * width.bytes)).floor().max(1.0);
        let count = (task.batches(rows) / batches).ceil().max(1.0);
        let rows = rows / count;
        let wrapping = task.batches(rows) * units.wrapped_array + units.launch;
        let stages = [
            self.gather(step, input_rows, rows),
            link.down.among(rows * width.bytes, &link.up, self.neighbours),
            units.parcel + width.columns * wrapping,
        ];
        (count, stages)
    }
}
