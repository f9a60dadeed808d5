//! The CUDA driver behind safe functions: contexts, memory, streams and launches.
//!
//! No function here lets a copy touch host memory that has been freed or lent out. Device memory is
//! not Rust's, and the layers above keep three rules about its contents. The host's safety rests on
//! those too, since `PackedLayout::unpack` makes Arrow arrays of downloaded bytes, and validates them only
//! under `debug_assertions`.
//!
//! 1. A list of row numbers names only rows of the columns that it is used with.
//! 2. A string view points only into its column's heap.
//! 3. What a function's comment asks of a buffer's contents holds: that offsets ascend, say, or
//!    that counts were taken of these very words.

#![allow(unsafe_code)]

mod arena;
mod attributes;
mod buffer;
mod cache;
mod context;
mod driver;
#[cfg(feature = "connection")]
mod exported;
mod fence;
mod fork;
mod free_list;
mod gpu;
mod heap;
pub mod host;
mod inventory;
mod janitor;
pub mod kernels;
mod launch;
mod peer;
mod pinned;
mod pool;
mod reservation;
mod stream;
mod streaming;
mod trace;
mod transfer;
pub mod tuning;

pub use attributes::Attributes;
pub use buffer::{Buffer, Plain};
pub use cache::{CachePolicy, Cached};
pub use driver::{device_count, has_started, is_installed};
#[cfg(feature = "connection")]
pub use exported::Exported;
pub use gpu::{is_open, on_any, open_count, preferred, probe, usable_bytes};
pub use inventory::{Device, devices};
pub use janitor::release_memory;
pub use pinned::{HostBuffer, free_pinned_bytes};
pub use reservation::Reservation;
pub use stream::{Event, Resources, Stream};
pub use streaming::{copy_past_cache, write_past_cache};
pub use trace::{Activity, Span, Trace};
pub use transfer::Transfer;

/// The most rows in one sort: the radix sort's look-back words have 30 bits for a count.
pub const MAX_ROWS: usize = (1 << 30) - 1;
