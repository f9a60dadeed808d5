//! An external merge sort for work that does not fit its device, with the host in place of a disk.
//!
//! ```text
//!               generator                        slices                  merge
//! buffered rows --> sort --> run 0  |a a|b b b|c|   a piece of each run   sort, or windows
//! buffered rows --> sort --> run 1  |a|b b|c c c|   --> one table ------> and groups ------> output
//! buffered rows --> sort --> run 2  |a a a|b|c c|
//! ```
//!
//! A run lies in pinned memory as Arrow arrays that have the device's layout, so the host never
//! copies it. What the host's budget has no room for goes to a file.

mod block;
mod generator;
mod host;
mod merge;
mod passes;
mod run;
mod slices;
mod store;
mod streams;

pub use block::{Block, download_blocks};
pub use generator::{RunGenerator, lightest};
pub use host::{Host, Lease, Spilled, Unlimited};
pub use merge::Merge;
pub use run::Run;
pub use store::RunStore;
pub use streams::MergeStreams;
