use super::bitmap::RawMarks;
use super::{Marks, Ranges};
use crate::device::buffer::plain;
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// The values to join. With a heap they are views, else of `width` bytes, or bits if it is `None`.
pub struct Elements<'a> {
    pub rows: Option<&'a Marks>,
    pub values: &'a Buffer<u8>,
    pub validity: Option<&'a Buffer<u32>>,
    pub heap: Option<&'a Buffer<u8>>,
    pub width: Option<usize>,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct RawElements {
    rows: RawMarks,
    values: u64,
    validity: u64,
    heap: u64,
    separator: u64,
    header_bytes: u32,
    width: u32,
    layout: u32,
    count: u32,
}

plain!(RawElements);

impl Stream {
    /// The views and heap of a string for each range: its elements with `separator` between them,
    /// or else each behind its length. `None` if one would exceed 2 GiB.
    pub fn join_ranges(
        &self,
        elements: &Elements,
        ranges: &Ranges,
        separator: Option<&str>,
    ) -> Result<Option<[Buffer<u8>; 2]>> {
        let rows = ranges.rows;
        assert!(
            elements.values.len() >= elements.width.map_or(rows.div_ceil(8), |width| rows * width)
        );
        // With a byte more, so that even an empty separator has an address.
        let text =
            separator.map(|text| self.write([text.as_bytes(), &[0]].concat())).transpose()?;
        let raw = RawElements {
            rows: self.raw_marks(elements.rows, rows),
            values: self.address(elements.values),
            validity: self.address_or_null(elements.validity),
            heap: self.address_or_null(elements.heap),
            separator: self.address_or_null(text.as_ref()),
            header_bytes: count(separator.map_or(4, str::len)),
            width: count(elements.width.unwrap_or(0)),
            layout: if elements.heap.is_some() { 2 } else { elements.width.is_some().into() },
            count: count(rows),
        };
        let (starts, grid) = (self.zeros(rows + 1)?, Grid::threads(rows));
        // SAFETY: each row has a value and a length.
        unsafe { launch!(self, "measure_elements", grid, raw, self.address(&starts))? };
        let heap = self.alloc(self.exclusive_sum(&starts)?.next_multiple_of(16))?;
        let (views, too_long) = (self.alloc(ranges.len() * 16)?, self.zeros::<u32>(1)?);

        let (starts_at, heap_at, skipped) =
            (self.address(&starts), self.address(&heap), count(separator.map_or(0, str::len)));
        let (length, views_at, flag) =
            (ranges.len(), self.address(&views), self.address(&too_long));
        // SAFETY: the heap has the bytes that were measured, and each range has a view.
        unsafe {
            launch!(self, "write_elements", grid, raw, starts_at, heap_at)?;
            launch!(
                self,
                "view_ranges",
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
