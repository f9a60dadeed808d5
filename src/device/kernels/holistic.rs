//! `rows` marks the rows that an aggregate takes into account; `None` is all of them. `heads` marks
//! the first row of each segment, and the end. `sorted` lists the rows of each segment in the stable
//! order of their values, with the marked ones first.

use super::abi;
use super::wavelet::WaveletMatrix;
use super::{Marks, Numbers, Order, Ranges};
use crate::device::launch::{Grid, count, for_each, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Which quantile, and how to find one that falls between two values. Fractions are from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub enum Quantile {
    Median,
    Interpolated(f64),
    /// The value at [`discrete_rank`], counted from the greatest if `descending`.
    Discrete {
        fraction: f64,
        descending: bool,
    },
}

impl Quantile {
    pub fn fraction(self) -> f64 {
        match self {
            Quantile::Median => 0.5,
            Quantile::Interpolated(fraction) | Quantile::Discrete { fraction, .. } => fraction,
        }
    }
}

/// The first rank among `values`, counting from 0, at which `cume_dist` reaches `fraction`. Rounding
/// the product up would miss it where that is inexact, as for 0.07 of 100.
pub fn discrete_rank(fraction: f64, values: usize) -> usize {
    let taken = ((fraction * values as f64) as usize).max(1);
    taken - usize::from(taken as f64 / values as f64 >= fraction)
}

/// An index from which kernels get the row of any rank within any range of a segment.
pub struct Ranks {
    sorted: Buffer<u32>,
    heads: Marks,
    places: WaveletMatrix,
}

/// The marked rows of each range, in the order of their values.
pub struct RankedRanges<'a> {
    pub ranges: &'a Ranges,
    pub rows: Option<&'a Marks>,
    /// `None` if the marked values of each range ascend as they stand.
    pub ranks: Option<&'a Ranks>,
}

impl RankedRanges<'_> {
    fn raw(&self, stream: &Stream) -> abi::RankedRanges {
        let length = self.ranges.rows;
        let unused = abi::WaveletMatrix { words: 0, length: 0, levels: 0 };
        abi::RankedRanges {
            ranges: self.ranges.address(stream),
            rows: stream.raw_marks(self.rows, length),
            heads: stream.raw_marks(self.ranks.map(|ranks| &ranks.heads), length),
            sorted: stream.address_or_null(self.ranks.map(|ranks| &ranks.sorted)),
            places: self.ranks.map_or(unused, |ranks| ranks.places.raw(stream, length)),
        }
    }
}

impl Stream {
    /// A bitmap of the first marked row of each run of equal values, in segments sorted by `key`.
    pub fn mark_first_copies(
        &self,
        key: &Order,
        length: usize,
        rows: Option<&Marks>,
        heads: &Marks,
    ) -> Result<Buffer<u32>> {
        let firsts = self.alloc(length / 32 + 1)?;
        let [rows, heads] = [rows, Some(heads)].map(|marks| self.raw_marks(marks, length));
        let (grid, key, to) =
            (Grid::threads(length + 1), key.raw(self, length), self.address(&firsts));
        // SAFETY: the key has `length` rows, and each bitmap a bit for each and for the end.
        unsafe {
            launch!(self, abi::mark_first_copies, grid, count(length), key, rows, heads, to)?
        };
        Ok(firsts)
    }

    /// A score for each row, which is highest for a segment's mode. Its upper 32 bits count the
    /// marked rows from each of `firsts` to the next. Other rows score 0.
    pub fn score_runs(
        &self,
        length: usize,
        rows: Option<&Marks>,
        firsts: &Marks,
        prefers_last: bool,
    ) -> Result<Buffer<u64>> {
        let (scores, runs) = (self.alloc(length)?, count(firsts.positions.len()));
        let [rows, firsts] = [rows, Some(firsts)].map(|marks| self.raw_marks(marks, length));
        let (prefers_last, to) = (u32::from(prefers_last), self.address(&scores));
        // SAFETY: each row has a score, and there are `runs` positions of firsts.
        unsafe { for_each!(self, abi::score_runs, length, rows, firsts, runs, prefers_last, to)? };
        Ok(scores)
    }

    /// The number of each row's segment.
    pub fn number_segments(&self, length: usize, heads: &Marks) -> Result<Buffer<u32>> {
        let (numbers, heads) = (self.alloc(length)?, self.raw_marks(Some(heads), length));
        // SAFETY: each row has a number.
        unsafe { for_each!(self, abi::number_segments, length, heads, self.address(&numbers))? };
        Ok(numbers)
    }

