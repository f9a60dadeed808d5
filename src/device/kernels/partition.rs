use super::{KeyColumns, abi, unit_of};
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::{PARTITION_TILE, THREADS};
use crate::device::{Buffer, Stream};
use crate::error::Result;

impl Stream {
    /// Each row's hash, and its place once the rows are partitioned by the high bits of that.
    pub fn place_by_hash(&self, keys: &KeyColumns) -> Result<(Buffer<u32>, Buffer<u32>)> {
        let (hashes, places) = (self.alloc(keys.rows)?, self.alloc(keys.rows)?);
        let counters = self.zeros::<u32>(2 * THREADS)?;
        let [sizes, taken] = [0, THREADS].map(|at| self.address(&counters.slice(at..at + THREADS)));
        let (grid, rows) = (Grid::blocks(keys.rows.div_ceil(PARTITION_TILE)), count(keys.rows));
        let (hashes_at, places_at) = (self.address(&hashes), self.address(&places));
        // SAFETY: each row has a key, a hash and a place, and each partition two zeroed counters.
        unsafe {
            launch!(self, abi::hash_rows, grid, keys.raw(self), rows, hashes_at, sizes)?;
            launch!(self, abi::place_rows, grid, hashes_at, rows, sizes, taken, places_at)?;
        }
        Ok((hashes, places))
    }

    /// Moves `values` of `width` bytes to their `places`, which are a permutation.
    pub fn scatter_values(
        &self,
        values: &Buffer<u8>,
        width: usize,
        places: &Buffer<u32>,
    ) -> Result<Buffer<u8>> {
        let (unit, out) = (unit_of(width), self.alloc(places.len() * width)?);
        assert!(values.len() >= out.len() && (width == 0 || values.is_aligned_to(unit)));
        let (grid, units, length) = (Grid::threads(out.len() / unit), width / unit, places.len());
        let (values, places, to) = (self.address(values), self.address(places), self.address(&out));
        // SAFETY: each place has a value on both sides, which are aligned to the unit.
        unsafe {
            launch!(
                self,
                abi::scatter_values,
                grid,
                values,
                count(unit),
                count(units),
                places,
                count(length),
                to
            )?
        };
        Ok(out)
    }

    /// Like [`Self::scatter_values`], for a bitmap.
    pub fn scatter_bits(&self, bits: &Buffer<u32>, places: &Buffer<u32>) -> Result<Buffer<u32>> {
        let (out, length) = (self.alloc(places.len().div_ceil(32))?, places.len());
        assert!(bits.len() >= out.len());
        self.fill(&out, u8::MAX)?;
        let (bits, places, to) = (self.address(bits), self.address(places), self.address(&out));
        // SAFETY: each place has a bit on both sides.
        unsafe {
            launch!(
                self,
                abi::scatter_bits,
                Grid::threads(length),
                bits,
                places,
                count(length),
                to
            )?
        };
        Ok(out)
    }
}
