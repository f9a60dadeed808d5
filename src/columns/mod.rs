//! Arrow's layouts on the device, and the conversions for uploading and downloading them.
//!
//! ```text
//! RecordBatch --encoding--> flat columns --staging--> Table --gather--> pack --unpack--> arrays
//!                                                      `------- read_back (slow) --------> arrays
//! ```

mod categories;
mod compaction;
mod elements;
mod encoding;
mod narrowing;
mod null_slots;
mod pack;
mod pieces;
mod read_back;
mod regions;
mod staging;
mod table;
mod views;

pub use categories::{CategorySource, ColumnCategories, is_ordered};
pub use compaction::{bytes_of_rows, compacted};
pub use encoding::{
    ColumnEncoding, DeviceSchema, batch_of, convert, holds, nameless, precision_and_scale,
};
pub use narrowing::Narrowing;
pub use null_slots::with_valid_null_slots;
pub use pack::{PackedColumn, PackedLayout};
pub use pieces::{Assembly, Piece, buffers_of};
pub use regions::{Cursor, Regions};
pub use staging::{Footprint, Slab, upload_column};
pub use table::{Column, Layout, Table, VIEW_BYTES, is_text};
pub use views::{schema_without_views, without_views};
