//! Uploads rows that were downloaded earlier, without staging them again.
//!
//! Such arrays are in pinned memory and in the device's layout already, so each piece of a column
//! is one copy to its place in the concatenated column. Only bitmaps are concatenated on the host.

use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanBufferBuilder, ByteView, RecordBatch,
};
use arrow::buffer::{BooleanBuffer, Buffer as ArrowBuffer};
use arrow::datatypes::DataType;

use super::read_back::place_of;
use super::{Column, DeviceSchema, Layout, Table, VIEW_BYTES, convert};
use crate::device::{Buffer, Event, Stream, Transfer, kernels};
use crate::error::Result;

/// A row count and flat columns. Strings are `BinaryView`s that lie in order in at most one buffer.
pub type Piece = (usize, Vec<ArrayRef>);

type Copies = Vec<(ArrowBuffer, Buffer<u8>)>;
/// Each piece's rows, and how far its strings move from its heap to the concatenated one.
type Moves = Vec<(Range<usize>, usize)>;

/// A table that is being uploaded from pieces.
pub struct Assembly {
    table: Table,
    /// The moves of each column's strings.
    moves: Vec<Moves>,
    arrived: Event,
    _transfer: Transfer<Vec<ArrowBuffer>>,
}

impl Assembly {
    /// Queues the copies that concatenate `pieces` into columns of these `types`.
    pub fn start(link: &Stream, types: &[DataType], pieces: &[Piece]) -> Result<Assembly> {
        // Bitmaps go first: they are in pageable memory, whose copies may wait for earlier ones.
        let (mut bitmaps, mut copies) = (Copies::new(), Copies::new());
        let (mut columns, mut moves) = (Vec::new(), Vec::new());
        for (index, data_type) in types.iter().enumerate() {
            let arrays: Vec<_> = pieces.iter().map(|(_, arrays)| &arrays[index]).collect();
            let mut place_bits =
                |bits| place(link, vec![concat_bits(&arrays, bits)], 4, &mut bitmaps);
            let values = match Layout::of_flat(data_type) {
                Layout::Bits => place_bits(|array| Some(array.as_boolean().values()))?,
                _ => place(link, arrays.iter().map(|it| values_of(it)).collect(), 1, &mut copies)?,
            };
            let has_nulls = arrays.iter().any(|array| array.null_count() > 0);
            let validity = has_nulls.then(|| place_bits(|array| Some(array.nulls()?.inner())));
            let (heap, moved) = concat_heaps(&arrays).unzip();
            moves.push(moved.unwrap_or_default());
            columns.push(Column {
                data_type: data_type.clone(),
                values,
                validity: validity.transpose()?.map(|bits| bits.cast()),
                heap: heap.map(|parts| place(link, parts, 16, &mut copies)).transpose()?,
            });
        }
        let table = Table { rows: pieces.iter().map(|(rows, _)| rows).sum(), columns };
        let _transfer = link.upload_all([bitmaps, copies].concat())?;
        Ok(Assembly { table, moves, arrived: link.record()?, _transfer })
    }

    /// Returns the table, which is valid for work that is queued on `stream` from now on.
    pub fn finish(mut self, stream: &Stream) -> Result<Table> {
        stream.wait_event(&self.arrived)?;
        for (column, moves) in self.table.columns.iter_mut().zip(&self.moves) {
            if column.heap.as_ref().is_none_or(Buffer::is_empty) {
                continue;
            }
            let views = |rows: &Range<usize>| rows.start * VIEW_BYTES..rows.end * VIEW_BYTES;
            let views: Vec<_> =
                moves.iter().map(|(rows, _)| column.values.slice(views(rows))).collect();
            let pieces = views.iter().zip(moves).map(|(views, (rows, distance))| kernels::Piece {
                source: Some(views),
                rows: rows.len(),
                heap_start: *distance,
            });
            column.values = stream.concat_views(&pieces.collect::<Vec<_>>())?;
        }
        Ok(self.table)
    }
}

impl DeviceSchema {
    /// Like [`Self::restore`], for the leading columns of a piece.
    pub fn restore_piece(&self, (rows, arrays): Piece) -> Result<Vec<RecordBatch>> {
        let flat = arrays.iter().zip(&self.columns).map(|(it, own)| convert(it, &own.flat_type()));
        self.restore(rows, &flat.collect::<Result<Vec<_>, _>>()?)
    }
}

/// The values, validity and heap buffers of one of a piece's arrays, which must not be sliced.
pub fn buffers_of(array: &ArrayRef) -> [Option<ArrowBuffer>; 3] {
    let heap = |strings: &BinaryViewArray| strings.data_buffers().first().cloned();
    [
        Some(array.as_boolean_opt().map_or_else(|| values_of(array), |it| it.values().sliced())),
        array.nulls().map(|nulls| nulls.inner().sliced()),
        array.as_binary_view_opt().map(|strings| heap(strings).unwrap_or_default()),
    ]
}

/// Allocates a multiple of `unit` bytes for `parts` end to end, and adds their copies to `copies`.
fn place(
    link: &Stream,
    parts: Vec<ArrowBuffer>,
    unit: usize,
    copies: &mut Copies,
) -> Result<Buffer<u8>> {
    let bytes: usize = parts.iter().map(ArrowBuffer::len).sum();
    let (whole, mut end) = (link.alloc(bytes.next_multiple_of(unit))?, 0);
    for part in parts {
        end += part.len();
        let to = whole.slice(end - part.len()..end);
        copies.push((part, to));
    }
    Ok(whole)
}

fn values_of(array: &ArrayRef) -> ArrowBuffer {
    let width = match Layout::of_flat(array.data_type()) {
        Layout::Fixed { width } => width,
        _ => VIEW_BYTES,
    };
    let data = array.to_data();
    let own = |all: &ArrowBuffer| all.slice_with_length(data.offset() * width, data.len() * width);
    data.buffers().first().map(own).unwrap_or_default()
}

/// Concatenates the arrays' bitmaps into whole 32-bit words, with ones where an array has none.
fn concat_bits(arrays: &[&ArrayRef], bits: fn(&ArrayRef) -> Option<&BooleanBuffer>) -> ArrowBuffer {
    let length = arrays.iter().map(|array| array.len()).sum::<usize>().next_multiple_of(32);
    let mut whole = BooleanBufferBuilder::new(length);
    for array in arrays {
        match bits(array) {
            Some(bits) => whole.append_buffer(bits),
            None => whole.append_n(array.len(), true),
        }
    }
    whole.resize(length);
    whole.finish().into_inner()
}

/// Returns the parts of the concatenated heap and where each array's strings move, or `None` if the
/// arrays are not strings.
fn concat_heaps(arrays: &[&ArrayRef]) -> Option<(Vec<ArrowBuffer>, Moves)> {
    let (mut parts, mut moves, mut rows, mut end) = (Vec::new(), Vec::new(), 0, 0usize);
    for array in arrays {
        let strings = array.as_binary_view_opt()?;
        let heap = strings.data_buffers().first().filter(|heap| !heap.is_empty());
        let places = || strings.views().iter().filter_map(|view| place_of(ByteView::from(*view)));
        let used = heap.and_then(|_| Some(places().next()?.start..places().next_back()?.end));
        let used = used.unwrap_or_default();
        // A move toward the front wraps around, and so does the kernel's sum.
        moves.push((rows..rows + array.len(), end.wrapping_sub(used.start)));
        parts.extend(heap.map(|heap| heap.slice_with_length(used.start, used.len())));
        (rows, end) = (rows + array.len(), end + used.len());
    }
    Some((parts, moves))
}
