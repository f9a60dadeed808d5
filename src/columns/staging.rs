//! Copies batches of flat columns into pinned memory, in the device's layout, and uploads them.

use std::ops::Range;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, ByteView, MAX_INLINE_VIEW_LEN, make_view};
use arrow::array::{OffsetSizeTrait, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{SchemaRef, ToByteSlice};

use super::{Cursor, Layout, Regions, Table, VIEW_BYTES};
use crate::device::{Buffer, HostBuffer, Stream, Transfer};
use crate::error::Result;

const INLINE_BYTES: usize = MAX_INLINE_VIEW_LEN as usize;

/// A batch, and where its columns go when it is staged.
pub struct Footprint {
    pub batch: RecordBatch,
    pub bytes: usize,
    regions: Vec<Regions>,
}

impl Footprint {
    pub fn of(batch: RecordBatch) -> Footprint {
        let mut cursor = Cursor::default();
        let regions = batch.columns().iter().map(|array| regions(array, &mut cursor)).collect();
        Footprint { batch, bytes: cursor.end, regions }
    }
}

/// A staging buffer: pinned memory that is filled with batches and then uploaded in one copy.
pub struct Slab {
    memory: HostBuffer,
    /// Each batch's schema, row count, place in `memory`, and columns within that place.
    batches: Vec<(SchemaRef, usize, Range<usize>, Vec<Regions>)>,
    pub rows: usize,
    pub bytes: usize,
}

impl Slab {
    pub fn new(memory: HostBuffer) -> Slab {
        Slab { memory, batches: Vec::new(), rows: 0, bytes: 0 }
    }

    pub fn has_room_for(&self, batch: &Footprint) -> bool {
        self.bytes + batch.bytes <= self.memory.len()
    }

    pub fn stage(&mut self, Footprint { batch, bytes, regions }: Footprint) {
        let place = self.bytes..self.bytes + bytes;
        for (array, regions) in batch.columns().iter().zip(&regions) {
            stage(array, regions, &mut self.memory[place.clone()]);
        }
        self.rows += batch.num_rows();
        self.bytes = place.end;
        self.batches.push((batch.schema(), batch.num_rows(), place, regions));
    }

    /// The batches as they will lie in `block`, which has `self.bytes` bytes.
    pub fn tables_in(&self, block: &Buffer<u8>) -> Vec<Table> {
        let tables = self.batches.iter().map(|(schema, rows, place, regions)| {
            let place = block.slice(place.clone());
            let columns = regions.iter().zip(schema.fields());
            let columns = columns.map(|(regions, field)| regions.locate(field.data_type(), &place));
            Table { rows: *rows, columns: columns.collect() }
        });
        tables.collect()
    }

    pub fn upload(self, stream: &Stream, block: &Buffer<u8>) -> Result<Transfer> {
        stream.upload(self.memory, block).map_err(|error| error.losing_rows("an upload"))
    }

    /// Reads back each batch's row count and columns, for when the slab cannot be uploaded.
    pub fn unstage(&self) -> Result<Vec<(usize, Vec<ArrayRef>)>> {
        let batches = self.batches.iter().map(|(schema, rows, place, regions)| {
            let columns = regions.iter().zip(schema.fields());
            let place = &self.memory[place.clone()];
            let columns =
                columns.map(|(regions, field)| regions.read(field.data_type(), place, *rows));
            Ok((*rows, columns.collect::<Result<_>>()?))
        });
        batches.collect()
    }
}

/// Uploads a small flat array by itself, and waits for that.
pub fn upload_column(stream: &Stream, array: &ArrayRef) -> Result<Table> {
    let batch = Footprint::of(RecordBatch::try_from_iter([("", array.clone())])?);
    let (mut slab, block) =
        (Slab::new(stream.host_buffer(batch.bytes)?), stream.alloc(batch.bytes)?);
    slab.stage(batch);
    let table = slab.tables_in(&block).remove(0);
    slab.upload(stream, &block)?.wait().map(|_| table)
}

fn regions(array: &ArrayRef, cursor: &mut Cursor) -> Regions {
    let bitmap_bytes = array.len().div_ceil(32) * 4;
    let (value_bytes, heap_bytes) = match Layout::of_flat(array.data_type()) {
        Layout::Bits => (bitmap_bytes, None),
        Layout::Fixed { width } => (array.len() * width, None),
        Layout::Strings { index_width } => {
            (array.len() * VIEW_BYTES, Some(heap_bytes(&array.to_data(), index_width)))
        }
    };
    Regions {
        values: cursor.take(value_bytes),
        validity: (array.null_count() > 0).then(|| cursor.take(bitmap_bytes)),
        heap: heap_bytes.map(|bytes| cursor.take(bytes)),
    }
}

/// The bytes of the strings that are too long for their views.
fn heap_bytes(data: &ArrayData, index_width: usize) -> usize {
    fn of_long(lengths: impl Iterator<Item = usize>) -> usize {
        lengths.map(|length| if length > INLINE_BYTES { length } else { 0 }).sum()
    }
    match index_width {
        4 => of_long(by_offsets::<i32>(data).map(<[u8]>::len)),
        8 => of_long(by_offsets::<i64>(data).map(<[u8]>::len)),
        _ => of_long(views(data).iter().map(|view| *view as u32 as usize)),
    }
}

fn views(data: &ArrayData) -> &[u128] {
    &data.buffer(0)[..data.len()]
}

fn by_offsets<O: OffsetSizeTrait>(data: &ArrayData) -> impl Iterator<Item = &[u8]> {
    let (offsets, bytes) = (&data.buffer::<O>(0)[..=data.len()], data.buffers()[1].as_slice());
    offsets.windows(2).map(|ends| &bytes[ends[0].as_usize()..ends[1].as_usize()])
}

fn stage(array: &ArrayRef, regions: &Regions, block: &mut [u8]) {
    if let (Some(region), Some(nulls)) = (&regions.validity, array.nulls()) {
        stage_bits(nulls.inner(), &mut block[region.clone()]);
    }
    let heap = regions.heap.clone().unwrap_or(regions.values.end..regions.values.end);
    let (front, back) = block.split_at_mut(heap.start);
    let (values, heap) = (&mut front[regions.values.clone()], &mut back[..heap.len()]);
    let data = array.to_data();
    match Layout::of_flat(array.data_type()) {
        Layout::Bits => stage_bits(array.as_boolean().values(), values),
        Layout::Fixed { width: 0 } => {}
        Layout::Fixed { width } => {
            values.copy_from_slice(&data.buffers()[0][data.offset() * width..][..values.len()]);
        }
        Layout::Strings { index_width: 4 } => stage_strings(by_offsets::<i32>(&data), values, heap),
        Layout::Strings { index_width: 8 } => stage_strings(by_offsets::<i64>(&data), values, heap),
        Layout::Strings { .. } => stage_views(&data, values, heap),
    }
}

fn stage_bits(bits: &BooleanBuffer, to: &mut [u8]) {
    let bytes = bits.len().div_ceil(8);
    to[..bytes].copy_from_slice(&bits.sliced()[..bytes]);
}

/// A heap being filled. Callers keep a batch's heap below 4 GiB.
struct Heap<'a> {
    bytes: &'a mut [u8],
    end: usize,
}

