//! Where a column's buffers lie in a block of memory that crosses the link in one copy.

use std::ops::Range;

use arrow::datatypes::DataType;

use super::Column;
use crate::device::Buffer;

/// Lays regions end to end, each aligned as Arrow recommends.
#[derive(Default)]
pub struct Cursor {
    pub end: usize,
}

impl Cursor {
    pub const ALIGNMENT: usize = 64;

    pub fn take(&mut self, bytes: usize) -> Range<usize> {
        let start = self.end;
        self.end = (start + bytes).next_multiple_of(Self::ALIGNMENT);
        start..start + bytes
    }
}

/// The byte ranges of a column's buffers, which lie in the order of these fields.
pub struct Regions {
    pub values: Range<usize>,
    pub validity: Option<Range<usize>>,
    pub heap: Option<Range<usize>>,
}

impl Regions {
    /// The column that lies in `block`.
    pub fn locate(&self, data_type: &DataType, block: &Buffer<u8>) -> Column {
        let padded = |heap: &Range<usize>| heap.start..heap.end.next_multiple_of(16);
        Column {
            data_type: data_type.clone(),
            values: block.slice(self.values.clone()),
            validity: self.validity.clone().map(|bits| block.slice(bits).cast()),
            heap: self.heap.as_ref().map(|heap| block.slice(padded(heap))),
        }
    }
}
