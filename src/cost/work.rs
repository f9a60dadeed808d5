//! The cost of the work on the device, counted as the launches and round trips of `algorithms/`.

use super::kernels::Kernel;
use super::{Keys, Kind, Machine, Room, Step, Width, Workload};
use crate::device::tuning::{DIGIT_BITS, RADIX_BLOCKS_PER_SM, RADIX_THREADS, radix_tile};

/// Ties are refined for at most this many words.
const MOST_ROUNDS: f64 = 32.0;
/// The depth that the model assumes for a graph, since it is unknown before the search.
const USUAL_LEVELS: f64 = 20.0;

impl Step {
    /// A step that sorts this step's input by this step's keys.
    pub(super) fn as_sort(&self) -> Step {
        Step { kind: Kind::Sort, output: self.input, kept: 1.0, ..*self }
    }
}

impl Machine {
    pub(super) fn work(&self, workload: &Workload) -> f64 {
        let first = &workload.steps[0];
        let concatenate = match first.kind {
            Kind::Aggregate { .. } | Kind::Probe => 0.0,
            _ if workload.starts_on_device => {
                self.concatenate(&first.input, workload.rows, workload.sources)
            }
            Kind::TopK(_) => 0.0,
            _ => self.concatenate(&first.input, workload.rows, workload.batches(workload.rows)),
        };
        let steps = workload.stages().enumerate().map(|(number, (step, rows))| {
            let stays_on_device = workload.ends_on_device || number + 1 < workload.steps.len();
            let rows_out = step.rows_out(rows);
            let output = match stays_on_device {
                true => self.gather(step, rows, rows_out) + self.measure_strings(step, rows_out),
                false => self.measure_strings(step, rows_out),
            };
            self.step(step, rows) + output
        });
        concatenate + steps.sum::<f64>() * (1.0 + self.neighbours / 2.0)
    }

    fn step(&self, step: &Step, rows: f64) -> f64 {
        let units = &self.profile.units;
        let segments = || {
            let sorted = step.as_sort();
            let sort = match step.keys.count > 0.0 {
                true => self.sort(&step.keys, rows) + self.gather(&sorted, rows, rows),
                false => 0.0,
            };
            let heads = self.measure(&step.keys, rows) + 2.0 * units.round_trip;
            sort + self.measure_strings(&sorted, rows) + heads + 4.0 * self.sweep(rows * 2.0)
        };
        let function = |launches: f64, unit: f64| launches * units.launch + rows * unit;
        let fold = |unit: f64| function(8.0, unit) + 2.0 * units.round_trip;
        match step.kind {
            Kind::Sort => self.sort(&step.keys, rows),
            Kind::TopK(limit) => self.sort(&step.keys, rows.min(2.0 * limit)),
            Kind::Window { rankings, scans, trees, .. } => {
                let rankings = rankings * function(1.0, units.ranked_row);
                segments()
                    + rankings
                    + scans * fold(units.scanned_row)
                    + trees * fold(units.tree_row)
            }
            Kind::Groups { aggregates } => segments() + aggregates * fold(units.ranked_row),
            Kind::Aggregate { states, sets } => self.aggregate(step, rows, states, sets),
            Kind::Build => fold(2.0 * step.keys.count * units.hashed_key),
            Kind::Probe => fold(step.keys.count * units.hashed_key),
            Kind::Search { both_ways } => {
                // Each end is sorted and numbered, and so are the starts and the distinct ids.
                let numbering = |rows: f64| {
                    self.sort(&step.keys, rows) + fold(0.0) + 3.0 * rows * units.random_read
                };
                let ids = 2.0 * numbering(rows) + numbering(1.0) + numbering(step.rows_out(rows));
                let lists = (2.0 + f64::from(both_ways)) * 3.0 * self.radix_pass(rows, 4);
                ids + lists + USUAL_LEVELS * units.searched_level
            }
        }
    }

    /// How many levels of a search take the GPU as long as the CPU takes for all of it.
    pub fn affordable_levels(&self, workload: &Workload) -> usize {
        (USUAL_LEVELS + self.on_cpu(workload) / self.profile.units.searched_level) as usize
    }

