use super::abi;
use super::unit_of;
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::THREADS;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// A tile with more string bytes than this is shared among several blocks.
const BYTES_PER_BLOCK: usize = 64 << 10;
const MOST_LAYERS: usize = 1024;

/// Rows to gather, cut into batches, and each batch into tiles of one block.
#[derive(Clone)]
pub struct Batches {
    pub rows: Buffer<u32>,
    pub batch_rows: usize,
}

impl Batches {
    pub fn count(&self) -> usize {
        self.rows.len().div_ceil(self.batch_rows)
    }

    pub fn tiles_per_batch(&self) -> usize {
        self.batch_rows.div_ceil(THREADS)
    }

    pub fn tiles(&self) -> usize {
        self.count() * self.tiles_per_batch()
    }

    /// The bytes from one batch's gathered bitmap to the next one's.
    pub fn bitmap_stride(&self) -> usize {
        self.tiles_per_batch() * THREADS / 8
    }

    fn raw(&self, stream: &Stream) -> abi::Batches {
        let (length, batch_rows) = (count(self.rows.len()), count(self.batch_rows));
        abi::Batches { rows: stream.address(&self.rows), length, batch_rows }
    }
}

/// A column of strings, and the form to gather it in.
pub struct Strings<'a> {
    pub views: &'a Buffer<u8>,
    pub heap: &'a Buffer<u8>,
    /// 16 for views; 4 or 8 for offsets, of which each batch has one more than it has rows.
    pub index_width: usize,
}

impl Strings<'_> {
    fn raw(&self, stream: &Stream) -> abi::Strings {
        let (views, heap) = (stream.address(self.views), stream.address(self.heap));
        abi::Strings { views, heap, index_width: self.index_width as u64 }
    }
}

impl Stream {
    /// The listed `rows` of `numbers`.
    pub fn gather_numbers(&self, numbers: &Buffer<u32>, rows: &Buffer<u32>) -> Result<Buffer<u32>> {
        let out = self.alloc(rows.len())?;
        self.gather_values(&numbers.cast(), size_of::<u32>(), rows, &out.cast()).map(|()| out)
    }

    pub fn gather_values(
        &self,
        values: &Buffer<u8>,
        width: usize,
        rows: &Buffer<u32>,
        out: &Buffer<u8>,
    ) -> Result<()> {
        let unit = unit_of(width);
        assert!(out.len() == rows.len() * width, "a gather fills its output exactly");
        assert!(values.is_aligned_to(unit) && out.is_aligned_to(unit));
        let (grid, units, length) = (Grid::threads(out.len() / unit), width / unit, rows.len());
        let (values, rows, out) = (self.address(values), self.address(rows), self.address(out));
        // SAFETY: `out` has a value for each row, and both sides are aligned to the unit.
        unsafe {
            launch!(
                self,
                abi::gather_values,
                grid,
                values,
                count(unit),
                count(units),
                rows,
                count(length),
                out
            )
        }
    }

    pub fn gather_bits(
        &self,
        bits: &Buffer<u32>,
        batches: &Batches,
        out: &Buffer<u32>,
    ) -> Result<()> {
        assert_eq!(out.bytes(), batches.count() * batches.bitmap_stride());
        let (grid, bits, out) =
            (Grid::blocks(batches.tiles()), self.address(bits), self.address(out));
        // SAFETY: `out` has THREADS bits for each tile.
        unsafe { launch!(self, abi::gather_bits, grid, bits, batches.raw(self), out) }
    }

    /// Returns the offset of each tile's bytes in the gathered heap, followed by the heap's length. The second
    /// result is that length, on the host.
    pub fn measure_strings(
        &self,
        strings: &Strings,
        batches: &Batches,
    ) -> Result<(Buffer<u64>, usize)> {
        let starts = self.zeros(batches.tiles() + 1)?;
        let (grid, to) = (Grid::blocks(batches.tiles()), self.address(&starts));
        // SAFETY: each tile has a count.
        unsafe {
            launch!(self, abi::measure_strings, grid, strings.raw(self), batches.raw(self), to)?
        };
        self.exclusive_sum(&starts).map(|bytes| (starts, bytes))
    }

    /// `tile_starts` is the part of what [`Self::measure_strings`] gave that belongs to `batches`,
    /// and `heap` is as long as it says.
    pub fn gather_strings(
        &self,
        strings: &Strings,
        batches: &Batches,
        tile_starts: &Buffer<u64>,
        index: &Buffer<u8>,
        heap: &Buffer<u8>,
    ) -> Result<()> {
        let closing_offsets = if strings.index_width == 16 { 0 } else { batches.count() };
        assert_eq!(index.len(), (batches.rows.len() + closing_offsets) * strings.index_width);
        assert!(index.is_aligned_to(strings.index_width) && tile_starts.len() >= batches.tiles());
        let layers = heap.len() / batches.tiles().max(1) / BYTES_PER_BLOCK;
        let grid = Grid { layers: layers.clamp(1, MOST_LAYERS), ..Grid::blocks(batches.tiles()) };
        let (strings, batches) = (strings.raw(self), batches.raw(self));
        let (starts, index, heap) =
            (self.address(tile_starts), self.address(index), self.address(heap));
        // SAFETY: `index` has an entry for each row, and `heap` the bytes that were measured.
        unsafe { launch!(self, abi::gather_strings, grid, strings, batches, starts, index, heap) }
    }
}
