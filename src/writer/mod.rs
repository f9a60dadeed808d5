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
mod encoder;
mod grouping;
mod local;
mod parquet;
mod piece;
mod planner;
mod remote;
mod rows;
mod sink;
mod spill;
mod target;
mod text;
mod transaction;
mod windows;
mod write_behind;

#[cfg(feature = "connection")]
pub use self::appender::finish_writes;
#[cfg(feature = "connection")]
pub use self::encoder::Encoding;
pub use self::parquet::GpuPolicy;
pub use self::planner::install;
pub use self::rows::Rows;
pub use self::sink::FileSink;
#[cfg(feature = "connection")]
pub use self::target::{Existing, Target};
