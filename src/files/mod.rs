//! Files in object stores, as readers and writers both see them: their versions, their names, and
//! what a Parquet footer proves.

mod column_sizes;
mod footer;
pub mod hive;
pub mod names;
mod own_reader;
mod reader;
pub mod sort_order;
mod source;
mod stored;

pub use self::column_sizes::{ColumnSizes, claimed_size, reading_of};
#[cfg(feature = "connection")]
pub use self::footer::arrow_schema;
pub use self::footer::{with_int96_unit, with_statistics};
pub use self::own_reader::OwnReaderFile;
pub use self::reader::{CheckedReaders, FooterReader, is_encrypted, selects_rows};
#[cfg(feature = "connection")]
pub use self::source::Local;
pub use self::source::{Remote, Source};
pub use self::stored::{Store, StoredFile};
