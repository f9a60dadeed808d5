//! The CUDA driver behind safe functions: contexts, memory, streams and launches.
//!
//! Host memory is safe without conditions. Device memory is not Rust's, and two rules about its
//! contents are kept by the layers above: a list of row numbers names only rows of the columns that
//! it is used with, and a string view points only into its column's heap.

#![allow(unsafe_code)]

mod buffer;
mod driver;
mod gpu;
mod janitor;
pub mod kernels;
mod launch;
mod pinned;
mod stream;
mod transfer;
pub mod tuning;

pub use buffer::{Buffer, Plain};
#[cfg(feature = "datafusion")]
pub use gpu::probe;
pub use pinned::HostBuffer;
pub use stream::{Event, Resources, Stream};
pub use transfer::Transfer;

/// The most rows in one sort: the radix sort's look-back words have 30 bits for a count.
pub const MAX_ROWS: usize = (1 << 30) - 1;
