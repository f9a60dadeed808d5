//! Encodes a chunk as a row group of Parquet.
//!
//! ```text
//!          .─▶ gpu: pages ─▶ column_chunk: headers, statistics ─▶ splice ─.
//! columns ─┤                                                               ├─▶ the file's writer
//!          `─▶ the parquet crate's column writers ────────────────────────'
//! ```

mod chunk_buffer;
mod codecs;
mod column_chunk;
mod columns;
mod gpu;
mod layout;
mod splice;
mod statistics;

pub use self::columns::ColumnEncoder;
pub use self::gpu::{GpuEncoder, GpuPolicy};
pub use self::layout::Layout;