impl Heap<'_> {
    /// Appends the first `length` of `bytes`, and returns their position.
    #[inline]
    fn push(&mut self, bytes: &[u8], length: usize) -> u32 {
        let start = self.end;
        self.end += length;
        // A copy of a fixed size has no branches to mispredict. The next string covers the excess.
        match (bytes.first_chunk::<48>(), self.bytes[start..].first_chunk_mut::<48>()) {
            (Some(from), Some(to)) if length <= from.len() => *to = *from,
            _ => self.bytes[start..self.end].copy_from_slice(&bytes[..length]),
        }
        start as u32
    }
}

fn stage_strings<'a>(strings: impl Iterator<Item = &'a [u8]>, to: &mut [u8], heap: &mut [u8]) {
    let mut heap = Heap { bytes: heap, end: 0 };
    for (string, slot) in strings.zip(to.as_chunks_mut().0) {
        let position =
            if string.len() > INLINE_BYTES { heap.push(string, string.len()) } else { 0 };
        *slot = make_view(string, 0, position).to_le_bytes();
    }
}

/// Copies only the bytes in use: a batch from Parquet points into whole pages that others share.
fn stage_views(data: &ArrayData, to: &mut [u8], heap: &mut [u8]) {
    if heap.is_empty() {
        return to.copy_from_slice(views(data).to_byte_slice());
    }
    let (mut heap, buffers) = (Heap { bytes: heap, end: 0 }, &data.buffers()[1..]);
    for (&view, slot) in views(data).iter().zip(to.as_chunks_mut().0) {
        let mut view = ByteView::from(view);
        if view.length > MAX_INLINE_VIEW_LEN {
            let buffer = &buffers[view.buffer_index as usize];
            view.offset = heap.push(&buffer[view.offset as usize..], view.length as usize);
            view.buffer_index = 0;
        }
        *slot = view.as_u128().to_le_bytes();
    }
}
