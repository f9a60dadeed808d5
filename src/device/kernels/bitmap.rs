use super::abi;
use super::{Order, Words};
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// A bitmap that kernels can count in and select from in constant time.
#[derive(Clone)]
pub struct Marks {
    pub bits: Buffer<u32>,
    pub(super) ranks: Buffer<u32>,
    /// The positions of the set bits, in order.
    pub positions: Buffer<u32>,
}

impl Stream {
    /// Marks over `length` positions and the end, as kernels see them. `None` marks them all.
    pub(super) fn raw_marks(&self, marks: Option<&Marks>, length: usize) -> abi::Marks {
        let Some(Marks { bits, ranks, positions }) = marks else { return abi::Marks::default() };
        assert!(bits.len() > length / 32, "the end has a bit too");
        let [bits, ranks, positions] = [bits, ranks, positions].map(|buffer| self.address(buffer));
        abi::Marks { bits, ranks, positions }
    }

    /// Sets the bit of each word that differs from the one before, of the first, and of the end.
    pub fn mark_heads(&self, words: &Words, heads: &Buffer<u32>) -> Result<()> {
        assert!(heads.len() > words.len() / 32, "the end has a bit too");
        let (grid, length) = (Grid::threads(words.len() + 1), count(words.len()));
        // SAFETY: each word has a bit, as has the end.
        unsafe {
            launch!(self, abi::mark_heads, grid, words.raw(self), length, self.address(heads))
        }
    }

    /// The heads of the runs of rows that are equal in `key`, within the segments of `coarser`.
    pub fn mark_changes(
        &self,
        key: &Order,
        rows: usize,
        coarser: Option<&Marks>,
    ) -> Result<Buffer<u32>> {
        let heads = self.alloc(rows / 32 + 1)?;
        let coarser = coarser.map(|marks| marks.bits.slice(0..heads.len()));
        let (coarser, to) = (self.address_or_null(coarser.as_ref()), self.address(&heads));
        let (grid, key) = (Grid::threads(rows + 1), key.raw(self, rows));
        // SAFETY: the key has `rows` rows, and both bitmaps a bit for each and for the end.
        unsafe { launch!(self, abi::mark_changes, grid, key, count(rows), coarser, to)? };
        Ok(heads)
    }

    /// A bitmap of `positions`, none of which is above `end`.
    pub fn mark_positions(&self, positions: &Buffer<u32>, end: usize) -> Result<Buffer<u32>> {
        let bits = self.zeros(end / 32 + 1)?;
        let (grid, length) = (Grid::threads(positions.len()), count(positions.len()));
        // SAFETY: each position has a bit.
        unsafe {
            launch!(
                self,
                abi::mark_positions,
                grid,
                self.address(positions),
                length,
                self.address(&bits)
            )?
        };
        Ok(bits)
    }

    /// The first `length` bits that are set in all of `bitmaps`, and a clear one for the end.
    pub fn intersect_bits(
        &self,
        bitmaps: [Option<&Buffer<u32>>; 3],
        length: usize,
    ) -> Result<Buffer<u32>> {
        assert!(bitmaps.iter().flatten().all(|bits| bits.len() >= length.div_ceil(32)));
        let out = self.alloc(length / 32 + 1)?;
        let ([a, b, c], grid) =
            (bitmaps.map(|bits| self.address_or_null(bits)), Grid::threads(out.len()));
        // SAFETY: the kernel reads only words that hold some of the first `length` bits.
        unsafe {
            launch!(self, abi::intersect_bits, grid, a, b, c, count(length), self.address(&out))?
        };
        Ok(out)
    }

    pub fn index_bits(&self, bits: &Buffer<u32>) -> Result<Marks> {
        let (grid, words) = (Grid::threads(bits.len()), count(bits.len()));
        let starts = self.zeros::<u64>(grid.blocks + 1)?;
        let (from, starts_at) = (self.address(bits), self.address(&starts));
        // SAFETY: each block has a count.
        unsafe { launch!(self, abi::count_bits, grid, from, words, starts_at)? };
        let total = self.exclusive_sum(&starts)?;
        let marks = Marks {
            bits: bits.clone(),
            ranks: self.alloc(bits.len())?,
            positions: self.alloc(total)?,
        };
        let (ranks, positions) = (self.address(&marks.ranks), self.address(&marks.positions));
        // SAFETY: there is a rank for each word, and a position for each bit that was counted.
        unsafe { launch!(self, abi::list_bits, grid, from, words, starts_at, ranks, positions)? };
        Ok(marks)
    }
}
