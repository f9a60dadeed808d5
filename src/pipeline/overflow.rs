//! When a job turns to runs, and how it makes room while rows keep arriving.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Job;
use super::held::Held;
use super::runs::{Former, Run, Store, lightest};
use crate::cost::Task;
use crate::device::MAX_ROWS;
use crate::error::Result;

/// Forming runs takes this part of the memory that the job can have. The rest is for the rows that
/// arrive meanwhile, and for the operators that make them.
const FORMING_PART: usize = 2;
/// It takes no more than this part of the host's budget either, as runs come down whole.
const HOST_PART: usize = 2;

pub struct Overflow {
    pub store: Arc<Store>,
    turned: OnceLock<(Task, usize)>,
    /// Locked before the held rows, and for as long as runs are being formed.
    former: Mutex<Option<Former>>,
}

impl Overflow {
    pub fn new(store: Arc<Store>) -> Overflow {
        Overflow { store, turned: OnceLock::new(), former: Mutex::default() }
    }

    fn count(&self) -> usize {
        self.former.lock().as_ref().map_or(0, Former::count)
    }
}

impl Job {
    /// `None` until it turns to runs. Then its first rows as the model sees them, and a run's weight.
    pub(super) fn turning(&self) -> Option<&(Task, usize)> {
        self.overflow.as_ref()?.turned.get()
    }

    /// Gives up the runs, and the memory for forming more. Waits for the device.
    pub(super) fn take_runs(&self) -> Result<Vec<Run>> {
        let former = self.overflow.as_ref().and_then(|overflow| overflow.former.lock().take());
        former.map_or(Ok(Vec::new()), Former::into_runs)
    }

    /// Forms runs if it holds more than one's worth, and it is clear by now that the rows will not
    /// be sorted at once. Other sources that find the same wait here, which bounds the memory.
    pub(super) fn relieve(&self) -> Result<()> {
        let Some(overflow) = &self.overflow else { return Ok(()) };
        let is_crowded = match (overflow.turned.get(), &*self.held.lock()) {
            (Some((_, weight)), held) => held.weight() > *weight,
            (None, held) => self.is_too_much(held),
        };
        if is_crowded { self.form_runs(overflow, |run_weight| run_weight) } else { Ok(()) }
    }

    /// Puts all the held rows in runs, if the job may form any.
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

    /// Whether the rows so far leave no room to join and sort them, or those that are expected won't.
    fn is_too_much(&self, held: &Held) -> bool {
        let joining = if held.parts().len() > 1 { held.bytes } else { 0 };
        let expected = self.pacing.task.rows.min(2.0 * self.plan.limit as f64);
        let growth = expected / held.rows.max(1) as f64;
        let (free, limit) = (self.stream.free_bytes(), self.stream.memory_limit());
        // A few rows say little of the rest, and their padding counts for much.
        let is_sample = held.weight() > limit / 16;
        held.rows > MAX_ROWS
            || joining > free
            || (is_sample && growth * (held.bytes + held.weight()) as f64 > 1.25 * limit as f64)
    }

    /// `left` gives the weight that may stay on the device from that of a run.
    fn form_runs(&self, overflow: &Overflow, left: fn(usize) -> usize) -> Result<()> {
        let mut former = overflow.former.lock();
        if !self.has_rows() {
            return Ok(());
        }
        let (_, weight) = *overflow.turned.get_or_init(|| self.plan_runs(&overflow.store));
        let former = match &mut *former {
            Some(former) => former,
            None => former.insert(Former::new(Arc::clone(&overflow.store), &self.stream, weight)?),
        };
        former.drain(&self.held, left(weight))
    }

    fn plan_runs(&self, store: &Store) -> (Task, usize) {
        let held = self.held.lock();
        let task = self.task_over(&held.parts()[0].table);
        let on_device = (self.stream.free_bytes() + held.bytes) / FORMING_PART;
        let room = on_device.min(store.host.limit() / HOST_PART) / self.pacing.colleagues;
        let expected = task.with_rows(self.pacing.task.rows.max(4.0 * task.rows));
        let weight = self.pacing.machine.run_weight(&expected, room as f64) as usize;
        (task, weight.max(lightest(&self.stream)))
    }
}
