//! Sorts, scans, windows, groups, searches, gathers and concatenation of device columns.

mod aggregate;
pub mod aggregation;
mod between;
mod bfs;
#[cfg(feature = "datafusion")]
pub mod compress;
mod concat;
#[cfg(feature = "datafusion")]
pub mod encode;
#[cfg(feature = "datafusion")]
mod expressions;
mod fold;
mod frame;
mod gather;
mod groups;
mod hashing;
mod holistic;
#[cfg(feature = "cluster")]
mod host_buckets;
pub mod integer_sums;
mod join;
mod key;
mod late;
mod limbs;
mod narrow;
mod packed;
#[cfg(feature = "datafusion")]
pub mod parquet;
mod radix_sort;
mod range_partition;
mod scan;
mod segmented_sort;
mod sliced;
mod sort;
#[cfg(feature = "datafusion")]
mod split;
mod threshold;
#[cfg(feature = "datafusion")]
mod top_keys;
mod window;

pub use aggregate::{Aggregate, Function};
pub use between::{rows_between, rows_by_range};
pub use bfs::{Direction, Search};
pub use concat::{concat, concat_column};
#[cfg(feature = "datafusion")]
pub use expressions::{Clock, Evaluated, Evaluation, Overflow, Period, Term};
pub use frame::Edge;
pub use gather::{Gather, Selection, take, take_range, take_views};
pub use groups::Groups;
pub use hashing::{BUCKET_DIGITS, BUCKETS, CACHED_ROWS, one_row_of_each, order_by_bucket};
pub use holistic::takes_frame;
#[cfg(feature = "cluster")]
pub use host_buckets::buckets_on_host;
pub use join::{JoinTable, Paired};
pub use late::{LateColumn, LateTable};
pub use narrow::{Narrowed, narrow};
pub use packed::PackedTable;
pub use range_partition::RangePartitioning;
pub use scan::{Scan, ScanOperator};
pub use sliced::{Segmented, Sliced};
pub use sort::{SortKey, heads_of, in_order, sorted_rows, sorted_segments};
#[cfg(feature = "datafusion")]
pub use split::split;
#[cfg(feature = "datafusion")]
pub use top_keys::{KeySelection, TopKeys};
pub use window::{Window, WindowFunction, WindowOutput};

/// The position of `item` among `items`, to which it is added if it is new.
pub fn position_or_push<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
