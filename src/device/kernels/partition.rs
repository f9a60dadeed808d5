use super::{KeyColumns, abi, unit_of};
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::{PARTITION_TILE, THREADS};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Where each row goes when the rows are partitioned.
pub struct Moves(Buffer<abi::Move>);

impl Moves {
    fn tiles(&self) -> Grid {
        Grid::blocks(self.0.len().div_ceil(PARTITION_TILE))
    }
}

impl Stream {
    /// Each row's hash. The rows of each partition are added to `sizes`, which has `THREADS` counters.
    pub fn hash_rows(&self, keys: &KeyColumns, sizes: &Buffer<u32>) -> Result<Buffer<u32>> {
        assert_eq!(sizes.len(), THREADS, "each partition has a counter");
        let hashes = self.alloc(keys.rows)?;
        let (grid, rows) = (Grid::blocks(keys.rows.div_ceil(PARTITION_TILE)), count(keys.rows));
        let (to, sizes) = (self.address(&hashes), self.address(sizes));
        // SAFETY: each row has a key and a hash, and each partition a counter.
        unsafe { launch!(self, abi::hash_rows, grid, keys.raw(self), rows, to, sizes)? };
        Ok(hashes)
    }

    /// The moves that partition the rows by the high bits of their hashes, and the hashes after them.
    pub fn partition_by_hash(&self, keys: &KeyColumns) -> Result<(Moves, Buffer<u32>)> {
        let (moves, counters) = (Moves(self.alloc(keys.rows)?), self.zeros::<u32>(2 * THREADS)?);
        let (hashes, moved) =
            (self.hash_rows(keys, &counters.slice(0..THREADS))?, self.alloc(keys.rows)?);
        let [sizes, taken] = [0, THREADS].map(|at| self.address(&counters.slice(at..at + THREADS)));
        let (grid, rows) = (moves.tiles(), count(keys.rows));
        let (from, list, to) =
            (self.address(&hashes), self.address(&moves.0), self.address(&moved));
        // SAFETY: each row has a move and two hashes, and each partition its size and a zeroed counter.
        unsafe { launch!(self, abi::list_moves, grid, from, rows, sizes, taken, list, to)? };
        Ok((moves, moved))
    }

    /// `values` of `width` bytes each, after these `moves`.
    pub fn move_values(
        &self,
        values: &Buffer<u8>,
        width: usize,
        moves: &Moves,
    ) -> Result<Buffer<u8>> {
        let (unit, out) = (unit_of(width), self.alloc(moves.0.len() * width)?);
        assert!(values.len() >= out.len() && (width == 0 || values.is_aligned_to(unit)));
        let [unit, units, rows] = [unit, width / unit, moves.0.len()].map(count);
        let (from, list, to) = (self.address(values), self.address(&moves.0), self.address(&out));
        // SAFETY: each row has a value on both sides, which are aligned to the unit.
        unsafe {
            launch!(self, abi::move_values, moves.tiles(), from, unit, units, list, rows, to)?
        };
        Ok(out)
    }

    /// Like [`Self::move_values`], for a bitmap.
    pub fn move_bits(&self, bits: &Buffer<u32>, Moves(moves): &Moves) -> Result<Buffer<u32>> {
        let (out, grid) = (self.alloc(moves.len().div_ceil(32))?, Grid::threads(moves.len()));
        assert!(bits.len() >= out.len());
        self.fill(&out, u8::MAX)?;
        let (from, list, to) = (self.address(bits), self.address(moves), self.address(&out));
        // SAFETY: each row has a bit on both sides.
        unsafe { launch!(self, abi::move_bits, grid, from, list, count(moves.len()), to)? };
        Ok(out)
    }
}
