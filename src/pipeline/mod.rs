//! Moves an operator's rows up, through the device and down, overlapping what can overlap.
//!
//! ```text
//! source 0 --Intake---.                               .--> Download: gather | copy | wrap
//! source 1 --Intake---+--> Job: concatenate, work  ---+
//! Handover -----------'                               `--> Handover, to the next operator
//! ```
//!
//! A [`Team`] has a job for each device, and turns to runs if the rows do not fit.
//!
//! Nothing here knows DataFusion or an async runtime. Functions that may wait for the device say so.

mod admission;
mod describe;
mod download;
mod exchange;
mod handover;
mod held;
mod intake;
mod job;
mod measure;
mod overflow;
mod pacing;
mod plan;
mod portion;
mod profiles;
mod runs;
#[cfg(feature = "datafusion")]
pub mod scan;
mod search;
mod shares;
mod sieve;
mod splitters;
mod team;

pub use admission::Ticket;
pub use download::{Download, IntoBatches, Landed};
pub use handover::{Handover, Leftover};
pub use intake::Intake;
pub use job::Job;
pub use measure::measure_hardware;
pub use pacing::{Forecast, Pacing};
pub use plan::{JobPlan, KeySource, Work};
pub use portion::{Portion, Portions, Wish};
pub use profiles::{Saved, machine};
pub use runs::{Host, Lease, Spilled, Unlimited};
pub use search::starts_for;
pub use shares::Shares;
pub use team::Team;
