//! The cost of a workload on DataFusion's own (stock) operators, given the machine's cores.

use super::{Kind, Machine, Step, Workload};

/// The most window partitions or groups that the model assumes. Stock operators spend much on each,
/// and keys such as ids are nearly all distinct in a small input, where the choice is close.
const MOST_SEGMENTS: f64 = 100_000.0;

impl Machine {
    pub fn on_cpu(&self, workload: &Workload) -> f64 {
        let (units, mut parts) = (&self.profile.units, workload.busy_sources());
        let steps = workload.stages().map(|(step, rows)| {
            let before = parts;
            parts = match step.kind {
                Kind::Window { partitioned: true, .. } | Kind::Groups { .. } => workload.partitions,
                Kind::Aggregate { .. } if step.keys.count > 0.0 => workload.partitions,
                _ => 1.0,
            };
            let starting = units.stock_start + units.stock_partition * before.max(parts);
            starting + self.stock_step(step, rows, before, parts)
        });
        steps.sum::<f64>() + workload.reading.map_or(0.0, |reading| self.scan_on_cpu(&reading))
    }

    /// The time of one stock operator whose rows arrive in `before` partitions and leave in
    /// `after`.
    fn stock_step(&self, step: &Step, rows: f64, before: f64, after: f64) -> f64 {
        let (units, threads) = (&self.profile.units, |parts: f64| parts.min(self.cores));
        let repartition = rows * step.input.columns * units.stock_moved_value / threads(before);
        let sort_and_merge =
            self.stock_sort(step, rows, before) + self.stock_merge(step, rows, before);
        let segments = rows.min(MOST_SEGMENTS);
        match step.kind {
            Kind::Sort => sort_and_merge,
            Kind::TopK(limit) => {
                // Of a partition's random rows, k (1 + ln(rows / k)) enter its heap.
                let limit = limit.min(rows / before);
                let entering = before * limit * (1.0 + (rows / before / limit).ln());
                // A top-k also walks its heap after each batch. The exponent was measured.
                let row = units.stock_sifted_row + limit.powf(0.75) * units.stock_heap_upkeep;
                let heaps = rows * row + entering * units.stock_heap_row;
                heaps / threads(before) + self.stock_merge(step, step.rows_out(rows), before)
            }
            Kind::Window { scans, are_totals: true, .. } => rows * scans * units.stock_total_row,
            Kind::Window { partitioned, rankings, scans, trees, .. } => {
                let functions = rankings * units.stock_ranked_row
                    + scans * units.stock_scanned_row
                    + trees * units.stock_tree_row;
                let ordering = match partitioned {
                    _ if step.keys.count == 0.0 => 0.0,
                    true => {
                        repartition
                            + self.stock_sort(step, rows, after)
                            + segments * units.stock_window_partition
                    }
                    false => sort_and_merge,
                };
                ordering + rows * functions / threads(after)
            }
            Kind::Groups { aggregates } => {
                aggregates
                    * (rows * units.stock_grouped_row / threads(before)
                        + segments * units.stock_group)
            }
            // DataFusion deals the batches of few partitions out to all before it aggregates them.
            Kind::Aggregate { states, sets } => {
                let parts = before.max(after).min((rows / 8192.0).ceil());
                sets * self.stock_aggregate(step, rows, states, parts)
            }
            Kind::Build => repartition + rows * units.stock_built_row / threads(before),
            Kind::Probe => {
                let output = step.rows_out(rows) * step.output.columns * units.stock_moved_value;
                (rows * step.keys.count * units.stock_probed_key + output) / threads(before)
            }
            Kind::Search { .. } => rows * (1.0 + step.keys.texts) * units.stock_searched_edge,
        }
    }

    fn stock_sort(&self, Step { keys, input, .. }: &Step, rows: f64, parts: f64) -> f64 {
        let units = &self.profile.units;
        let comparison =
            keys.count * units.stock_comparison + keys.texts * units.stock_text_comparison;
        let row =
            (rows / parts).log2().max(1.0) * comparison + input.columns * units.stock_moved_value;
        rows * row / parts.min(self.cores)
    }

    fn stock_merge(&self, Step { keys, input, .. }: &Step, rows: f64, parts: f64) -> f64 {
        let units = &self.profile.units;
        let comparison = keys.count * units.stock_merge_comparison
            + keys.texts * units.stock_merge_text_comparison;
        let moving = if parts > 1.0 { input.columns * units.stock_merged_value } else { 0.0 };
        rows * (parts.log2() * comparison + moving)
    }
}
