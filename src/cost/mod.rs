//! The cost model: pure functions of a [`Machine`] and a [`Workload`]. See docs/cost-model.md.
//!
//! ```text
//! link, kernels, overlap   formulas for one transfer, some kernels, a pipeline of chunks
//! upload, work, download   a workload's three stages on the GPU, and the chunks that suit them
//! pipelining               the same workload with its work hidden behind its transfers
//! runs, devices            the same workload beyond a device's memory, and over several devices
//! key_ranges               the same workload with a scan for each range of its keys
//! aggregate                a GROUP BY by hashing, on the GPU or the CPU
//! scan                     a Parquet scan, on the GPU or the CPU
//! write                    encoding Parquet, on the GPU or the CPU
//! stock                    the same workload on DataFusion's own operators
//! choice                   whether the GPU or the CPU runs it
//! cluster                  whether a cluster's workers or its coordinator run a query
//! fit                      unit costs from measured runs
//! ```
//!
//! Times are in seconds and sizes in bytes. Counts are floats too, since most are estimates.

mod aggregate;
mod choice;
#[cfg(feature = "cluster")]
mod cluster;
mod devices;
mod download;
mod fit;
mod kernels;
mod key_ranges;
mod link;
mod machine;
mod overlap;
mod pipelining;
mod profile;
mod runs;
mod scan;
mod stock;
#[cfg(test)]
mod tests;
mod upload;
mod work;
mod workload;
mod write;

pub use aggregate::groups_in;
pub use choice::Estimate;
#[cfg(feature = "cluster")]
pub use cluster::{Job, Nodes, Route, Spreading, Stage, Stages};
pub use download::WRAPPERS;
pub use fit::{Sample, fit};
pub use kernels::{Device, Room};
pub use key_ranges::Rescan;
pub use link::{Direction, Link};
pub use machine::{Machine, Pace, PackSizing};
pub use profile::{Host, Profile};
pub use runs::{Slicing, forming_bytes, weight};
pub use scan::Reading;
pub use workload::{Keys, Kind, Narrowable, Step, Width, Workload};
