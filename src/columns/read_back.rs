//! Reads device columns into Arrow arrays slowly, but without allocating device memory. It serves
//! single rows, and rows that must go to the CPU after an allocation has failed.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, ByteView, MAX_INLINE_VIEW_LEN, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::{Column, Layout, Regions, Table, VIEW_BYTES};
use crate::device::Stream;
use crate::error::Result;

impl Table {
    /// Reads `rows`, or the first of them if their strings exceed 32-bit offsets. Returns how many
    /// it read, and their columns.
    pub fn read(&self, stream: &Stream, rows: Range<usize>) -> Result<(usize, Vec<ArrayRef>)> {
        let columns = self.columns.iter().map(|Column { data_type, values, validity, heap }| {
            let parts =
                [Some(values.clone()), validity.as_ref().map(|bits| bits.cast()), heap.clone()];
            read(data_type, parts, rows.clone(), |part, bytes| stream.read(&part.slice(bytes)))
        });
        match columns.collect::<Result<Option<_>>>()? {
            Some(columns) => Ok((rows.len(), columns)),
            None => self.read(stream, rows.start..rows.start + rows.len() / 2),
        }
    }
}

impl Regions {
    /// Reads a column that is staged in `block`.
    pub fn read(&self, data_type: &DataType, block: &[u8], rows: usize) -> Result<ArrayRef> {
        self.read_through(data_type, 0..rows, |bytes| Ok(block[bytes].to_vec()))
    }

    /// Reads `rows` of a column whose block is elsewhere. `copy` fetches byte ranges of that block.
    pub fn read_through(
        &self,
        data_type: &DataType,
        rows: Range<usize>,
        copy: impl Fn(Range<usize>) -> Result<Vec<u8>>,
    ) -> Result<ArrayRef> {
        let parts = [Some(self.values.clone()), self.validity.clone(), self.heap.clone()];
        let array = read(data_type, parts, rows, |part, bytes| {
            copy(part.start + bytes.start..part.start + bytes.end)
        })?;
        Ok(array.expect("a staged batch fits 32-bit offsets"))
    }
}

/// Reads `rows` of one column. `copy` fetches a byte range of the values, validity or heap. Returns
/// `None` if the strings exceed 32-bit offsets.
fn read<Part>(
    data_type: &DataType,
    [values, validity, heap]: [Option<Part>; 3],
    rows: Range<usize>,
    copy: impl Fn(&Part, Range<usize>) -> Result<Vec<u8>>,
) -> Result<Option<ArrayRef>> {
    let values = values.expect("every column has values");
    let bits = |part: &Part| {
        let bytes = copy(part, rows.start / 8..rows.end.div_ceil(8))?;
        Result::<_>::Ok(BooleanBuffer::new(Buffer::from_vec(bytes), rows.start % 8, rows.len()))
    };
    let values_of = |width: usize| copy(&values, rows.start * width..rows.end * width);
    let nulls = validity.as_ref().map(bits).transpose()?.map(NullBuffer::new);

    let (read_as, buffers) = match Layout::of_flat(data_type) {
        Layout::Bits => return Ok(Some(Arc::new(BooleanArray::new(bits(&values)?, nulls)))),
        _ if *data_type == DataType::Null => (DataType::Null, Vec::new()),
        Layout::Fixed { width } => (data_type.clone(), vec![values_of(width)?]),
        Layout::Strings { .. } => {
            let mut views = values_of(VIEW_BYTES)?;
            let Some(stretch) = rebase(views.as_chunks_mut().0) else { return Ok(None) };
            let bytes = copy(&heap.expect("strings have a heap"), stretch)?;
            let read_as =
                if data_type.is_string() { DataType::Utf8View } else { DataType::BinaryView };
            (read_as, vec![views, bytes])
        }
    };
    let buffers = buffers.into_iter().map(Buffer::from_vec).collect();
    let data = ArrayData::builder(read_as).len(rows.len()).nulls(nulls).buffers(buffers);
    Ok(Some(cast(&make_array(data.align_buffers(true).build()?), data_type)?))
}

/// Where in the heap a string lies, unless it lies in its view.
pub(super) fn place_of(view: ByteView) -> Option<Range<usize>> {
    let start = (view.buffer_index as usize) << 32 | view.offset as usize;
    (view.length > MAX_INLINE_VIEW_LEN).then(|| start..start + view.length as usize)
}

/// Returns the range of the heap that `views` point to, and makes their offsets relative to it.
fn rebase(views: &mut [[u8; VIEW_BYTES]]) -> Option<Range<usize>> {
    let parse = |view: &[u8; VIEW_BYTES]| ByteView::from(u128::from_le_bytes(*view));
    let places = views.iter().map(parse).filter_map(place_of);
    let stretch = places.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
    let inline_bytes = (views.len() - 1) * MAX_INLINE_VIEW_LEN as usize;
    if stretch.len() + inline_bytes > i32::MAX as usize {
        return None;
    }
    for view in views {
        if let Some(place) = place_of(parse(view)) {
            let offset = (place.start - stretch.start) as u32;
            *view = ByteView { buffer_index: 0, offset, ..parse(view) }.as_u128().to_le_bytes();
        }
    }
    Some(stretch)
}
