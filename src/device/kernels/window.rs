use std::ops::Range;

use zerocopy::FromZeros;

use super::abi::{self, Beyond, BoundKind};
use super::{Marks, Order};
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, MAX_ROWS, Stream};
use crate::error::Result;

/// Ranges of positions within `rows` rows: a frame for each row, or the groups.
pub struct Ranges {
    pub(super) rows: usize,
    pairs: Buffer<u64>,
}

impl Ranges {
    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    pub fn slice(&self, some: Range<usize>) -> Ranges {
        Ranges { rows: self.rows, pairs: self.pairs.slice(some) }
    }

    /// The range with this `number`. Waits for the stream.
    pub fn read(&self, stream: &Stream, number: usize) -> Result<Range<usize>> {
        let ends = stream.read(&self.pairs.slice(number..number + 1).cast::<u32>())?;
        Ok(ends[0] as usize..ends[1] as usize)
    }

    pub(super) fn address(&self, stream: &Stream) -> u64 {
        stream.address(&self.pairs)
    }
}

/// Sorted rows, as the heads of their partitions and of their runs of peers.
pub struct Partitions {
    pub rows: usize,
    pub heads: Marks,
    /// `None` takes each row for its own only peer.
    pub peers: Option<Marks>,
}

impl Partitions {
    fn raw(&self, stream: &Stream) -> abi::Window {
        let raw = |marks| stream.raw_marks(marks, self.rows);
        abi::Window { partitions: raw(Some(&self.heads)), peers: raw(self.peers.as_ref()) }
    }
}

/// One end of a frame. Offsets are negative toward the partition's start.
pub enum Bound {
    Rows(i64),
    Groups(i64),
    /// Where each row's `target` would lie among the values of `key`; both have the same limbs. A
    /// null target lies beyond them all.
    Values {
        key: Order,
        target: Order,
        preceding: bool,
        nulls_first: bool,
    },
}

impl Bound {
    fn raw(&self, stream: &Stream, rows: usize) -> abi::Bound {
        let at_offset = |kind, offset: i64| abi::Bound {
            kind,
            offset: offset.clamp(-(MAX_ROWS as i64), MAX_ROWS as i64),
            ..FromZeros::new_zeroed()
        };
        match *self {
            Bound::Rows(offset) => at_offset(BoundKind::Rows, offset),
            Bound::Groups(offset) => at_offset(BoundKind::Groups, offset),
            Bound::Values { ref key, ref target, preceding, nulls_first } => {
                let (key, target) = (key.raw(stream, rows), target.raw(stream, rows));
                assert!(key.limbs > 0 && key.limbs == target.limbs, "targets compare with the key");
                abi::Bound {
                    key: key.rest,
                    target: target.rest,
                    offset: if preceding { -1 } else { 1 },
                    kind: BoundKind::Values,
                    limbs: key.limbs as u16,
                    nulls_first: nulls_first.into(),
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// Into this many buckets, which is not zero.
    Ntile(u64),
}

impl Stream {
    pub fn find_frames(
        &self,
        partitions: &Partitions,
        start: &Bound,
        end: &Bound,
    ) -> Result<Ranges> {
        let rows = partitions.rows;
        let frames = Ranges { rows, pairs: self.alloc(rows)? };
        let (window, start, end) =
            (partitions.raw(self), start.raw(self, rows), end.raw(self, rows));
        // SAFETY: the heads mark the first row and the end, so every row is in a partition and a run.
        unsafe {
            launch!(
                self,
                abi::find_frames,
                Grid::threads(rows),
                count(rows),
                window,
                start,
                end,
                frames.address(self)
            )?
        };
        Ok(frames)
    }

    /// The range of each partition.
    pub fn list_ranges(&self, Partitions { rows, heads, .. }: &Partitions) -> Result<Ranges> {
        let ranges = Ranges { rows: *rows, pairs: self.alloc(heads.positions.len() - 1)? };
        let (grid, heads) = (Grid::threads(ranges.len()), self.raw_marks(Some(heads), *rows));
        // SAFETY: each range has a head, and another after it.
        unsafe {
            launch!(self, abi::list_ranges, grid, count(ranges.len()), heads, ranges.address(self))?
        };
        Ok(ranges)
    }

    /// Eight bytes for each row: a float for the two fractions, else an unsigned integer.
    pub fn rank_rows(
        &self,
        partitions: &Partitions,
        ranking: Ranking,
        beyond: Beyond,
    ) -> Result<Buffer<u8>> {
        let (kind, buckets) = match ranking {
            Ranking::RowNumber => (abi::Ranking::RowNumber, 1),
            Ranking::Rank => (abi::Ranking::Rank, 1),
            Ranking::DenseRank => (abi::Ranking::DenseRank, 1),
            Ranking::PercentRank => (abi::Ranking::PercentRank, 1),
            Ranking::CumeDist => (abi::Ranking::CumeDist, 1),
            Ranking::Ntile(buckets) => (abi::Ranking::Ntile, buckets.max(1)),
        };
        let (rows, window) = (partitions.rows, partitions.raw(self));
        let out = self.alloc(rows * 8)?;
        // SAFETY: every row is in a partition and a run, and has a result.
        unsafe {
            launch!(
                self,
                abi::rank_rows,
                Grid::threads(rows),
                count(rows),
                window,
                beyond,
                kind,
                buckets,
                self.address(&out)
            )?
        };
        Ok(out)
    }
}
