//! A workload on the GPU, stage by stage. A sort is a barrier: the last row up may be the first one
//! down, so the stages add up. The work's stage counts only what the download does not hide.

use std::iter::successors;
use std::sync::Arc;

use super::{Direction, Profile, Workload};

/// No copy holds the link for longer, so that another query's copy soon has its turn.
const LONGEST_COPY: f64 = 0.5e-3;
const SMALLEST_CHUNK: f64 = 65_536.0;
/// The pinned pool grows by at least this much.
const SMALLEST_GROWTH: f64 = 32.0 * 1024.0 * 1024.0;

/// A profile, and the state that the process is in.
#[derive(Clone, Debug)]
pub struct Machine {
    pub profile: Arc<Profile>,
    pub cores: f64,
    pub has_context: bool,
    pub free_pinned_bytes: f64,
    /// The number of other shards on the device, counted by their permits.
    pub neighbours: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PackSizing {
    pub bytes: f64,
    pub in_flight: usize,
    /// The number of CUDA streams. With two, the copies have their own and overlap the gathers.
    pub streams: usize,
    pub wrappers: usize,
}

/// How a workload's rows cross the link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub slab_bytes: f64,
    pub packs: PackSizing,
}

impl Machine {
    /// The same machine with nothing left to set up.
    pub fn warm(&self) -> Machine {
        Machine { has_context: true, free_pinned_bytes: f64::INFINITY, ..self.clone() }
    }

    /// The same machine with no other queries, for weighing the GPU against the CPU. Other queries
    /// slow both, but the model knows only their share of the GPU.
    pub fn alone(self) -> Machine {
        Machine { neighbours: 0.0, ..self }
    }

    /// The share of this machine that each of `sinks` equal sinks gets. They all copy in the same
    /// direction at once, which loads the link like twice as many independent neighbours.
    pub fn shared_by(self, sinks: f64) -> Machine {
        Machine {
            cores: self.cores / sinks,
            neighbours: self.neighbours + 2.0 * (sinks - 1.0),
            ..self
        }
    }

    pub fn pace(&self, workload: &Workload) -> Pace {
        Pace { slab_bytes: self.slab_bytes(workload), packs: self.packs(workload) }
    }

    /// The times of the upload (with any setting up), the work on the device, and the download.
    pub fn stages(&self, workload: &Workload, pace: &Pace) -> [f64; 3] {
        let staged = if workload.starts_on_device {
            0.0
        } else {
            workload.rows * workload.steps[0].input.bytes
        };
        let slabs = staged / pace.slab_bytes;
        let mut upload = self.upload(workload, pace.slab_bytes);
        if let Some(reading) = &workload.reading {
            upload = (upload + self.scan_on_cpu(reading)).min(self.warm().scan_on_gpu(reading));
        }
        let work = self.work(workload) - self.pipelining(workload).saved;
        [
            self.context() + self.pinning(workload, pace) + upload,
            work + slabs * self.profile.units.freed_slab,
            self.download(workload, &pace.packs),
        ]
    }

    pub fn on_gpu(&self, workload: &Workload) -> f64 {
        self.stages(workload, &self.pace(workload)).iter().sum()
    }

    /// The pinned memory that the slabs need, or that the whole result needs if that is more.
    pub fn pinned_bytes(&self, workload: &Workload, pace: &Pace) -> f64 {
        let (rows, width) = workload.result();
        let slabs = if workload.starts_on_device { 0.0 } else { 2.0 * workload.busy_sources() };
        let result = if workload.ends_on_device { 0.0 } else { rows * width.bytes };
        result.max(slabs * pace.slab_bytes)
    }

    pub(super) fn context(&self) -> f64 {
        if self.has_context { 0.0 } else { self.profile.host.context }
    }

    fn pinning(&self, workload: &Workload, pace: &Pace) -> f64 {
        let lacking = self.pinned_bytes(workload, pace) - self.free_pinned_bytes;
        let pinning = if lacking > 0.0 { lacking.max(SMALLEST_GROWTH) } else { 0.0 };
        pinning / self.profile.host.pin_bandwidth
    }

    /// The sizes worth trying for a copy in this direction, two for each doubling.
    pub(super) fn chunk_sizes(&self, way: &Direction) -> impl Iterator<Item = f64> + use<> {
        let largest = way.bandwidth * LONGEST_COPY;
        let next = move |size: &f64| Some(size * 2f64.sqrt()).filter(|size| *size <= largest);
        successors(Some(SMALLEST_CHUNK), next)
    }
}
