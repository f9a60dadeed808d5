//! Merges runs into longer ones, until they are few enough to be merged all at once.
//!
//! A slice may exceed its weight by each run's splitter error (`split_error`), so their sum must fit the
//! device. One pass merges hundreds of runs, so most sinks need only the last pass.

use std::collections::VecDeque;
use std::sync::Arc;

use super::slices::Slices;
use super::streams::DeviceStreams;
use super::{Run, RunStore, download_blocks};
use crate::cost::Slicing;
use crate::error::Result;
use crate::exec::Leftover;

/// The passes of a merge. Only adjacent runs are merged, so that ties keep their order.
pub struct Passes {
    store: Arc<RunStore>,
    devices: Vec<DeviceStreams>,
    slicing: Slicing,
    /// `earlier` and `later` are the runs before and after those being merged. Until the last pass,
    /// the output so far is the last run of `earlier`.
    earlier: Vec<Run>,
    later: VecDeque<Run>,
    pub slices: Slices,
}

impl Passes {
    pub fn new(
        store: Arc<RunStore>,
        runs: Vec<Run>,
        devices: Vec<DeviceStreams>,
        slicing: Slicing,
    ) -> Result<Passes> {
        let (mut earlier, mut later) = (Vec::new(), runs.into());
        let runs = next_group(&mut earlier, &mut later, &slicing);
        let slices = Slices::new(&store, runs, &devices, &slicing)?;
        Ok(Passes { store, devices, slicing, earlier, later, slices })
    }

    /// Whether this is the last pass, whose slices cover all the rows.
    pub fn is_last(&self) -> bool {
        self.earlier.is_empty()
    }

    /// Appends slice `number` to the merged run, waiting for the device. Returns the next number.
    pub fn step(&mut self, number: usize) -> Result<usize> {
        let Some(sorted) = self.slices.get(number, usize::MAX)? else {
            let runs = next_group(&mut self.earlier, &mut self.later, &self.slicing);
            self.slices = Slices::new(&self.store, runs, &self.devices, &self.slicing)?;
            return Ok(0);
        };
        let stream = &self.slices.streams_of(number).kernels;
        let download = download_blocks(stream, &sorted, sorted.table.bytes())?;
        let longer = self.earlier.last_mut().expect("this is not the last pass");
        longer.extend(&self.store, download, self.slicing.heaviest as usize)?;
        self.slices.release_before(number + 1);
        Ok(number + 1)
    }

    /// Returns all rows for the CPU, except those of the last pass's slices before `number`.
    pub fn leave_from(&mut self, number: usize, batch_rows: usize) -> Vec<Leftover> {
        let whole = |run: Run| run.read_back(&self.store, 0, batch_rows);
        let merging = self.slices.leave_from(number, batch_rows);
        let (earlier, later) = (self.earlier.drain(..), self.later.drain(..));
        earlier.map(whole).chain(merging).chain(later.map(whole)).collect()
    }
}

/// Takes the runs to merge next. Unless they are all the runs, it adds an output run to `earlier`.
fn next_group(earlier: &mut Vec<Run>, later: &mut VecDeque<Run>, slicing: &Slicing) -> Vec<Run> {
    let max_split_error = slicing.heaviest as usize;
    let all_blur: usize = earlier.iter().chain(&*later).map(|run| run.split_error).sum();
    if later.len() < 2 || all_blur <= max_split_error {
        *later = earlier.drain(..).chain(later.drain(..)).collect();
    }
    let (mut group, mut split_error) = (Vec::new(), 0);
    while let Some(run) = later
        .pop_front_if(|run| group.len() < 2 || split_error + run.split_error <= max_split_error)
    {
        split_error += run.split_error;
        group.push(run);
    }
    if !earlier.is_empty() || !later.is_empty() {
        earlier.push(Run::default());
    }
    group
}
