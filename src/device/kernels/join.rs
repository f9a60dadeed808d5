use super::{Grouping, KeyColumns, abi};
use crate::device::launch::{Grid, count, for_each, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// What each row of a probe batch has found.
pub struct Matches {
    /// The leader of the build rows with its key, or `NO_ROW`.
    pub leaders: Buffer<u32>,
    /// A bitmap of the rows that have a leader.
    pub bits: Buffer<u32>,
}

/// The build rows of each key, in the order of the keys' leaders.
pub struct KeyRanges {
    /// Where each key's rows begin, and last their number.
    pub starts: Buffer<u32>,
    pub rows: Buffer<u32>,
}

impl KeyRanges {
    fn raw(&self, stream: &Stream, Grouping { leaders, .. }: &Grouping) -> abi::KeyRanges {
        assert_eq!(self.starts.len(), leaders.positions.len() + 1, "each key has a range");
        let leaders = stream.raw_marks(Some(leaders), self.rows.len());
        abi::KeyRanges {
            leaders,
            starts: stream.address(&self.starts),
            rows: stream.address(&self.rows),
        }
    }
}

/// Rows of the two sides of a join, pair by pair.
pub struct Pairs {
    pub build: Buffer<u32>,
    pub probe: Buffer<u32>,
}

impl Stream {
    /// Looks up each of `probe` among the `build` keys, of which `grouping` was found.
    pub fn find_matches(
        &self,
        (build, grouping): (&KeyColumns, &Grouping),
        probe: &KeyColumns,
        nulls_match: bool,
    ) -> Result<Matches> {
        let shapes =
            |key: &KeyColumns| Vec::from_iter(key.columns.iter().map(|it| (it.layout, it.width)));
        assert!(shapes(build) == shapes(probe), "the two sides have keys of the same types");
        let matches =
            Matches { leaders: self.alloc(probe.rows)?, bits: self.alloc(probe.rows / 32 + 1)? };
        let (grid, rows) = (Grid::threads(probe.rows + 1), count(probe.rows));
        let table = grouping.table.raw(self, build.rows);
        let (build, probe, nulls_match) =
            (build.raw(self), probe.raw(self), u32::from(nulls_match));
        let (leaders, bits) = (self.address(&matches.leaders), self.address(&matches.bits));
        // SAFETY: the table holds build rows, and each probe row has a leader and a bit, as has the end.
        unsafe {
            launch!(
                self,
                abi::find_matches,
                grid,
                build,
                probe,
                rows,
                table,
                nulls_match,
                leaders,
                bits
            )?
        };
        Ok(matches)
    }

    /// The number of pairs before each probe row and before the end, and that last one. Waits for the device.
    pub fn count_pairs(
        &self,
        matches: &Matches,
        grouping: &Grouping,
        ranges: &KeyRanges,
    ) -> Result<(Buffer<u64>, usize)> {
        let (rows, offsets) = (matches.leaders.len(), self.alloc(matches.leaders.len() + 1)?);
        let (leaders, ranges, to) =
            (self.address(&matches.leaders), ranges.raw(self, grouping), self.address(&offsets));
        // SAFETY: each leader has a range, and each row a count, as has the end.
        unsafe {
            launch!(
                self,
                abi::count_pairs,
                Grid::threads(rows + 1),
                count(rows),
                leaders,
                ranges,
                to
            )?
        };
        let pairs = self.exclusive_sum(&offsets)?;
        Ok((offsets, pairs))
    }

    /// The pairs that [`Self::count_pairs`] has counted.
    pub fn list_pairs(
        &self,
        matches: &Matches,
        grouping: &Grouping,
        ranges: &KeyRanges,
        (offsets, length): (&Buffer<u64>, usize),
    ) -> Result<Pairs> {
        assert_eq!(offsets.len(), matches.leaders.len() + 1);
        let pairs = Pairs { build: self.alloc(length)?, probe: self.alloc(length)? };
        let (rows, offsets) = (count(matches.leaders.len()), self.address(offsets));
        let ranges = ranges.raw(self, grouping);
        let [leaders, build, probe] =
            [&matches.leaders, &pairs.build, &pairs.probe].map(|it| self.address(it));
        // SAFETY: the offsets end with the number of pairs, for each of which there is room.
        unsafe {
            for_each!(self, abi::list_pairs, length, rows, offsets, leaders, ranges, build, probe)?
        };
        Ok(pairs)
    }

    /// Sets the bit of each of `rows` that is not `NO_ROW`. `bits` has one for each of those.
    pub fn mark_rows(&self, rows: &Buffer<u32>, bits: &Buffer<u32>) -> Result<()> {
        // SAFETY: each row has a bit.
        unsafe {
            for_each!(self, abi::mark_rows, rows.len(), self.address(rows), self.address(bits))
        }
    }

    /// The first `length` bits that are clear in `bits`, and a clear one for the end.
    pub fn invert_bits(&self, bits: &Buffer<u32>, length: usize) -> Result<Buffer<u32>> {
        assert!(bits.len() >= length.div_ceil(32));
        let out = self.alloc(length / 32 + 1)?;
        let (grid, to) = (Grid::threads(out.len()), self.address(&out));
        // SAFETY: the kernel reads only words that hold some of the first `length` bits.
        unsafe { launch!(self, abi::invert_bits, grid, self.address(bits), count(length), to)? };
        Ok(out)
    }
}
