//! Plans a result that stays on the device. It is like one more sink, from which a region grows.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::config_datafusion_err;
use datafusion::error::Result;

use super::placement::Placer;
use super::{GpuOptions, Placement, Plan, only_coalesces, past, regions};
use crate::device::Resources;
use crate::operators::ScanPolicy;

/// The optimized `plan` with as many of its last operators on the GPU as can be, and the result's device.
pub fn end_on_device(plan: &Plan, config: &ConfigOptions) -> Result<(Plan, Resources)> {
    let options = config.extensions.get::<GpuOptions>();
    let options =
        options.ok_or_else(|| config_datafusion_err!("the session has no gpu. options"))?;
    let settings = Placer { options, config }.settings();
    if options.placement == Placement::Never {
        return Ok((Arc::clone(plan), settings.resources));
    }
    let top = past(plan, only_coalesces);
    // A scan is not weighed, since its rows must reach the device in any case.
    let policy = ScanPolicy::alone(false, options.share_scans);
    Ok((regions::grow_from(&top, &settings, policy)?, settings.resources))
}
