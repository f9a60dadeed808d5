//! Starts an operator's jobs, and waits for their turn at the devices' memory.

use std::iter::once;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::TaskContext;

use super::host::Runtime;
use super::operator::{Operator, settings_of};
use super::timeline::{Timeline, Track};
use super::{Plan, Settings};
use crate::cost::{Kind, Machine, Task};
use crate::device::{self, Resources};
use crate::pipeline::{Job, Pacing, Team, Ticket};
use crate::tasks::blocking;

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

/// What an operator holds while it is on its devices.
pub struct Stay {
    /// One for each job. An operator above another takes them once it has its rows.
    pub tickets: Vec<Ticket>,
    /// That of the first job.
    pub track: Option<Arc<Track>>,
}

/// The inner error is the device's.
pub async fn start(
    operator: &Operator,
    partition: usize,
    context: &Arc<TaskContext>,
    task: Task,
    lead: Lead,
    began: Instant,
) -> Result<crate::Result<(Arc<Team>, Stay)>> {
    let Operator { name, plan, settings, metrics, .. } = operator.clone();
    let (host, context) =
        (Runtime::new(name, context.runtime_env(), &metrics, partition), Arc::clone(context));
    let is_quick = are_open(&settings) && Timeline::of(&context).is_none();
    let open = move || {
        // The profile is that of the device that opens, and the forecast counts its opening.
        let has_context = device::is_open(settings.resources.device);
        let resources = Resources { name, ..settings.resources.opened()? };
        let settings = Settings { resources, ..settings };
        let machine = Machine { has_context, ..settings.machine()? };
        let pacing = Pacing::new(machine, task, settings.chunk_rows);
        let team = Team::start(plan, &choose_devices(&settings, &pacing)?, pacing, Arc::new(host))?;
        let tracks =
            team.jobs.iter().map(|job| Timeline::follow(&context, name, began, &job.stream));
        let track = tracks.collect::<crate::Result<Vec<_>>>()?.swap_remove(0);
        Ok((Arc::new(team), track))
    };
    let (team, track) = match if is_quick { open() } else { blocking(open).await? } {
        Ok(opened) => opened,
        Err(error) => return Ok(Err(error)),
    };
    let mut tickets = Vec::new();
    if lead == Lead::First {
        tickets.push(wait_for_turn(&team.jobs[0]).await?);
        // It waits for no further turn while it has one.
        tickets.extend(team.jobs[1..].iter().map(|job| job.take_ticket()));
    }
    Ok(Ok((team, Stay { tickets, track })))
}

/// Whether each device that it may use has its context.
fn are_open(settings: &Settings) -> bool {
    match &settings.devices {
        Some(listed) => listed.iter().copied().all(device::is_open),
        None => {
            device::is_open(0) && device::device_count().is_ok_and(|n| (1..n).all(device::is_open))
        }
    }
}

/// The first few of the devices that it may use. A top-k has one bound, and a search one graph.
fn choose_devices(settings: &Settings, pacing: &Pacing) -> crate::Result<Vec<Resources>> {
    let Pacing { machine, task, .. } = pacing;
    let first = settings.resources.device;
    let is_another = |device: &usize| *device != first && device::probe(*device).is_ok();
    let devices = match &settings.devices {
        Some(listed) => listed.to_vec(),
        None => once(first).chain((0..device::device_count()?).filter(is_another)).collect(),
    };
    let count = match task.steps[0].kind {
        Kind::TopK(_) | Kind::Search { .. } => 1,
        _ if settings.spreads || devices.len() == 1 => devices.len(),
        _ => {
            let room = pacing.open_stream(settings.resources)?.memory_limit();
            let open = devices.iter().take_while(|device| device::is_open(**device)).count();
            machine.devices_for(task, devices.len(), open, room as f64)
        }
    };
    // The first device is open. Another that was not asked for by number may be busy, and is then
    // passed over.
    let is_usable =
        |it: &Resources| it.device == first || settings.devices.is_some() || it.opened().is_ok();
    let devices = devices.into_iter().map(|device| settings.resources.on(device));
    Ok(devices.filter(is_usable).take(count).collect())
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
