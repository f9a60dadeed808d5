//! The cost of an external sort, for a workload that does not fit its device. It takes two passes,
//! and each keeps both directions of the link busy:
//!
//! ```text
//! forming   input up | sort | run down
//! merging   a piece of each run up | sort, and any windows | result down
//! ```

use std::iter::successors;

use super::overlap::{fastest, overlapped};
use super::workload::SORTING_BYTES;
use super::{Kind, Machine, Profile, Step, Workload};

/// The greatest weight of a run or a slice, which keeps it far below the row limit of one sort.
const HEAVIEST: f64 = (4u64 << 30) as f64;
/// Generating a run holds this many times its weight: its input, the run or its sort words, and the
/// previous run.
const FORMING_COPIES: f64 = 3.25;
const MOST_DEPTH: usize = 2;

/// The size by which runs and slices are measured: the rows' bytes, or the bytes that sorting them
/// needs if that is more.
pub fn weight(rows: usize, bytes: usize) -> usize {
    bytes.max(rows * SORTING_BYTES as usize)
}

/// The device memory that it takes to generate runs of this weight.
pub fn forming_bytes(weight: usize) -> usize {
    (weight as f64 * FORMING_COPIES) as usize
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slicing {
    pub weight: f64,
    /// The greatest weight of a slice that there is memory for.
    pub heaviest: f64,
    /// How many slices are uploaded ahead of the one being sorted, and downloaded behind it.
    pub depth: usize,
}

impl Step {
    pub fn row_weight(&self) -> f64 {
        self.input.bytes.max(SORTING_BYTES)
    }

    /// The device memory that the work on a slice holds, as a multiple of its weight. Windows and
    /// groups keep an unfinished partition, and concatenate it with the next slice.
    fn working_copies(&self) -> f64 {
        let functions = match self.kind {
            Kind::Sort | Kind::TopK(_) | Kind::Search { .. } => return 2.5,
            Kind::Window { scans, trees, .. } => scans + 2.0 * trees,
            Kind::Groups { aggregates } => aggregates,
            Kind::Aggregate { .. } | Kind::Build | Kind::Probe => 1.0,
        };
        let temporaries = SORTING_BYTES * (1.0 + functions.min(2.0));
        4.0 + 1.5 * (self.output.bytes + temporaries) / self.row_weight()
    }
}

impl Machine {
    /// The best weight of a run, with `room` bytes on the device. Lighter runs start the download
    /// sooner, but make more pieces to merge.
    pub fn run_weight(&self, workload: &Workload, room: f64) -> f64 {
        fastest(halvings(room / FORMING_COPIES), |weight| {
            let slicing = self.slicing(workload, workload.weight() / weight, room, 1.0);
            self.stages_in_runs(workload, *weight, &slicing, 1.0).iter().sum()
        })
    }

    /// The fastest way to merge `runs` runs, with `room` bytes on each of `devices` devices.
    pub fn slicing(&self, workload: &Workload, runs: f64, room: f64, devices: f64) -> Slicing {
        let step = &workload.steps[0];
        let in_flight = 1.0 + (step.output.bytes * step.kept / step.row_weight()).max(1.0);
        let candidates = (0..=MOST_DEPTH).flat_map(|depth| {
            let heaviest = HEAVIEST.min(room / (step.working_copies() + depth as f64 * in_flight));
            halvings(heaviest).map(move |weight| Slicing { weight, heaviest, depth })
        });
        fastest(candidates, |slicing| self.merging(workload, runs, slicing, devices))
    }

    /// Like [`Self::stages`], for an external sort. The device's work counts toward the two passes.
    pub fn stages_in_runs(
        &self,
        workload: &Workload,
        run_weight: f64,
        slicing: &Slicing,
        devices: f64,
    ) -> [f64; 3] {
        let runs = (workload.weight() / run_weight).ceil().max(1.0);
        let lacking = workload.rows * workload.steps[0].input.bytes - self.free_pinned_bytes;
        let pinning = lacking.max(0.0) / self.profile.host.pin_bandwidth;
        let forming = self.forming(workload, runs, devices);
        [pinning + forming, 0.0, self.merging(workload, runs, slicing, devices)]
    }

    fn forming(&self, workload: &Workload, runs: f64, devices: f64) -> f64 {
        let (link, step) = (&self.profile.link, workload.steps[0]);
        let sort = step.as_sort();
        let run = Workload {
            steps: vec![sort],
            ends_on_device: true,
            ..workload.with_rows(workload.rows / runs)
        };
        let bytes = run.rows * step.input.bytes;
        let stages = [
            self.upload(workload, self.slab_bytes(workload)) * devices / runs,
            self.work(&run),
            link.down.against(bytes, &link.up, bytes),
        ];
        overlapped(&stages, (runs / devices).ceil(), stages.len())
    }

    /// The time of the merge pass. One thread queues the copies, waits for the kernels and wraps
    /// the batches of all devices.
    fn merging(&self, workload: &Workload, runs: f64, slicing: &Slicing, devices: f64) -> f64 {
        let (Profile { link, units, .. }, step) = (&*self.profile, &workload.steps[0]);
        let slices = (workload.weight() / slicing.weight).ceil().max(1.0);
        let slice = Workload {
            starts_on_device: true,
            ends_on_device: true,
            ..workload.with_rows(workload.rows / slices)
        };
        let (rows, width) = slice.result();
        let (up, down) = (slice.rows * step.input.bytes, rows * width.bytes);
        let copies = runs.max(1.0) * (step.input.columns + step.input.texts);
        let wrapping = slice.batches(rows) * width.columns * units.wrapped_array;
        let stages = [
            (copies * link.up.latency + link.up.against(up, &link.down, down)) / devices,
            copies * units.launch / 2.0 + self.work(&slice) + wrapping + units.parcel,
            link.down.against(down, &link.up, up) / devices,
        ];
        overlapped(&stages, slices, 1 + 2 * slicing.depth)
    }
}

impl Workload {
    fn weight(&self) -> f64 {
        self.rows * self.steps[0].row_weight()
    }
}

fn halvings(heaviest: f64) -> impl Iterator<Item = f64> {
    successors(Some(heaviest.clamp(1.0, HEAVIEST)), |weight| Some(weight / 2.0)).take(5)
}
