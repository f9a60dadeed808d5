//! Moves an operator's rows up, through the device and down, overlapping what can overlap.
//!
//! ```text
//! source 0 --Intake---.                               .--> Download: gather | copy | wrap
//! source 1 --Intake---+--> Job: concatenate, work  ---+
//! Handover -----------'                               `--> Handover, to the next operator
//! ```
//!
//! Nothing here knows DataFusion or an async runtime. Functions that may wait for the device say so.

mod admission;
mod describe;
mod download;
mod handover;
mod intake;
mod job;
mod measure;
mod pacing;
mod plan;
mod profiles;
#[cfg(feature = "datafusion")]
pub mod scan;
mod sieve;

pub use admission::Ticket;
pub use download::{Download, IntoBatches};
pub use handover::Handover;
pub use intake::Intake;
pub use job::Job;
pub use measure::measure_hardware;
pub use pacing::{Forecast, Pacing};
pub use plan::{JobPlan, KeySource, Work};
pub use profiles::{Saved, machine};
