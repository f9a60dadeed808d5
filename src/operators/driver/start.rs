//! Starts an operator's shards, and waits for their turn at the devices' memory.

use std::iter::once;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::error::Result;

use super::partition::Driver;
use crate::cost::{Machine, Workload};
use crate::device::{self, Resources};
use crate::exec::{Permit, Shard, SinkPlan, SinkState, Sizing};
use crate::operators::settings::Settings;
use crate::operators::timeline::{Timeline, Track};
use crate::tasks::blocking;

/// A shard waits for a queue that does not move for as long as the CPU would take, up to this.
const MOST_PATIENCE: f64 = 10.0;
/// A query that is cancelled while it waits for its turn holds a thread for at most this long.
const NAP: Duration = Duration::from_millis(20);

/// What a sink holds while it is on its devices.
pub struct Admission {
    /// Each shard has a permit. A sink above another takes them once it has its rows.
    pub permits: Vec<Permit>,
    /// The first shard's place in a timeline.
    pub track: Option<Arc<Track>>,
}

/// The inner error is the device's. Only a sink that holds no device memory may wait for some, and that
/// of a sink below it counts as its own.
pub async fn start(
    driver: &Driver,
    plan: &Arc<SinkPlan>,
    workload: Workload,
    has_sink_below: bool,
    began: Instant,
) -> Result<crate::Result<(Arc<SinkState>, Admission)>> {
    let Driver { name, settings, context, .. } = driver.clone();
    let (plan, host) = (Arc::clone(plan), driver.host());
    let is_quick = are_open(&settings) && Timeline::of(&context).is_none();
    let open = move || {
        // The profile is that of the device that opens, and the forecast counts its opening.
        let has_context = device::is_open(settings.resources.device);
        let resources = Resources { name, ..settings.resources.opened()? };
        let settings = Settings { resources, ..settings };
        let machine = Machine { has_context, ..settings.machine()? };
        let sizing = Sizing::new(machine, workload, settings.chunk_rows);
        let devices = choose_devices(&plan, &settings, &sizing)?;
        let sink = SinkState::start(plan, &devices, sizing, host)?;
        let tracks =
            sink.shards.iter().map(|shard| Timeline::follow(&context, name, began, &shard.stream));
        let track = tracks.collect::<crate::Result<Vec<_>>>()?.swap_remove(0);
        Ok((Arc::new(sink), track))
    };
    let (sink, track) = match if is_quick { open() } else { blocking(open).await? } {
        Ok(opened) => opened,
        Err(error) => return Ok(Err(error)),
    };
    let mut permits = Vec::new();
    if !has_sink_below {
        permits.push(wait_for_turn(&sink.shards[0], driver.query()).await?);
        // A sink that holds a permit on one device does not wait for those on the others.
        permits.extend(sink.shards[1..].iter().map(|shard| shard.take_permit(driver.query())));
    }
    Ok(Ok((sink, Admission { permits, track })))
}

/// Whether each device that the operator may use has its context.
fn are_open(settings: &Settings) -> bool {
    match &settings.devices {
        Some(listed) => listed.iter().copied().all(device::is_open),
        None => {
            device::is_open(0) && device::device_count().is_ok_and(|n| (1..n).all(device::is_open))
        }
    }
}

/// Chooses the first few of the devices that the operator may use. A top-k has one bound, and so one device.
fn choose_devices(
    plan: &SinkPlan,
    settings: &Settings,
    sizing: &Sizing,
) -> crate::Result<Vec<Resources>> {
    let Sizing { machine, workload, .. } = sizing;
    let first = settings.resources.device;
    let is_another = |device: &usize| *device != first && device::probe(*device).is_ok();
    let devices = match &settings.devices {
        Some(listed) => listed.to_vec(),
        None => once(first).chain((0..device::device_count()?).filter(is_another)).collect(),
    };
    let count = if plan.limit < usize::MAX || !plan.can_spread() {
        1
    } else if settings.spreads || devices.len() == 1 {
        devices.len()
    } else {
        let room = sizing.open_stream(settings.resources)?.memory_limit();
        let open = devices.iter().take_while(|device| device::is_open(**device)).count();
        machine.devices_for(workload, devices.len(), open, room as f64)
    };
    // The first device is open. Another that was not asked for by number may be busy, and is then
    // passed over.
    let is_usable =
        |it: &Resources| it.device == first || settings.devices.is_some() || it.opened().is_ok();
    let devices = devices.into_iter().map(|device| settings.resources.on(device));
    Ok(devices.filter(is_usable).take(count).collect())
}

async fn wait_for_turn(shard: &Shard, query: usize) -> Result<Permit> {
    let patience = shard.sizing.machine.on_cpu(&shard.sizing.workload).min(MOST_PATIENCE);
    let mut permit = shard.take_permit(query);
    let (mut ahead, mut moved) = (permit.wait(Duration::ZERO), Instant::now());
    while ahead > 0 && moved.elapsed().as_secs_f64() < patience {
        let before = ahead;
        (ahead, permit) = blocking(move || (permit.wait(NAP), permit)).await?;
        if ahead < before {
            moved = Instant::now();
        }
    }
    Ok(permit)
}
