//! The `ExecutionPlan`s, and the way back to the CPU.

mod chunks;
mod fallback;
mod load;
mod metrics;
mod on_cpu;
mod settings;
mod sort;
mod tasks;
mod top_k_filter;

pub use on_cpu::OnCpuExec;
pub use settings::{Settings, refusal};
pub use sort::GpuSortExec;
