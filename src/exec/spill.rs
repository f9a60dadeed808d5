//! When a shard spills sorted runs: because its own rows do not fit, or because other work asks it to.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Shard;
use super::buffered::Buffered;
use super::runs::{Run, RunGenerator, RunStore, lightest};
use super::spill_state::{Requests, Spilling};
use crate::cost::Workload;
use crate::device::MAX_ROWS;
use crate::error::{Error, Result};

/// Forming runs takes this part of the memory that the shard can have. The rest is for the rows that
/// arrive meanwhile, and for the operators that make them.
const FORMING_PART: usize = 2;
/// Forming runs takes no more than this part of the host's budget, as runs come down whole.
const HOST_PART: usize = 2;

/// Merging the states of a GROUP BY takes this many times the memory of sorting them. The expected row
/// count cannot foretell how states grow, so this factor stands in for it.
const MERGE_COPIES: f64 = 2.0;

/// A shard that holds less than this part of the limit is not asked to spill.
const REQUEST_PART: usize = 64;

/// The shards that can spill.
static SPILLABLE: Mutex<Vec<Weak<Shard>>> = Mutex::new(Vec::new());

impl Shard {
    /// Lets other work ask this shard to spill, until [`Self::refuse_requests`].
    pub(super) fn serve_requests(self: &Arc<Self>) {
        let mut spillable = SPILLABLE.lock();
        spillable.retain(|shard| shard.strong_count() > 0);
        spillable.push(Arc::downgrade(self));
    }

    /// Waits for any request that is being served. The shard's rows then stay where they are.
    pub(super) fn refuse_requests(&self) -> Result<()> {
        let refuse = |it: &Spilling| std::mem::replace(&mut *it.requests.lock(), Requests::Refused);
        match self.spilling.as_ref().map(refuse) {
            Some(Requests::Failed(error)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Asks another shard on the device to spill, if that would end the `shortage`. Tells whether one did.
    fn request_spill(&self, shortage: &Error) -> bool {
        let Error::OutOfMemory { needed, limit: Some(limit), .. } = shortage else { return false };
        let wanted = needed.saturating_sub(*limit).max(limit / REQUEST_PART);
        let shards: Vec<_> = SPILLABLE.lock().iter().filter_map(Weak::upgrade).collect();
        let is_neighbour = |other: &&Arc<Shard>| {
            !std::ptr::eq(other.as_ref(), self) && other.stream.device() == self.stream.device()
        };
        shards.iter().filter(is_neighbour).any(|other| other.spill_on_request(wanted))
    }

    fn spill_on_request(&self, wanted: usize) -> bool {
        let Some(spilling) = &self.spilling else { return false };
        let mut requests = spilling.requests.lock();
        if !matches!(*requests, Requests::Served) {
            return false;
        }
        // A shard that begins to spill must go on, so it does not begin without room for good runs.
        let held = self.buffered.lock().bytes;
        if held < wanted.max(1) || self.stream.free_bytes() < held / 4 {
            return false;
        }
        let release = || spilling.generator.lock().as_mut().map_or(Ok(()), RunGenerator::release);
        match self.empty_into_runs().and_then(|()| release()) {
            Ok(()) => return true,
            Err(error) if error.allows_fallback() => {}
            Err(error) => *requests = Requests::Failed(error),
        }
        false
    }

    /// The shard's first rows as the cost model sees them, and the weight of a run, once it spills.
    pub(super) fn spill_plan(&self) -> Option<&(Workload, usize)> {
        self.spilling.as_ref()?.plan.get()
    }

    /// Gives up the runs, and the memory for forming more. Waits for the device.
    pub(super) fn take_runs(&self) -> Result<Vec<Run>> {
        let generator =
            self.spilling.as_ref().and_then(|spilling| spilling.generator.lock().take());
        generator.map_or(Ok(Vec::new()), RunGenerator::into_runs)
    }

    /// Forms runs if the shard holds more rows than one run does, and they will clearly not fit one
    /// sort. Other sources that find the same wait here, which bounds the memory.
    pub(super) fn spill_if_needed(&self) -> Result<()> {
        let Some(spilling) = &self.spilling else { return Ok(()) };
        let is_crowded = match (spilling.plan.get(), &*self.buffered.lock()) {
            (Some((_, weight)), buffered) => buffered.weight() > *weight,
            (None, buffered) => self.is_too_much(buffered),
        };
        if is_crowded { self.form_runs(spilling, |run_weight| run_weight) } else { Ok(()) }
    }

    /// Puts all the buffered rows in runs, if the shard may form any.
    pub(super) fn empty_into_runs(&self) -> Result<()> {
        self.spilling.as_ref().map_or(Ok(()), |spilling| self.form_runs(spilling, |_| 0))
    }

    /// Tries `allocate` again for as long as spilling makes room for it: this shard's, and then others'.
    pub(super) fn with_room<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        let mut runs = None;
        loop {
            match allocate() {
                Err(error) if error.is_over_limit() => {
                    self.empty_into_runs()?;
                    let count = self.spilling.as_ref().map_or(0, Spilling::count);
                    if runs.replace(count) == Some(count) && !self.request_spill(&error) {
                        return Err(error);
                    }
                }
                outcome => return outcome,
            }
        }
    }

    /// Whether the rows so far leave no room to concatenate and sort them, or those that are expected won't.
    fn is_too_much(&self, buffered: &Buffered) -> bool {
        let copied = if buffered.parts().len() > 1 { buffered.bytes } else { 0 };
        let expected = self.sizing.workload.rows.min(2.0 * self.plan.limit as f64);
        let are_states = self.plan.aggregation().is_some();
        let growth = if are_states { MERGE_COPIES } else { expected / buffered.rows.max(1) as f64 };
        let (free, limit) = (self.stream.free_bytes(), self.stream.memory_limit());
        // A few rows say little of the rest, and their padding counts for much.
        let is_sample = buffered.weight() > limit / 16;
        buffered.rows > MAX_ROWS
            || copied > free + self.promised_bytes.load(Relaxed)
            || (is_sample
                && growth * (buffered.bytes + buffered.weight()) as f64 > 1.25 * limit as f64)
    }

    /// `left` gives the weight that may stay on the device from that of a run.
    fn form_runs(&self, spilling: &Spilling, left: fn(usize) -> usize) -> Result<()> {
        let mut generator = spilling.generator.lock();
        if !self.has_rows() {
            return Ok(());
        }
        let (_, weight) = *spilling.plan.get_or_init(|| self.plan_runs(&spilling.store));
        let generator = match &mut *generator {
            Some(generator) => generator,
            None => generator.insert(RunGenerator::new(
                Arc::clone(&spilling.store),
                &self.stream,
                weight,
            )?),
        };
        generator.drain(&self.buffered, left(weight))
    }

    fn plan_runs(&self, store: &RunStore) -> (Workload, usize) {
        let buffered = self.buffered.lock();
        let workload = self.workload_over(buffered.largest());
        let on_device = (self.stream.free_bytes() + buffered.bytes) / FORMING_PART;
        let room = on_device.min(store.host.limit() / HOST_PART) / self.sizing.shards_on_device;
        let expected = workload.with_rows(self.sizing.workload.rows.max(4.0 * workload.rows));
        let weight = self.sizing.machine.run_weight(&expected, room as f64) as usize;
        (workload, weight.max(lightest(&self.stream)))
    }
}
