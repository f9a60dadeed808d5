//! Starts an operator's job, and waits for its turn at the device's memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::TaskContext;

use super::Plan;
use super::run::{Operator, settings_of};
use super::tasks::blocking;
use super::timeline::{Timeline, Track};
use crate::cost::Task;
use crate::device;
use crate::pipeline::{Job, Pacing, Ticket};

/// A job waits for a queue that does not move for as long as the CPU would take, up to this.
const MOST_PATIENCE: f64 = 10.0;
/// A cancelled query holds a thread for no longer.
const NAP: Duration = Duration::from_millis(20);

/// Only an operator that holds no device memory may wait for some, and its input's counts as its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Lead {
    First,
    AboveAnother,
}

impl Lead {
    pub fn over(input: &Plan) -> Result<Lead> {
        let is_above = input.exists(|plan| Ok(settings_of(plan).is_some()))?;
        Ok(if is_above { Lead::AboveAnother } else { Lead::First })
    }
}

/// What a job holds while it is on the device.
pub struct Stay {
    /// One above another takes its own once it has its rows.
    pub ticket: Option<Ticket>,
    pub track: Option<Arc<Track>>,
}

/// The inner error is the device's.
pub async fn start(
    operator: &Operator,
    context: &Arc<TaskContext>,
    task: Task,
    lead: Lead,
    began: Instant,
) -> Result<crate::Result<(Arc<Job>, Stay)>> {
    let (Operator { name, plan, settings, .. }, context) = (operator.clone(), Arc::clone(context));
    let is_quick = device::is_open(settings.resources.device) && Timeline::of(&context).is_none();
    let open = move || {
        device::probe(settings.resources.device)?; // So that the profile is this device's.
        let pacing = Pacing { machine: settings.machine()?, task, chunk_rows: settings.chunk_rows };
        let job = Job::start(plan, settings.resources, pacing)?;
        let track = Timeline::follow(&context, name, began, &job.stream)?;
        Ok((job, track))
    };
    let (job, track) = match if is_quick { open() } else { blocking(open).await? } {
        Ok(opened) => opened,
        Err(error) => return Ok(Err(error)),
    };
    let ticket = match lead {
        Lead::First => Some(wait_for_turn(&job).await?),
        Lead::AboveAnother => None,
    };
    Ok(Ok((job, Stay { ticket, track })))
}

async fn wait_for_turn(job: &Job) -> Result<Ticket> {
    let patience = job.pacing.machine.on_cpu(&job.pacing.task).min(MOST_PATIENCE);
    let mut ticket = job.take_ticket();
    let (mut ahead, mut moved) = (ticket.wait(Duration::ZERO), Instant::now());
    while ahead > 0 && moved.elapsed().as_secs_f64() < patience {
        let before = ahead;
        (ahead, ticket) = blocking(move || (ticket.wait(NAP), ticket)).await?;
        if ahead < before {
            moved = Instant::now();
        }
    }
    Ok(ticket)
}
