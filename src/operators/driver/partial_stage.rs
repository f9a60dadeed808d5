//! The stage of a GROUP BY that comes before its sink, and the decision that its first rows allow.
//!
//! No statistic gives the number of groups. With few, the CPU aggregates rows from the host as fast as
//! they could be uploaded. With many, its hash tables outgrow its caches, and the GPU wins.

use std::collections::HashSet;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;

use super::batch::BatchStream;
use super::partition::Driver;
use crate::cost::{Kind, Step, Workload, groups_in};
use crate::operators::settings::Settings;
use crate::operators::{Expr, Plan};

/// The keys of up to this many rows are hashed on the host.
pub const SAMPLED_ROWS: usize = 1 << 15;
/// An input is taken to be at least this many times the break-even count, since a smaller one costs little.
const LEAST_GROWTH: f64 = 4.0;

/// Builds stock operators over the given input.
pub type OnCpu = Box<dyn Fn(Plan) -> Result<Plan> + Send + Sync>;

type Apply = dyn Fn(&Driver, BatchStream) -> BatchStream + Send + Sync;

/// Work on each batch that begins only once the sink is sure to be on a device. Until then, the CPU
/// can take the rows as they are.
pub struct PartialStage {
    pub input: SchemaRef,
    pub is_on_device: bool,
    pub keys: Vec<Expr>,
    /// This stage and the sink together, as the cost model sees them.
    pub step: Step,
    /// Makes the sink's batches of one input partition. The driver's consumer is the sink.
    pub apply: Box<Apply>,
    /// Builds the stock operators for both this stage and the sink.
    pub on_cpu: OnCpu,
}

impl PartialStage {
    /// Why the CPU should do the work of `chain` after all, given its first rows.
    pub(super) fn objection(
        &self,
        sample: &[RecordBatch],
        break_even: usize,
        chain: &Workload,
        settings: &Settings,
    ) -> Result<Option<String>> {
        if self.keys.is_empty() || !matches!(chain.steps[0].kind, Kind::Aggregate { .. }) {
            return Ok(None);
        }
        let (mut hashes, state) = (Vec::new(), RandomState::default());
        for batch in sample {
            let batch = batch.slice(0, batch.num_rows().min(SAMPLED_ROWS - hashes.len()));
            let mut more = vec![0; batch.num_rows()];
            create_hashes(&evaluate_expressions_to_arrays(&self.keys, &batch)?, &state, &mut more)?;
            hashes.extend(more);
        }
        let distinct = |hashes: &[u64]| hashes.iter().collect::<HashSet<_>>().len() as f64;
        let mut workload =
            chain.with_rows((settings.expected_rows as f64).max(LEAST_GROWTH * break_even as f64));
        let halves = [distinct(&hashes[..hashes.len() / 2]), distinct(&hashes)];
        let groups = groups_in(workload.rows, hashes.len() as f64, halves);
        workload.steps[0].kept = groups / workload.rows;
        let machine = settings.machine()?.alone();
        let estimate = machine.estimate(&workload);
        let reason =
            || format!("with about {groups:.0} groups, {}", estimate.as_objection(&machine));
        Ok((!estimate.favours_gpu()).then(reason))
    }
}
