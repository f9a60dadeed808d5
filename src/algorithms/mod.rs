//! Sorts, gathers and concatenation, on columns that are on the device.

mod concat;
mod gather;
mod key;
mod limbs;
mod radix_sort;
mod segmented_sort;
mod sort;
mod threshold;

pub use concat::concat;
pub use gather::{Gather, take};
pub use sort::{SortKey, sorted_rows};
