//! Where a job asks the cost model how to move its rows.

use super::JobPlan;
use crate::cost::{Machine, Pace, Task};
use crate::device::{Resources, Stream};
use crate::error::Result;

/// A job that is over within this many seconds goes ahead of others on the device.
const SHORT: f64 = 5e-3;
/// Strings in a slab have 32-bit positions.
const LARGEST_CHUNK: f64 = (1 << 30) as f64;

#[derive(Clone)]
pub struct Pacing {
    /// As it was before the job began.
    pub machine: Machine,
    /// What is expected, which may be far from what comes.
    pub task: Task,
    /// Overrides the model's chunk sizes.
    pub chunk_rows: Option<usize>,
    /// The operator's jobs on this device, this one included.
    pub colleagues: usize,
}

/// What the model says of the sizes that a job really had.
#[derive(Clone)]
pub struct Forecast {
    pub task: Task,
    pub pace: Pace,
    pub stages: [f64; 3],
}

impl Pacing {
    /// For a job that is fed by the calling thread, which does not say how many rows it has.
    pub fn plain(machine: Machine, plan: &JobPlan) -> Pacing {
        Pacing::new(machine, Task::of(vec![plan.step()], 0.0), None)
    }

    pub fn new(machine: Machine, task: Task, chunk_rows: Option<usize>) -> Pacing {
        Pacing { machine, task, chunk_rows, colleagues: 1 }
    }

    /// For a job that takes this part of the rows.
    pub fn for_share(&self, part: f64, colleagues: usize) -> Pacing {
        let sources = (self.task.sources * part).ceil();
        let task = Task { sources, ..self.task.with_rows(self.task.rows * part) };
        Pacing { task, colleagues, ..self.clone() }
    }

    pub fn open_stream(&self, resources: Resources) -> Result<Stream> {
        if self.is_short() { Stream::open_urgent(resources) } else { Stream::open(resources) }
    }

    fn is_short(&self) -> bool {
        self.task.rows > 0.0 && self.machine.warm().on_gpu(&self.task) < SHORT
    }

    /// For the next slab, once `rows` have arrived. Past what was expected, as many again are.
    pub fn slab_bytes(&self, rows: usize) -> usize {
        let rows = if rows as f64 > self.task.rows { 2.0 * rows as f64 } else { self.task.rows };
        self.slab_bytes_for(&self.task.with_rows(rows)) as usize
    }

    fn slab_bytes_for(&self, task: &Task) -> f64 {
        match self.chunk_rows {
            Some(rows) => {
                let rows =
                    (rows as f64).min(1.1 * task.rows / task.busy_sources() + task.batch_rows);
                (1.01 * rows * task.steps[0].input.bytes).min(LARGEST_CHUNK)
            }
            None => self.machine.slab_bytes(task),
        }
    }

    pub fn forecast(&self, task: Task) -> Forecast {
        let parcels = match self.chunk_rows {
            Some(rows) => self.machine.parcels_of(&task, rows as f64 * task.result().1.bytes),
            None => self.machine.parcels(&task),
        };
        let pace = Pace { slab_bytes: self.slab_bytes_for(&task), parcels };
        Forecast { stages: self.machine.stages(&task, &pace), task, pace }
    }
}
