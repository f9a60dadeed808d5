//! Wraps downloaded memory as Arrow arrays without copying. Only debug builds validate them.

#![allow(unsafe_code)]

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use super::{Layout, Narrowing, Regions, VIEW_BYTES};
use crate::device::HostBuffer;

/// The layout of a *pack*, the batches that are downloaded in one copy: column after column, and
/// within each region, batch after batch. The values of narrowed columns come first.
///
/// On the host, the narrowed values lie at the end of the space that they are widened in:
///
/// ```text
/// lands as   | headroom      | narrowed | the rest |
/// becomes    | widened                  | the rest |
/// ```
///
/// Separate buffers for the narrowed values would be reused while the cores' caches still held
/// them, and the link writes such memory at a quarter of its rate.
pub struct PackedLayout {
    pub bytes: usize,
    pub narrowed_bytes: usize,
    /// The bytes in front of the pack, which keep widened values from overwriting unread ones.
    pub headroom: usize,
    pub rows: usize,
    pub batch_rows: usize,
    /// The bytes from one batch's bitmap to the next one's.
    pub bitmap_stride: usize,
    pub columns: Vec<PackedColumn>,
}

pub struct PackedColumn {
    pub data_type: DataType,
    pub regions: Regions,
    /// The heap bytes of each batch; empty if the column has no heap.
    pub heap_bytes: Vec<usize>,
    /// How the column's values are narrowed, if they are, and their place among the widened bytes.
    pub narrowed: Option<(Narrowing, Range<usize>)>,
}

impl PackedLayout {
    /// Cuts `memory`, which holds this pack after its headroom, into the row count and columns of
    /// each batch. Every Arrow buffer owns just its own range.
    ///
    /// This trusts the layout and the bytes to come from the same gather. A wrong offset, or text
    /// that is not UTF-8, is undefined behaviour in a release build.
    pub fn unpack(&self, mut memory: HostBuffer) -> Vec<(usize, Vec<ArrayRef>)> {
        let firsts = (0..self.rows).step_by(self.batch_rows);
        let rows: Vec<_> = firsts.map(|first| self.batch_rows.min(self.rows - first)).collect();
        let mut batches: Vec<_> = rows.iter().map(|rows| (*rows, Vec::new())).collect();
        let room = memory.split_front(self.headroom + self.narrowed_bytes);
        let mut widened = Cutter { rest: self.widen(room), at: 0 };
        let mut kept = Cutter { rest: memory, at: self.narrowed_bytes };
        for column in &self.columns {
            let arrays = self.unpack_column(column, &rows, &mut kept, &mut widened);
            for (array, batch) in arrays.zip(&mut batches) {
                batch.1.push(array);
            }
        }
        batches
    }

    fn widen(&self, mut room: HostBuffer) -> HostBuffer {
        for PackedColumn { regions, narrowed, .. } in &self.columns {
            if let Some((narrowing, place)) = narrowed {
                narrowing.widen(&mut room, self.headroom + regions.values.start, place.clone());
            }
        }
        room
    }

    fn unpack_column(
        &self,
        column: &PackedColumn,
        rows: &[usize],
        memory: &mut Cutter,
        widened: &mut Cutter,
    ) -> impl Iterator<Item = ArrayRef> {
        let layout = Layout::of_flat(&column.data_type);
        let value_bytes = rows.iter().map(|rows| match layout {
            Layout::Bits => self.bitmap_stride,
            Layout::Fixed { width } => rows * width,
            Layout::Strings { index_width: VIEW_BYTES } => rows * VIEW_BYTES,
            Layout::Strings { index_width } => (rows + 1) * index_width,
        });
        let Regions { values, validity, heap } = &column.regions;
        let values = match &column.narrowed {
            Some((_, place)) => widened.cut(Some(place), value_bytes),
            None => memory.cut(Some(values), value_bytes),
        };
        let mut validity = memory.cut(validity.as_ref(), rows.iter().map(|_| self.bitmap_stride));
        let mut heaps = memory.cut(heap.as_ref(), column.heap_bytes.iter().copied());

        values.zip(rows).map(move |(values, rows)| {
            let values = (column.data_type != DataType::Null).then_some(values);
            let data = ArrayData::builder(column.data_type.clone())
                .len(*rows)
                .null_bit_buffer(validity.next())
                .buffers(values.into_iter().chain(heaps.next()).collect());
            // SAFETY: the kernels copy whole values, narrowing gives back their very bytes, and
            // views and offsets point into the batch's own heap. Text comes from valid arrays, or
            // has passed `is_utf8` in kernels/stored.cuh, and no expression casts binary to text.
            let data = unsafe { data.build_unchecked() };
            if cfg!(debug_assertions) {
                data.validate_full().expect("the device has written a valid array");
            }
            make_array(data)
        })
    }
}

/// Takes buffers off the front of a download.
struct Cutter {
    rest: HostBuffer,
    at: usize,
}

impl Cutter {
    fn cut<L: Iterator<Item = usize>>(
        &mut self,
        region: Option<&Range<usize>>,
        lengths: L,
    ) -> std::vec::IntoIter<Buffer> {
        let Some(region) = region else { return Vec::new().into_iter() };
        drop(self.rest.split_front(region.start - self.at));
        self.at = region.end;
        let buffers = lengths.map(|length| {
            let owner = self.rest.split_front(length);
            let start = NonNull::from(&*owner).cast();
            // SAFETY: `owner` keeps these bytes alive, and nothing else can write to them.
            unsafe {
                Buffer::from_custom_allocation(start, length, Arc::new(AssertUnwindSafe(owner)))
            }
        });
        buffers.collect::<Vec<_>>().into_iter()
    }
}
