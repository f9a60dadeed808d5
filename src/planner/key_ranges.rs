//! Chooses the sorts and windows that scan their input again for each range of keys, if their rows do not
//! fit the device.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;

use super::Plan;
use super::rescan::scans_to_repeat;
use super::size::Size;
use crate::cost::Rescan;
use crate::device;
use crate::operators::{GpuExec, Role, Settings, StockScan};

/// Rows that fit this much memory are taken to fit any device, which saves asking the driver.
const LEAST_MEMORY: f64 = (4u64 << 30) as f64;

/// The regions of `plan` must have grown.
pub fn choose(plan: Plan) -> Result<Plan> {
    let visit = |plan: Plan| {
        let chosen = rescan_for(&plan)?.zip(GpuExec::sink(&plan));
        let chosen = chosen.map(|(rescan, sink)| Arc::new(sink.with_key_ranges(rescan)) as Plan);
        Ok(chosen.map_or(Transformed::no(plan), Transformed::yes))
    };
    plan.transform_up(visit).data()
}

fn rescan_for(plan: &Plan) -> Result<Option<Rescan>> {
    let Some((scans, sink)) = scans_to_repeat(plan).zip(GpuExec::sink(plan)) else {
        return Ok(None);
    };
    let Role::Sink { plan, .. } = sink.role() else { return Ok(None) };
    let sizes = scans.iter().map(size_of).collect::<Result<Vec<_>>>()?;
    let rescan = Rescan {
        rows: sizes.iter().map(|it| it.rows).sum(),
        reading: sizes.iter().map(|it| it.reading).sum(),
    };
    let (step, settings) = (plan.step(), &sink.settings);
    let least = settings.resources.memory_limit.map_or(LEAST_MEMORY, |limit| limit as f64);
    if rescan.fits(&step, least) {
        return Ok(None);
    }
    // Without the driver, the sink weighs this itself once it has opened its device.
    let is_chosen = match memory_limit(settings) {
        Some(limit) => settings.machine()?.prefers_key_ranges(&rescan, &step, limit as f64),
        None => true,
    };
    Ok(is_chosen.then_some(rescan))
}

fn size_of(scan: &StockScan) -> Result<Rescan> {
    let plan: Plan = Arc::new(scan.0.clone());
    let rows = Size::of(&plan)?.estimate.unwrap_or(0) as f64;
    Ok(Rescan { rows, reading: scan.reading_of(&scan.stored_columns()) })
}

/// The memory limit on the sink's first device, if that is known without starting the driver.
fn memory_limit(settings: &Settings) -> Option<usize> {
    settings.resources.memory_limit.or_else(|| {
        let devices = device::has_started().then(device::devices)?.ok()?;
        Some(device::usable_bytes(devices.get(settings.resources.device)?.memory))
    })
}
