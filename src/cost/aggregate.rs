//! The cost of a GROUP BY by hashing. On either processor, each part of the input is aggregated by
//! itself, and the parts' groups are then merged. With many groups, that merge is most of the cost.

use super::{Machine, Step};

/// The rows of a batch that the device aggregates at once.
const BATCH_ROWS: f64 = 1e6;

/// Estimates the groups of `rows` rows from a sample of their first ones, given the groups in its first
/// half and in all of it. The new groups in each further half sample of rows are taken to fall by the ratio
/// between those two halves. That holds both if keys are drawn evenly and if they come in runs.
pub fn groups_in(rows: f64, sampled: f64, [in_half, in_all]: [f64; 2]) -> f64 {
    let (first, stretches) = (in_half.max(1.0), 2.0 * rows / sampled.max(1.0));
    let ratio = ((in_all - in_half) / first).min(1.0);
    (first * stretches.min(1.0 / (1.0 - ratio))).clamp(1.0, rows.max(1.0))
}

/// The groups of all of so many `parts` together, if each has its share of random rows.
fn partial_groups(step: &Step, rows: f64, parts: f64) -> f64 {
    let most = step.rows_out(rows).max(1.0) * parts;
    most * -(-rows / most).exp_m1()
}

impl Machine {
    /// The device's time for the last batch and for the merge. The others hide behind their upload.
    pub(super) fn aggregate(&self, step: &Step, rows: f64, states: f64, sets: f64) -> f64 {
        let units = &self.profile.units;
        let keyed = f64::from(step.keys.count > 0.0);
        let row = (step.keys.count + step.keys.texts) * units.hashed_key
            + states * units.accumulated_value;
        let merged = sets * partial_groups(step, rows, (rows / BATCH_ROWS).ceil());
        let launches = 2.0 * (2.0 + states + keyed * (7.0 + step.keys.count)) + 3.0 * (sets - 1.0);
        let round_trips = 2.0 * (keyed + step.keys.texts) + 2.0 * states + step.keys.count;
        launches * units.launch
            + round_trips * units.round_trip
            + (rows.min(BATCH_ROWS) + merged) * row
    }

    /// The time of the stock operators, whose first stage has so many `parts`.
    pub(super) fn stock_aggregate(&self, step: &Step, rows: f64, states: f64, parts: f64) -> f64 {
        let (units, keys) = (&self.profile.units, step.keys.count + step.keys.texts);
        let row = keys * units.stock_hashed_key + states * units.stock_accumulated_value;
        let merging =
            partial_groups(step, rows, parts) * (keys + states) * units.stock_merged_state;
        (rows * row + merging) / parts.min(self.cores)
    }
}
