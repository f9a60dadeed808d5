//! Places the `COPY` and `INSERT` that write Parquet.

use datafusion::error::Result;
use datafusion::physical_plan::replace_children_if_necessary;

use super::placement::{Choice, Placer};
use super::regions::{reading_below, sink_below};
use super::size::Size;
use super::{Plan, only_coalesces, past};
use crate::operators::{GpuExec, Settings, Write};

/// A write that stays on the CPU is no error under `require`, which is about sorts and windows.
pub fn place(plan: &Plan, placer: &Placer) -> Result<Option<Plan>> {
    let write = match Write::replacing(plan)? {
        None => return Ok(None),
        Some(Err(reason)) => return placer.note(plan, reason.to_string(), None).map(Some),
        Some(Ok(write)) => write,
    };
    // The operator reads all of its input's partitions itself.
    let input = past(plan.children()[0], only_coalesces);
    let choice = match sink_below(&input) {
        Some(settings) => Choice::Gpu(settings),
        None if placer.is_auto() => {
            let (rows, reading) = (
                Size::of(&input)?.estimate.unwrap_or(0) as f64,
                reading_below(&input, &placer.settings())?,
            );
            placer
                .judge_whole(|machine| machine.estimate_write(rows, write.width, reading), &input)?
        }
        None => placer.unweighed(&input),
    };
    match choice {
        Choice::Gpu(settings) => {
            let placed = GpuExec::plan(write, Settings { required: false, ..settings });
            replace_children_if_necessary(placed, vec![input]).map(Some)
        }
        Choice::Cpu { reason, .. } => placer.note(plan, reason, None).map(Some),
    }
}
