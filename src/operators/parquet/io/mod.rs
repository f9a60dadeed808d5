//! Brings Parquet column chunks to the device as they lie in the file, and decodes them there.
//!
//! ```text
//!            reader threads                    link        a stream for each batch
//! file --> pinned slab, page headers --> one transfer --.
//! file --> pinned slab, page headers --> one transfer --+--> decode --.
//!                   another scan's transfer, if shared --'            +--> Device batch
//!                          columns that the host has decoded --> up --'
//! ```
//!
//! The caller keeps several batches going, so the link is busy with later ones while earlier ones
//! are decoded. Fetching is a future that needs no runtime, and dropping it cancels it.

mod decoding;
mod file;
mod link;
mod load;
mod readers;
mod scanner;
mod sharing;

pub use decoding::Decoding;
pub use file::{ColumnChunk, File};
pub use scanner::{Fetched, Scanner};

/// How a scan cuts and overlaps its work.
#[derive(Clone, Copy, Debug)]
pub struct ScanShape {
    /// How many threads read, and decompress what the GPU cannot. All scans draw on one pool, which
    /// grows to the largest number asked for.
    pub readers: usize,
    /// Whether the readers write past their caches, which is slower for them and faster for the link.
    pub bypasses_cache: bool,
    /// Column chunks share a transfer until it has this many bytes.
    pub transfer_bytes: usize,
    /// How many transfers may be queued on the link. The decoder's small uploads wait behind them.
    pub transfers: usize,
    /// About how many bytes are uploaded for one batch, which is made of whole row groups.
    pub batch_bytes: usize,
    /// How many batches are fetched or decoded at once, each on a stream of its own.
    pub streams: usize,
}