    /// Indexes `sorted`. The length of every segment must fit in `bits`.
    pub fn index_ranks(&self, sorted: Buffer<u32>, heads: &Marks, bits: u32) -> Result<Ranks> {
        let (length, places) = (sorted.len(), self.alloc(sorted.len())?);
        let (from, marks) = (self.address(&sorted), self.raw_marks(Some(heads), length));
        // SAFETY: `sorted` lists each row once, and each has a place.
        unsafe { for_each!(self, abi::find_places, length, from, marks, self.address(&places))? };
        Ok(Ranks { places: self.build_wavelet_matrix(places, bits)?, sorted, heads: heads.clone() })
    }

    /// Links each marked row to the previous one of its segment that is equal in `key`, or to the
    /// next. A link counts from 1 at the segment's head, and is 0 if there is no such row. Unmarked
    /// rows get `NO_ROW`.
    pub fn link_copies(
        &self,
        sorted: &Buffer<u32>,
        key: &Order,
        rows: Option<&Marks>,
        heads: &Marks,
        to_next: bool,
    ) -> Result<Buffer<u32>> {
        let (length, links) = (sorted.len(), self.alloc(sorted.len())?);
        let [rows, heads] = [rows, Some(heads)].map(|marks| self.raw_marks(marks, length));
        let (from, key, to) = (self.address(sorted), key.raw(self, length), self.address(&links));
        let step: i64 = if to_next { 1 } else { -1 };
        // SAFETY: `sorted` lists each row once. No step crosses a head, so none leaves the list.
        unsafe { for_each!(self, abi::link_copies, length, from, key, rows, heads, step, to)? };
        Ok(links)
    }

    /// The number of distinct values in each range, from the `links` to previous copies. The length
    /// of every segment must fit in `bits`.
    pub fn count_distinct(
        &self,
        ranges: &Ranges,
        heads: &Marks,
        links: Buffer<u32>,
        bits: u32,
    ) -> Result<Buffer<u64>> {
        let matrix = self.build_wavelet_matrix(links, bits)?;
        let (counts, links) = (self.alloc(ranges.len())?, matrix.raw(self, ranges.rows));
        let heads = self.raw_marks(Some(heads), ranges.rows);
        let (from, to) = (ranges.address(self), self.address(&counts));
        // SAFETY: the links and the heads cover the ranges, each of which has a count.
        unsafe { for_each!(self, abi::count_distinct, ranges.len(), from, heads, links, to)? };
        Ok(counts)
    }

    /// The row of each range's discrete quantile, or `NO_ROW`.
    pub fn find_discrete_quantiles(
        &self,
        ranked: &RankedRanges,
        fraction: f64,
        descending: bool,
    ) -> Result<Buffer<u32>> {
        assert!((0.0..=1.0).contains(&fraction));
        let (found, ranked) = (self.alloc(ranked.ranges.len())?, ranked.raw(self));
        let (descending, to) = (u32::from(descending), self.address(&found));
        // SAFETY: a fraction from 0 to 1 selects among a range's own marks.
        unsafe {
            for_each!(
                self,
                abi::find_discrete_quantiles,
                found.len(),
                ranked,
                fraction,
                descending,
                to
            )?
        };
        Ok(found)
    }

    /// Interpolates among `values`, which are floats of 4 or 8 bytes, or signed integers.
    pub fn find_quantiles(
        &self,
        ranked: &RankedRanges,
        values: Numbers,
        is_float: bool,
        quantile: Quantile,
    ) -> Result<Buffer<u8>> {
        let (ranges, fraction) = (ranked.ranges, quantile.fraction());
        assert!(
            (0.0..=1.0).contains(&fraction) && values.len() == ranges.rows && values.width >= 4
        );
        let (out, ranked) = (self.alloc(ranges.len() * values.width)?, ranked.raw(self));
        let quantiles = abi::Quantiles {
            values: self.address(values.bytes),
            out: self.address(&out),
            fraction,
            width: count(values.width),
            is_float: is_float.into(),
            is_median: matches!(quantile, Quantile::Median).into(),
        };
        // SAFETY: a fraction from 0 to 1 selects among a range's own marks, and each has a value.
        unsafe { for_each!(self, abi::find_quantiles, ranges.len(), ranked, quantiles)? };
        Ok(out)
    }
}
