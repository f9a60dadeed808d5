use super::abi::{self, ValueLayout};
use super::{Marks, Ranges};
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// The values to concatenate. With a heap they are views, else of `width` bytes, or bits if it is `None`.
pub struct Elements<'a> {
    pub rows: Option<&'a Marks>,
    pub values: &'a Buffer<u8>,
    pub validity: Option<&'a Buffer<u32>>,
    pub heap: Option<&'a Buffer<u8>>,
    pub width: Option<usize>,
}

impl Stream {
    /// The views and heap of a string for each range: its elements with `separator` between them,
    /// or else each behind its length. `None` if one would exceed 2 GiB.
    pub fn concat_ranges(
        &self,
        elements: &Elements,
        ranges: &Ranges,
        separator: Option<&str>,
    ) -> Result<Option<[Buffer<u8>; 2]>> {
        let rows = ranges.rows;
        let words = rows.div_ceil(32);
        let (layout, value_bytes) = match (elements.heap, elements.width) {
            (None, None) => (ValueLayout::Bits, 4 * words),
            (None, Some(width)) => (ValueLayout::Fixed, rows * width),
            (Some(_), _) => (ValueLayout::Strings, rows * 16),
        };
        assert!(elements.values.len() >= value_bytes, "each row has a value");
        assert!(elements.validity.is_none_or(|bits| bits.len() >= words), "each row has a bit");
        // With a byte more, so that even an empty separator has an address.
        let text =
            separator.map(|text| self.write([text.as_bytes(), &[0]].concat())).transpose()?;
        let raw = abi::Elements {
            rows: self.raw_marks(elements.rows, rows),
            values: self.address(elements.values),
            validity: self.address_or_null(elements.validity),
            heap: self.address_or_null(elements.heap),
            separator: self.address_or_null(text.as_ref()),
            header_bytes: count(separator.map_or(4, str::len)),
            width: count(elements.width.unwrap_or(0)),
            layout,
            count: count(rows),
        };
        let (starts, grid) = (self.zeros(rows + 1)?, Grid::threads(rows));
        // SAFETY: each row has a value, a bit of any validity, and a length.
        unsafe { launch!(self, abi::measure_elements, grid, raw, self.address(&starts))? };
        let heap = self.alloc(self.exclusive_sum(&starts)?.next_multiple_of(16))?;
        let (views, too_long) = (self.alloc(ranges.len() * 16)?, self.zeros::<u32>(1)?);

        let (starts_at, heap_at, skipped) =
            (self.address(&starts), self.address(&heap), count(separator.map_or(0, str::len)));
        let (length, views_at, flag) =
            (ranges.len(), self.address(&views), self.address(&too_long));
        // SAFETY: the heap has the bytes that were measured, and each range has a view.
        unsafe {
            launch!(self, abi::write_elements, grid, raw, starts_at, heap_at)?;
            launch!(
                self,
                abi::view_ranges,
                Grid::threads(length),
                count(length),
                ranges.address(self),
                starts_at,
                skipped,
                heap_at,
                views_at,
                flag
            )?;
        }
        Ok((self.read(&too_long)?[0] == 0).then_some([views, heap]))
    }
}
