//! Sizes a shard's uploads and downloads by the cost model.

use super::SinkPlan;
use crate::cost::{Machine, Pace, Workload};
use crate::device::{Resources, Stream};
use crate::error::Result;

/// A shard that is predicted to finish within this many seconds gets a high-priority stream.
const SHORT: f64 = 5e-3;
/// The most bytes in a slab, whose strings have 32-bit offsets.
const LARGEST_SLAB: f64 = (1 << 30) as f64;

#[derive(Clone)]
pub struct Sizing {
    /// The machine's state before the shard began.
    pub machine: Machine,
    /// The expected workload, which may be far from the actual one.
    pub workload: Workload,
    /// Overrides the model's number of rows in each upload and download.
    pub chunk_rows: Option<usize>,
    /// The number of the operator's shards on this device, this one included.
    pub shards_on_device: usize,
}

/// What the model says of the sizes that a shard really had.
#[derive(Clone)]
pub struct Forecast {
    pub workload: Workload,
    pub pace: Pace,
    pub stages: [f64; 3],
}

impl Sizing {
    /// Sizes a shard that the calling thread feeds with an unknown number of rows.
    pub fn plain(machine: Machine, plan: &SinkPlan) -> Sizing {
        Sizing::new(machine, Workload::of(vec![plan.step()], 0.0), None)
    }

    pub fn new(machine: Machine, workload: Workload, chunk_rows: Option<usize>) -> Sizing {
        Sizing { machine, workload, chunk_rows, shards_on_device: 1 }
    }

    /// Sizes a shard that takes the fraction `part` of the rows.
    pub fn for_share(&self, part: f64, shards_on_device: usize) -> Sizing {
        let sources = (self.workload.sources * part).ceil();
        let workload = Workload { sources, ..self.workload.with_rows(self.workload.rows * part) };
        Sizing { workload, shards_on_device, ..self.clone() }
    }

    pub fn open_stream(&self, resources: Resources) -> Result<Stream> {
        if self.is_short() { Stream::open_urgent(resources) } else { Stream::open(resources) }
    }

    fn is_short(&self) -> bool {
        self.workload.rows > 0.0 && self.machine.warm().on_gpu(&self.workload) < SHORT
    }

    /// Sizes the next slab once `rows` have arrived. Past the estimate, it expects twice `rows`.
    pub fn slab_bytes(&self, rows: usize) -> usize {
        let rows =
            if rows as f64 > self.workload.rows { 2.0 * rows as f64 } else { self.workload.rows };
        self.slab_bytes_for(&self.workload.with_rows(rows)) as usize
    }

    fn slab_bytes_for(&self, workload: &Workload) -> f64 {
        match self.chunk_rows {
            Some(rows) => {
                let rows = (rows as f64)
                    .min(1.1 * workload.rows / workload.busy_sources() + workload.batch_rows);
                (1.01 * rows * workload.steps[0].input.bytes).min(LARGEST_SLAB)
            }
            None => self.machine.slab_bytes(workload),
        }
    }

    pub fn forecast(&self, workload: Workload) -> Forecast {
        let packs = match self.chunk_rows {
            Some(rows) => self.machine.packs_of(&workload, rows as f64 * workload.result().1.bytes),
            None => self.machine.packs(&workload),
        };
        let pace = Pace { slab_bytes: self.slab_bytes_for(&workload), packs };
        Forecast { stages: self.machine.stages(&workload, &pace), workload, pace }
    }
}
