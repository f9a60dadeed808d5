use super::abi::{self, Storage, ValueOrder, ValuesBefore};
use super::{KeyColumn, KeyColumns, KeyLayout, Marks};
use crate::device::launch::{Grid, count, for_each, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

const VIEW_BYTES: usize = 16;
const BLOOM_BLOCK_WORDS: usize = 8;

/// A column's values as one of Parquet's physical types, without its nulls.
#[derive(Clone)]
pub struct PhysicalValues {
    pub data: Buffer<u8>,
    /// The bytes of each value, or of its view if there is a heap. It is not zero.
    pub width: usize,
    /// Only byte arrays have a heap.
    pub heap: Option<Buffer<u8>>,
    pub order: ValueOrder,
}

impl PhysicalValues {
    pub fn len(&self) -> usize {
        self.data.len() / self.width
    }

    /// The values as a key, in which two are equal only if their bytes are.
    pub fn as_key(&self) -> KeyColumns {
        let PhysicalValues { data: values, width, heap, .. } = self.clone();
        let layout = if heap.is_some() { KeyLayout::Strings } else { KeyLayout::Fixed };
        let column = KeyColumn { layout, width, values, validity: None, heap };
        KeyColumns { columns: vec![column], rows: self.len() }
    }

    pub(super) fn raw(&self, stream: &Stream) -> abi::PhysicalValues {
        use ValueOrder::{Float, Signed, Unsigned};
        assert!(self.width <= 8 || !matches!(self.order, Signed | Unsigned | Float));
        abi::PhysicalValues {
            data: if self.heap.is_some() { self.views(stream) } else { stream.address(&self.data) },
            heap: stream.address_or_null(self.heap.as_ref()),
            width: if self.heap.is_some() { 0 } else { count(self.width) },
            order: self.order,
        }
    }

    fn views(&self, stream: &Stream) -> u64 {
        assert!(self.width == VIEW_BYTES && self.data.is_aligned_to(VIEW_BYTES));
        stream.address(&self.data)
    }
}

impl Stream {
    /// The physical bytes of those of so many `rows` of `values` that are `valid`.
    pub fn store_physical(
        &self,
        values: &Buffer<u8>,
        rows: usize,
        valid: Option<&Marks>,
        storage: Storage,
    ) -> Result<Buffer<u8>> {
        let arrow_width = storage.arrow_width as usize;
        let needed = if arrow_width == 0 { 4 * rows.div_ceil(32) } else { rows * arrow_width };
        assert!(values.len() >= needed, "each row has a value");
        let length = valid.map_or(rows, |valid| valid.positions.len());
        let out = self.alloc(length * storage.width as usize)?;
        let (grid, valid) = (Grid::threads(out.len()), self.raw_marks(valid, rows));
        let (from, to) = (self.address(values), self.address(&out));
        // SAFETY: each valid row has a value, and `out` has room for its bytes.
        unsafe {
            launch!(self, abi::store_physical, grid, count(length), from, valid, storage, to)?
        };
        Ok(out)
    }

    /// Where each of these byte arrays would begin if they lay end to end, and then their total, which is
    /// also returned. Waits for the device.
    pub fn measure_byte_arrays(&self, values: &PhysicalValues) -> Result<(Buffer<u64>, usize)> {
        let offsets = self.alloc(values.len() + 1)?;
        let (grid, length) = (Grid::threads(offsets.len()), count(values.len()));
        let (views, to) = (values.views(self), self.address(&offsets));
        // SAFETY: each view has an entry, as has the end.
        unsafe { launch!(self, abi::measure_byte_arrays, grid, length, views, to)? };
        let total = self.exclusive_sum(&offsets)?;
        Ok((offsets, total))
    }

    /// Counts the `valid` values before each of these ascending `rows`, and their bytes if they are byte
    /// arrays with these `offsets`. Waits for the device.
    pub fn count_values_before(
        &self,
        rows: &[usize],
        valid: Option<&Marks>,
        offsets: Option<&Buffer<u64>>,
    ) -> Result<Vec<ValuesBefore>> {
        if valid.is_none() && offsets.is_none() {
            return Ok(rows
                .iter()
                .map(|row| ValuesBefore { count: *row as u64, bytes: 0 })
                .collect());
        }
        let end = rows.last().copied().unwrap_or(0);
        let values = valid.map_or(end, |valid| valid.positions.len());
        assert!(rows.is_sorted() && offsets.is_none_or(|offsets| offsets.len() > values));
        let list = self.write(rows.iter().copied().map(count).collect())?;
        let (out, valid) = (self.alloc(rows.len())?, self.raw_marks(valid, end));
        let (from, offsets, to) =
            (self.address(&list), self.address_or_null(offsets), self.address(&out));
        // SAFETY: the marks cover the rows, and each number of values has an offset.
        unsafe { for_each!(self, abi::count_values_before, rows.len(), from, valid, offsets, to)? };
        self.read(&out)
    }

    /// A split-block Bloom filter of `values`, with so many `blocks`.
    pub fn fill_bloom_filter(&self, values: &PhysicalValues, blocks: usize) -> Result<Buffer<u8>> {
        assert!(blocks > 0, "each hash has a block");
        let words = self.zeros::<u32>(blocks * BLOOM_BLOCK_WORDS)?;
        let (raw, to) = (values.raw(self), self.address(&words));
        // SAFETY: the filter has that many blocks.
        unsafe { for_each!(self, abi::fill_bloom_filter, values.len(), raw, count(blocks), to)? };
        Ok(words.cast())
    }
}
