//! What the planner tells each operator, and how an operator says no.

use datafusion::error::DataFusionError;

use crate::device::Resources;
use crate::error::Error;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub resources: Resources,
    pub chunk_rows: Option<usize>,
    /// Whether it is an error to move to the CPU.
    pub required: bool,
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

impl Error {
    /// Whether the rows on the device are intact, so that the CPU can finish the work.
    pub(super) fn allows_fallback(&self) -> bool {
        matches!(self, Error::NoGpu(_) | Error::OutOfMemory { .. } | Error::Unsupported(_))
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Arrow(error) => error.into(),
            other => DataFusionError::External(Box::new(other)),
        }
    }
}
