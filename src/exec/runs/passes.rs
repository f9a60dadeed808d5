//! Merges runs into longer ones, until they are few enough to be merged all at once.
//!
//! A slice may exceed its weight by the blur of every run, so those together must fit the device.
//! One pass takes hundreds of runs, and so most shards need none here.

use std::collections::VecDeque;
use std::sync::Arc;

use super::lanes::DeviceStreams;
use super::slices::Slices;
use super::{Run, RunStore};
use crate::cost::Slicing;
use crate::error::Result;
use crate::exec::Leftover;

/// Only neighbours are merged, so that ties keep their order.
pub struct Passes {
    store: Arc<RunStore>,
    lanes: Vec<DeviceStreams>,
    slicing: Slicing,
    /// The runs before and after those that are being merged. Until the last pass, what those have
    /// given so far is the last of the `earlier`.
    earlier: Vec<Run>,
    later: VecDeque<Run>,
    pub slices: Slices,
}

impl Passes {
    pub fn new(
        store: Arc<RunStore>,
        runs: Vec<Run>,
        lanes: Vec<DeviceStreams>,
        slicing: Slicing,
    ) -> Result<Passes> {
        let (mut earlier, mut later) = (Vec::new(), runs.into());
        let runs = next_group(&mut earlier, &mut later, &slicing);
        let slices = Slices::new(&store, runs, &lanes, &slicing)?;
        Ok(Passes { store, lanes, slicing, earlier, later, slices })
    }

    /// Whether the slices are of all the rows.
    pub fn is_last(&self) -> bool {
        self.earlier.is_empty()
    }

    /// Adds this slice to the longer run, and returns the number of the next. Waits for the device.
    pub fn step(&mut self, number: usize) -> Result<usize> {
        let Some(sorted) = self.slices.get(number, usize::MAX)? else {
            let runs = next_group(&mut self.earlier, &mut self.later, &self.slicing);
            self.slices = Slices::new(&self.store, runs, &self.lanes, &self.slicing)?;
            return Ok(0);
        };
        let stream = &self.slices.lane_of(number).kernels;
        let download = self.store.bring_down(stream, &sorted, sorted.table.bytes())?;
        let longer = self.earlier.last_mut().expect("this is not the last pass");
        longer.extend(&self.store, download, self.slicing.heaviest as usize)?;
        self.slices.release_before(number + 1);
        Ok(number + 1)
    }

    /// Gives up all rows but those of the last pass's slices before this one.
    pub fn leave_from(&mut self, number: usize, batch_rows: usize) -> Vec<Leftover> {
        let whole = |run: Run| run.read_back(&self.store, 0, batch_rows);
        let merging = self.slices.leave_from(number, batch_rows);
        let (earlier, later) = (self.earlier.drain(..), self.later.drain(..));
        earlier.map(whole).chain(merging).chain(later.map(whole)).collect()
    }
}

/// Takes the runs to merge next. Unless they are all, it starts a run for them among the `earlier`.
fn next_group(earlier: &mut Vec<Run>, later: &mut VecDeque<Run>, slicing: &Slicing) -> Vec<Run> {
    let most_blur = slicing.heaviest as usize;
    let all_blur: usize = earlier.iter().chain(&*later).map(|run| run.blur).sum();
    if later.len() < 2 || all_blur <= most_blur {
        *later = earlier.drain(..).chain(later.drain(..)).collect();
    }
    let (mut group, mut blur) = (Vec::new(), 0);
    while let Some(run) = later.pop_front_if(|run| group.len() < 2 || blur + run.blur <= most_blur)
    {
        blur += run.blur;
        group.push(run);
    }
    if !earlier.is_empty() || !later.is_empty() {
        earlier.push(Run::default());
    }
    group
}
