//! Writes to a folder, whose files the workers make. `writer/two_phase.rs` has the protocol.
//!
//! ```text
//!  CommitExec                 the coordinator, which outlives a query that has failed
//!    ClusterExec
//!      VotesExec
//!        PrepareExec          each task of the last stage on the workers
//!          GpuWriteExec
//! ```

mod commit;
mod prepare;
mod wire;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion_distributed::{NetworkBoundary, NetworkCoalesceExec, Stage};
use url::Url;

use self::commit::Votes;
pub use self::commit::{Commit, Fallback};
pub use self::prepare::{Assignment, Prepare};
pub use self::wire::{decode, encode};
use super::node::{Node, chain, graft};
use super::ranges::Concat;
use super::tasks::{Tasks, gather};
use crate::operators::Plan;
use crate::planner::only_coalesces;
use crate::writer::{FileSink, JointWrite};

/// A write that the workers of one stage do.
pub struct WorkersWrite {
    /// The last stage, which only gathers the votes.
    pub head: Plan,
    votes: Arc<Votes>,
    write: JointWrite,
}

/// Moves the sink of `head` to the workers, if it writes a folder, and takes their rows as they come or
/// range after range.
pub fn move_to_workers(head: &Plan, workers: &[Url]) -> Result<Option<WorkersWrite>> {
    let Some(FileSink { config, .. }) = FileSink::of(head).filter(|it| it.config.target.is_folder)
    else {
        return Ok(None);
    };
    let top = head.children()[0];
    let source =
        chain(top).find(|plan| !can_run_in_each_task(plan)).expect("a chain ends in a leaf");
    let sort = source.downcast_ref::<Node<Concat>>();
    let network = sort.map_or(source, |sort| &sort.inputs[0]).downcast_ref::<NetworkCoalesceExec>();
    let Some(model @ Stage::Local(stage)) = network.map(NetworkBoundary::input_stage) else {
        return Ok(None);
    };

    let write = JointWrite::new(config.clone());
    let writers = Tasks::new(stage.query_id, stage.num, stage.tasks, workers);
    let assignment = Assignment { write: write.clone(), tasks: writers.clone() };
    let prepare = assignment.plan(graft(top, source, Arc::clone(&stage.plan))?);
    let votes = Arc::new(Votes::new(writers, sort.map(|sort| sort.role.exchange.runs.clone())));
    // The runs are read only by the ranges, but their stage is started only if the plan holds it.
    let runs = sort.map(|sort| Arc::clone(&sort.inputs[1]));
    let head = votes.plan(gather(model, stage.num, prepare)?, runs);
    Ok(Some(WorkersWrite { head, votes, write }))
}

/// Whether `plan` does the same to each row, and so may as well run in each task.
fn can_run_in_each_task(plan: &Plan) -> bool {
    only_coalesces(plan) || plan.is::<ProjectionExec>() || plan.is::<CooperativeExec>()
}

/// The tasks that run `plan`, if it is their part of a write.
pub fn tasks_of(plan: &Plan) -> Option<&Tasks> {
    plan.downcast_ref::<Node<Assignment>>().map(|node| &node.role.tasks)
}
