//! The devices of a merge, the memory that it reserves on them, and the slices that this allows.

use std::sync::Arc;

use super::{Run, RunStore};
use crate::cost::{Slicing, Workload};
use crate::device::{Reservation, Stream};
use crate::error::Result;
use crate::exec::{Forecast, Shard, Sizing};

/// A merge takes this share of a device's free memory. The rest is for its consumer and others.
const DEVICE_PART: f64 = 0.7;
/// Slices that need no sorting take only this share, since their consumer does the work.
const UNSORTED_PART: f64 = 0.3;
/// Slices may take this share of the host's budget on their way from files and to the consumer.
const HOST_PART: f64 = 0.2;
/// All slices have one size, so a device with less than this share of another's room is not used.
const LEAST_PART: f64 = 0.25;

/// One device's streams.
#[derive(Clone)]
pub struct DeviceStreams {
    pub kernels: Stream,
    pub link: Stream,
    /// The stream for results that the consumer keeps, which lie outside the merge's reservation.
    pub exit: Stream,
}

pub struct MergeStreams {
    pub devices: Vec<DeviceStreams>,
    pub reservations: Vec<Reservation>,
    pub slicing: Slicing,
    pub forecast: Forecast,
}

impl MergeStreams {
    /// `whole` gives the workload of all the `shards` from that of one.
    pub fn reserve(
        shards: &[Arc<Shard>],
        sizing: &Sizing,
        whole: impl Fn(Workload) -> Workload,
        store: &RunStore,
        runs: &[Run],
    ) -> Result<MergeStreams> {
        let (workload, run_weight) =
            shards.iter().find_map(|shard| shard.spill_plan()).expect("it has runs");
        let (workload, machine) = (whole(Workload::clone(workload)), &sizing.machine);

        // Windows and groups carry their state from slice to slice, and so stay on one device.
        let has_one_device = store.plan.segmented().is_some();
        let part = if store.plan.can_spread() { DEVICE_PART } else { UNSORTED_PART };
        let free = |shard: &Shard| {
            let shards_on_device = if has_one_device { 1 } else { shard.sizing.shards_on_device };
            shard.stream.free_bytes() as f64 * part / shards_on_device as f64
        };
        let mut devices: Vec<_> = shards.iter().map(|shard| (free(shard), &shard.stream)).collect();
        devices.sort_by(|a, b| b.0.total_cmp(&a.0));
        let least = devices[0].0 * LEAST_PART;
        devices.retain(|(free, _)| *free >= least);
        devices.truncate(if has_one_device { 1 } else { usize::MAX });

        let count = devices.len() as f64;
        let on_host = store.host.limit() as f64 * HOST_PART / count;
        let mut room = devices[devices.len() - 1].0.min(on_host) as usize;
        let (mut streams, mut reservations) = (Vec::new(), Vec::new());
        for (_, exit) in devices {
            let reservation = Reservation::beside(exit)?;
            room = reservation.grow_to(room);
            let kernels = reservation.stream.clone();
            streams.push(DeviceStreams { link: kernels.sibling()?, kernels, exit: exit.clone() });
            reservations.push(reservation);
        }

        let slicing = machine.slicing(&workload, runs.len() as f64, room as f64, count);
        let stages = machine.stages_in_runs(&workload, *run_weight as f64, &slicing, count);
        let forecast = Forecast { stages, ..sizing.forecast(workload) };
        Ok(MergeStreams { devices: streams, reservations, slicing, forecast })
    }
}
