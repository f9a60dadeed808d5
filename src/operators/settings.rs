//! What the planner tells each operator, and how an operator says no.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;

use super::Decision;
use crate::cost::Machine;
use crate::device::Resources;
use crate::error::Error;
use crate::exec::machine;

#[derive(Clone, Debug)]
pub struct Settings {
    pub resources: Resources,
    /// Those that it may use, if not all. The first is that of `resources`.
    pub devices: Option<Arc<[usize]>>,
    /// Whether it uses them all, whatever the cost model says.
    pub spreads: bool,
    pub chunk_rows: Option<usize>,
    /// Whether it is an error to move to the CPU.
    pub required: bool,
    pub profile: Option<Arc<Path>>,
    /// Of each shard's input; 0 if there is no estimate.
    pub expected_rows: usize,
    /// Under `auto`.
    pub decision: Option<Decision>,
}

impl Settings {
    pub fn machine(&self) -> Result<Machine, Error> {
        machine(self.resources.device, self.profile.as_deref())
    }
}

/// The error for work that would run on the CPU under `gpu.placement = require`.
pub fn refusal(operator: &str, reason: &Error) -> DataFusionError {
    let problem = format!("{operator} cannot run on the GPU: {reason}.");
    let way_out = "`SET gpu.placement = auto` to let the CPU take over.";
    match reason {
        Error::OutOfMemory { limit: Some(_), .. } => DataFusionError::ResourcesExhausted(format!(
            "{problem} Raise gpu.memory_limit, or run {way_out}"
        )),
        Error::OutOfMemory { .. } => {
            DataFusionError::ResourcesExhausted(format!("{problem} Run {way_out}"))
        }
        _ => DataFusionError::Execution(format!("{problem} Run {way_out}")),
    }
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
