//! Runs Apache DataFusion's queries over Parquet on NVIDIA GPUs, with only the driver installed. Scans,
//! expressions, joins, `GROUP BY`, windows, sorts and the Parquet writer all run on the device.
//!
//! | To | Use | Feature |
//! |---|---|---|
//! | Run a DataFusion session's queries on the GPU | `with_gpu()` from `SessionStateBuilderExt`, and `GpuOptions` | `datafusion` |
//! | Measure a machine for the cost model; draw what a query did | `Calibration`; `Timeline` | `datafusion` |
//! | Spread queries over several machines | A `Worker` on each, and a `Cluster` | `cluster` |
//! | List the GPUs, or learn why there is none | [`devices`] | |
//! | Leave idle GPU memory to another library at once | [`release_memory`] | |
//! | Sort, scan or search Arrow data without DataFusion | [`compute`] | |
//!
//! All features are on by default. It needs Linux, a GPU of compute capability 8.0 or later, and
//! driver 550 or later. Without those a session runs on the CPU, and says why through the `log`
//! crate. Either way it corrects the wrong answers that DataFusion is known to give.

#![deny(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations, clippy::undocumented_unsafe_blocks)]
// Parts of the lower layers serve only the operators.
#![cfg_attr(not(feature = "datafusion"), allow(dead_code, unused_imports))]

// The layers. Each imports only from those after it.
#[cfg(feature = "connection")]
#[doc(hidden)]
pub mod connection;

#[cfg(feature = "connection")]
mod tables;

#[cfg(feature = "cluster")]
mod cluster;

#[cfg(feature = "datafusion")]
mod calibration;

#[cfg(feature = "datafusion")]
mod planner;

#[cfg(feature = "datafusion")]
mod operators;

#[cfg(feature = "datafusion")]
mod corrections;

#[cfg(feature = "datafusion")]
mod functions;

#[cfg(feature = "datafusion")]
mod writer;

#[cfg(feature = "datafusion")]
mod files;

#[cfg(feature = "datafusion")]
mod printed;

#[cfg(feature = "datafusion")]
mod query_planner;

#[cfg(feature = "datafusion")]
mod tasks;

pub mod compute;

mod exec;

mod cost;

mod algorithms;

mod columns;

mod device;

mod error;

#[cfg(test)]
mod testing;

#[cfg(feature = "datafusion")]
pub use calibration::Calibration;
#[cfg(feature = "cluster")]
pub use cluster::{Cluster, Worker};
pub use device::{Device, devices, release_memory};
pub use error::{Error, Holder, Result};
#[cfg(feature = "datafusion")]
pub use operators::Timeline;
#[cfg(feature = "datafusion")]
pub use planner::{GpuOptions, Placement, SessionStateBuilderExt};
