//! When a shard turns to runs, and how it makes room while rows keep arriving.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Shard;
use super::buffered::Buffered;
use super::runs::{Run, RunGenerator, RunStore, lightest};
use crate::cost::Workload;
use crate::device::MAX_ROWS;
use crate::error::Result;

/// Forming runs takes this part of the memory that the shard can have. The rest is for the rows that
/// arrive meanwhile, and for the operators that make them.
const FORMING_PART: usize = 2;
/// It takes no more than this part of the host's budget either, as runs come down whole.
const HOST_PART: usize = 2;

pub struct Spilling {
    pub store: Arc<RunStore>,
    plan: OnceLock<(Workload, usize)>,
    /// Locked before the buffered rows, and for as long as runs are being formed.
    generator: Mutex<Option<RunGenerator>>,
}

impl Spilling {
    pub fn new(store: Arc<RunStore>) -> Spilling {
        Spilling { store, plan: OnceLock::new(), generator: Mutex::default() }
    }

    fn count(&self) -> usize {
        self.generator.lock().as_ref().map_or(0, RunGenerator::count)
    }
}

impl Shard {
    /// `None` until it turns to runs. Then its first rows as the model sees them, and a run's weight.
    pub(super) fn spill_plan(&self) -> Option<&(Workload, usize)> {
        self.overflow.as_ref()?.plan.get()
    }

    /// Gives up the runs, and the memory for forming more. Waits for the device.
    pub(super) fn take_runs(&self) -> Result<Vec<Run>> {
        let generator =
            self.overflow.as_ref().and_then(|overflow| overflow.generator.lock().take());
        generator.map_or(Ok(Vec::new()), RunGenerator::into_runs)
    }

    /// Forms runs if it holds more than one's worth, and it is clear by now that the rows will not
    /// be sorted at once. Other sources that find the same wait here, which bounds the memory.
    pub(super) fn spill_if_needed(&self) -> Result<()> {
        let Some(overflow) = &self.overflow else { return Ok(()) };
        let is_crowded = match (overflow.plan.get(), &*self.buffered.lock()) {
            (Some((_, weight)), buffered) => buffered.weight() > *weight,
            (None, buffered) => self.is_too_much(buffered),
        };
        if is_crowded { self.form_runs(overflow, |run_weight| run_weight) } else { Ok(()) }
    }

    /// Puts all the buffered rows in runs, if the shard may form any.
    pub(super) fn empty_into_runs(&self) -> Result<()> {
        self.overflow.as_ref().map_or(Ok(()), |overflow| self.form_runs(overflow, |_| 0))
    }

    /// Tries `allocate` again for as long as forming runs makes room for it.
    pub(super) fn with_room<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        let mut runs = None;
        loop {
            match (allocate(), &self.overflow) {
                (Err(error), Some(overflow)) if error.is_over_limit() => {
                    self.empty_into_runs()?;
                    let before = runs.replace(overflow.count());
                    if before == runs {
                        return Err(error);
                    }
                }
                (outcome, _) => return outcome,
            }
        }
    }

    /// Whether the rows so far leave no room to concatenate and sort them, or those that are expected won't.
    fn is_too_much(&self, buffered: &Buffered) -> bool {
        let copied = if buffered.parts().len() > 1 { buffered.bytes } else { 0 };
        let expected = self.sizing.workload.rows.min(2.0 * self.plan.limit as f64);
        let growth = expected / buffered.rows.max(1) as f64;
        let (free, limit) = (self.stream.free_bytes(), self.stream.memory_limit());
        // A few rows say little of the rest, and their padding counts for much.
        let is_sample = buffered.weight() > limit / 16;
        buffered.rows > MAX_ROWS
            || copied > free
            || (is_sample
                && growth * (buffered.bytes + buffered.weight()) as f64 > 1.25 * limit as f64)
    }

    /// `left` gives the weight that may stay on the device from that of a run.
    fn form_runs(&self, overflow: &Spilling, left: fn(usize) -> usize) -> Result<()> {
        let mut generator = overflow.generator.lock();
        if !self.has_rows() {
            return Ok(());
        }
        let (_, weight) = *overflow.plan.get_or_init(|| self.plan_runs(&overflow.store));
        let generator = match &mut *generator {
            Some(generator) => generator,
            None => generator.insert(RunGenerator::new(
                Arc::clone(&overflow.store),
                &self.stream,
                weight,
            )?),
        };
        generator.drain(&self.buffered, left(weight))
    }

    fn plan_runs(&self, store: &RunStore) -> (Workload, usize) {
        let buffered = self.buffered.lock();
        let workload = self.workload_over(&buffered.parts()[0].table);
        let on_device = (self.stream.free_bytes() + buffered.bytes) / FORMING_PART;
        let room = on_device.min(store.host.limit() / HOST_PART) / self.sizing.shards_on_device;
        let expected = workload.with_rows(self.sizing.workload.rows.max(4.0 * workload.rows));
        let weight = self.sizing.machine.run_weight(&expected, room as f64) as usize;
        (workload, weight.max(lightest(&self.stream)))
    }
}