    /// The time for a top-k to compact `rows` to k rows and read the k-th.
    pub(super) fn compact_top_k(&self, step: &Step, rows: f64) -> f64 {
        let reading = 2.0 * step.keys.count * self.profile.units.round_trip;
        let cut = self.sort(&step.keys, rows) + self.gather(step, rows, step.rows_out(rows));
        self.concatenate(&step.input, rows, 2.0) + cut + reading
    }

    fn concatenate(&self, width: &Width, rows: f64, pieces: f64) -> f64 {
        let (units, buffers) = (&self.profile.units, width.columns + width.texts);
        match pieces > 1.0 {
            true => {
                buffers * (pieces * units.piece + units.round_trip + units.launch)
                    + self.sweep(2.0 * rows * width.bytes)
            }
            false => 0.0,
        }
    }

    /// The time of a sort: radix passes for the key's first word, and a round of refinement for
    /// each further word.
    fn sort(&self, keys: &Keys, rows: f64) -> f64 {
        let units = &self.profile.units;
        let word_bytes = if keys.bits > 32.0 { 8 } else { 4 };
        let passes = (keys.bits.min(64.0) / f64::from(DIGIT_BITS)).ceil();
        let packing = 2.0 * self.sweep(rows * (4.0 * keys.count + word_bytes as f64));
        let radix = passes * self.radix_pass(rows, word_bytes).max(2.0 * units.launch);

        let words = (keys.bits / 64.0).ceil().clamp(1.0, MOST_ROUNDS);
        let finding_ties = units.round_trip + 3.0 * self.sweep(rows * 4.0);
        let round = 3.0 * units.round_trip + 6.0 * units.launch + rows * units.refined_row;
        // Fixed-width keys seldom tie in 64 bits.
        let rounds = if keys.texts > 0.0 { words - 1.0 } else { 0.0 };
        self.measure(keys, rows) + packing + radix + (words - 1.0) * finding_ties + rounds * round
    }

    fn measure(&self, keys: &Keys, rows: f64) -> f64 {
        let limbs = keys.count + keys.texts * (keys.bits / 64.0).min(MOST_ROUNDS);
        limbs * (self.profile.units.round_trip + self.sweep(rows * 12.0))
    }

    fn radix_pass(&self, rows: f64, word_bytes: usize) -> f64 {
        let (device, (tile, shared_bytes)) = (&self.profile.device, radix_tile(word_bytes));
        // The kernel's launch bounds let it use all the registers that this occupancy leaves.
        let registers = device.room.registers / (RADIX_BLOCKS_PER_SM * RADIX_THREADS) as u32;
        let entry_bytes = (word_bytes + 4) as f64;
        device.alone(&Kernel {
            blocks: (rows / tile as f64).ceil() as u64,
            block: Room::of_block(RADIX_THREADS as u32, registers, shared_bytes as u32),
            latency: (rows / tile as f64).min(1.0) * entry_bytes * self.profile.units.radix_tile,
            busy: 0.0,
            bytes: 2.0 * rows * entry_bytes,
        })
    }

    /// The time to gather `taken` of a step's `rows` into its output.
    pub(super) fn gather(&self, step: &Step, rows: f64, taken: f64) -> f64 {
        let (units, width) = (&self.profile.units, &step.output);
        let is_in_order = !matches!(step.kind, Kind::Sort | Kind::TopK(_) | Kind::Probe);
        let reads = match is_in_order {
            true => 0.0,
            false => (width.columns + width.texts) * self.random_read(rows, width),
        };
        (width.columns - 1.0) * units.launch
            + self.sweep(2.0 * taken * width.bytes)
            + taken * (reads + width.texts * units.gathered_string)
    }

    fn measure_strings(&self, step: &Step, rows: f64) -> f64 {
        let (units, width) = (&self.profile.units, &step.output);
        width.texts * (units.round_trip + 2.0 * units.launch + rows * self.random_read(rows, width))
    }

    fn random_read(&self, rows: f64, width: &Width) -> f64 {
        let cached = f64::from(self.profile.device.cache_bytes) / 2.0 / (rows * width.bytes);
        self.profile.units.random_read * (1.0 - cached).max(0.1)
    }

    /// The time of a kernel that streams through `bytes` of memory while the host launches the
    /// next.
    pub(super) fn sweep(&self, bytes: f64) -> f64 {
        self.profile.units.launch.max(bytes / self.profile.device.bandwidth)
    }
}
