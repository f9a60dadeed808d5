//! What the planner tells each operator, and how an operator says no.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::decision::Decision;
use crate::columns::DeviceSchema;
use crate::cost::{Estimate, Machine, Workload};
use crate::device::{CachePolicy, Resources, Stream};
use crate::error::Error;
use crate::exec::machine;

#[derive(Clone, Debug)]
pub struct Settings {
    pub resources: Resources,
    /// The devices that the operator may use, if not all. The first is that of `resources`.
    pub devices: Option<Arc<[usize]>>,
    /// Whether the operator uses all those devices, whatever the cost model says.
    pub spreads: bool,
    pub chunk_rows: Option<usize>,
    /// How scans keep their columns on the device, if they do.
    pub cache: Option<CachePolicy>,
    /// Whether it is an error to move to the CPU.
    pub required: bool,
    pub profile: Option<Arc<Path>>,
    /// The rows that each output partition is expected to take; 0 if there is no estimate.
    pub expected_rows: usize,
    /// What the cost model decided, under `auto`.
    pub decision: Option<Decision>,
}

impl Settings {
    pub fn machine(&self) -> Result<Machine, Error> {
        machine(self.resources.device, self.profile.as_deref())
    }

    /// A guess at the bytes of so many `rows` in the cache, if they fit it. Such rows are costed as if they
    /// were there already, or else a scan that only the cache makes worthwhile would never fill it.
    pub fn cached_bytes(&self, rows: usize, schema: &SchemaRef) -> Option<f64> {
        let limit = self.cache?.limit.min(self.resources.memory_limit.unwrap_or(usize::MAX));
        let bytes = rows as f64 * DeviceSchema::new(Arc::clone(schema)).ok()?.width().bytes;
        (bytes <= limit as f64).then_some(bytes)
    }
}

/// Notes that `workload` runs on the CPU. Small queries stay there until, together, they would have saved
/// the time that opening the GPU and pinning memory take. Those are then set up in the background.
pub fn note_lost_speedup(settings: &Settings, workload: &Workload) -> Result<(), Error> {
    let machine = settings.machine()?;
    let pinned_bytes = || machine.pinned_bytes(workload, &machine.pace(workload));
    note_loss(settings, machine.warm().estimate(workload), machine.on_gpu(workload), pinned_bytes);
    Ok(())
}

/// The same for work that has this `warm` estimate, and would take the GPU `cold` seconds as things are.
pub fn note_loss(settings: &Settings, warm: Estimate, cold: f64, pinned_bytes: impl Fn() -> f64) {
    static LOST: Mutex<f64> = Mutex::new(0.0);
    let (resources, setting_up) = (settings.resources, cold - warm.gpu);
    let mut lost = LOST.lock();
    if !warm.favours_gpu() {
        return;
    }
    if *lost < setting_up {
        *lost += warm.cpu - warm.gpu;
        return;
    }
    *lost = 0.0;
    let bytes = pinned_bytes() as usize;
    // A runtime waits for its blocking tasks, so the process does not exit within the driver.
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn_blocking(move || Stream::open(resources)?.host_buffer(bytes).map(drop));
    }
}

/// The error for work that would run on the CPU under `gpu.placement = require`.
pub fn refusal(operator: &str, reason: &Error) -> DataFusionError {
    let problem = format!("{operator} cannot run on the GPU: {reason}.");
    let way_out = "`SET gpu.placement = auto` to let the CPU take over.";
    match reason {
        Error::OutOfMemory { is_device_full: false, .. } => DataFusionError::ResourcesExhausted(
            format!("{problem} Raise gpu.memory_limit, or run {way_out}"),
        ),
        Error::OutOfMemory { .. } => {
            DataFusionError::ResourcesExhausted(format!("{problem} Run {way_out}"))
        }
        _ => DataFusionError::Execution(format!("{problem} Run {way_out}")),
    }
}

/// While an operator is compiled, an error of DataFusion's is a reason to leave it on the CPU.
pub fn declined(error: DataFusionError) -> Error {
    Error::Unsupported(error.strip_backtrace())
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Arrow(ArrowError::MemoryError(problem)) => {
                DataFusionError::ResourcesExhausted(problem)
            }
            Error::Arrow(error) => error.into(),
            other => DataFusionError::External(Box::new(other)),
        }
    }
}
