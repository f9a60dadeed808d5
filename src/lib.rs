//! Sorts, windows and ordered aggregates for Apache DataFusion and Apache Arrow on NVIDIA GPUs, with
//! only the driver installed.
//!
//! - In DataFusion, end the session's builder with `with_gpu()` from `SessionStateBuilderExt`.
//! - On several machines, start a `Worker` on each and attach a `Cluster` to the session.
//! - Without it, use [`compute`].

#![deny(unsafe_code)]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
// Parts of the lower layers serve only the operators.
#![cfg_attr(not(feature = "datafusion"), allow(dead_code, unused_imports))]

// The layers. Each imports only from those after it.
#[cfg(feature = "connection")]
#[doc(hidden)]
pub mod connection;

#[cfg(feature = "cluster")]
mod cluster;

#[cfg(feature = "datafusion")]
mod calibration;

#[cfg(feature = "datafusion")]
mod planner;

#[cfg(feature = "datafusion")]
mod operators;

pub mod compute;

mod pipeline;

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
pub use error::{Error, Result};
#[cfg(feature = "datafusion")]
pub use operators::Timeline;
#[cfg(feature = "datafusion")]
pub use planner::{GpuOptions, Placement, SessionStateBuilderExt};
