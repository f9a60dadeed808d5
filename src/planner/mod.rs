//! The options, and the optimizer rule that puts GPU operators into DataFusion's plans.

mod options;
mod placement;
mod rule;
mod session;

pub use options::{GpuOptions, Placement};
pub use session::SessionStateBuilderExt;
