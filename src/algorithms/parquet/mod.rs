//! Turns Parquet column chunks into device columns. `docs/parquet-decoding.md` has the design.
//!
//! ```text
//! bytes --Pages::parse--> page list --(Pages::stage)--> upload --decode--> Table
//! ```

mod checksum;
mod codecs;
mod decode;
mod filter;
mod header;
mod host_codec;
mod leaf;
mod page_list;
mod pages;
mod placement;
mod staging;
#[cfg(test)]
mod tests;
mod zstd;

pub use checksum::verify_checksums;
pub use decode::{BadChunk, check_rows, decode, decode_apart};
pub use filter::{Conjunct, Filtered, FilteredBatch, RowTest, ScanColumn, filter_table};
pub use leaf::Leaf;
pub use page_list::Chunk;
pub use pages::Pages;
pub use staging::{Staging, needs_staging};

/// What is wrong with a column chunk.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Damage(String);

impl Damage {
    fn new(why: impl ToString) -> Damage {
        Damage(why.to_string())
    }
}
