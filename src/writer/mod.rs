//! The sink of `COPY`, and of `INSERT` into a table of files.
//!
//! ```text
//! rows ─▶ grouping ─▶ chunks ─▶ an encoder ─▶ appender ─▶ transaction
//!         by folder   of one    in parallel   in order,   hidden until
//!                     folder                  to files    all are whole
//! ```

mod appender;
mod budget;
mod chunks;
mod config;
mod encoder;
mod grouping;
mod job;
mod local;
mod parquet;
mod participant;
mod piece;
mod planner;
mod portions;
mod remote;
mod rows;
mod sink;
mod spill;
mod target;
mod text;
mod transaction;
#[cfg(feature = "cluster")]
mod two_phase;
mod write_behind;

#[cfg(any(feature = "cluster", feature = "connection"))]
pub use self::encoder::Encoding;
#[cfg(feature = "connection")]
pub use self::job::finish_writes;
pub use self::parquet::GpuPolicy;
pub use self::planner::install;
pub use self::rows::Rows;
pub use self::sink::FileSink;
#[cfg(any(feature = "cluster", feature = "connection"))]
pub use self::target::{Existing, Target};
#[cfg(feature = "cluster")]
pub use self::{
    config::SinkConfig,
    participant::Participant,
    two_phase::{JointWrite, Participants},
};
