//! `rows` marks the rows that an aggregate takes into account; `None` is all of them.

use std::ops::RangeInclusive;

use arrow::datatypes::i256;
use zerocopy::IntoBytes;

use super::abi::{self, Bivariate};
use super::{Marks, Ranges};
use crate::device::launch::{Grid, count, for_each, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Numbers of `width` bytes each.
#[derive(Clone, Copy)]
pub struct Numbers<'a> {
    pub bytes: &'a Buffer<u8>,
    pub width: usize,
}

impl Numbers<'_> {
    pub(super) fn len(self) -> usize {
        assert!(matches!(self.width, 1 | 2 | 4 | 8 | 16 | 32 | 48), "no integers have this width");
        self.bytes.len() / self.width
    }
}

fn raw_big(number: i256) -> abi::Big {
    let mut digits = [if number.is_negative() { u32::MAX } else { 0 }; abi::Big_DIGITS as usize];
    digits.as_mut_bytes()[..32].copy_from_slice(&number.to_le_bytes());
    abi::Big { digits }
}

impl Stream {
    /// Extends or cuts integers. Unmarked ones become all ones if `absent_ones`, else zero.
    pub fn resize_integers(
        &self,
        from: Numbers,
        rows: Option<&Marks>,
        absent_ones: bool,
        to: Numbers,
    ) -> Result<()> {
        let length = from.len();
        assert_eq!(to.len(), length);
        let (rows, absent) = (self.raw_marks(rows, length), if absent_ones { u32::MAX } else { 0 });
        let [(from, from_width), (to, to_width)] =
            [from, to].map(|side| (self.address(side.bytes), count(side.width)));
        // SAFETY: both sides have `length` integers.
        unsafe {
            for_each!(
                self,
                abi::resize_integers,
                length,
                from,
                from_width,
                rows,
                absent,
                to,
                to_width
            )
        }
    }

    /// Extends unsigned integers of 64 bits to 128. Unmarked ones become zero.
    pub fn widen_unsigned(
        &self,
        integers: &Buffer<u8>,
        rows: Option<&Marks>,
        states: &Buffer<u8>,
    ) -> Result<()> {
        let length = integers.len() / 8;
        assert!(states.len() == length * 16 && states.is_aligned_to(16));
        let (integers, rows, states) =
            (self.address(integers), self.raw_marks(rows, length), self.address(states));
        // SAFETY: each integer has a state, which is aligned.
        unsafe { for_each!(self, abi::widen_unsigned, length, integers, rows, states) }
    }

    pub fn lift_moments(
        &self,
        floats: &Buffer<u8>,
        rows: Option<&Marks>,
        states: &Buffer<u8>,
    ) -> Result<()> {
        let length = floats.len() / 8;
        assert_eq!(states.len(), length * 24);
        let (floats, rows, states) =
            (self.address(floats), self.raw_marks(rows, length), self.address(states));
        // SAFETY: each float has a state.
        unsafe { for_each!(self, abi::lift_moments, length, floats, rows, states) }
    }

    pub fn lift_comoments(
        &self,
        [ys, xs]: [&Buffer<u8>; 2],
        rows: Option<&Marks>,
        states: &Buffer<u8>,
    ) -> Result<()> {
        let length = states.len() / size_of::<abi::Comoments>();
        assert_eq!([ys.len(), xs.len()], [length * 8; 2]);
        let [ys, xs, states] = [ys, xs, states].map(|buffer| self.address(buffer));
        let rows = self.raw_marks(rows, length);
        // SAFETY: each state has a pair of floats and a mark.
        unsafe { for_each!(self, abi::lift_comoments, length, ys, xs, rows, states) }
    }

    /// Fills `numbers` with 0, 1, 2, ..., but `NO_ROW` for rows that are not marked.
    pub fn number_rows(&self, rows: Option<&Marks>, numbers: &Buffer<u32>) -> Result<()> {
        let rows = self.raw_marks(rows, numbers.len());
        // SAFETY: each number has a mark.
        unsafe { for_each!(self, abi::number_rows, numbers.len(), rows, self.address(numbers)) }
    }

    pub fn replace_no_row(&self, numbers: &Buffer<u32>, substitute: usize) -> Result<()> {
        // SAFETY: it touches only `numbers`.
        unsafe {
            for_each!(
                self,
                abi::replace_no_row,
                numbers.len(),
                self.address(numbers),
                count(substitute)
            )
        }
    }

    pub fn count_in_ranges(&self, ranges: &Ranges, rows: Option<&Marks>) -> Result<Buffer<u64>> {
        let (counts, rows) = (self.alloc(ranges.len())?, self.raw_marks(rows, ranges.rows));
        // SAFETY: the marks cover the ranges, each of which has a count.
        unsafe {
            for_each!(
                self,
                abi::count_in_ranges,
                ranges.len(),
                ranges.address(self),
                rows,
                self.address(&counts)
            )?
        };
        Ok(counts)
    }

    /// Each range's `n`th marked row, from its end if `n` is negative, or `NO_ROW`.
    pub fn find_nth(&self, ranges: &Ranges, rows: Option<&Marks>, n: i64) -> Result<Buffer<u32>> {
        let (found, rows) = (self.alloc(ranges.len())?, self.raw_marks(rows, ranges.rows));
        let n = n.clamp(i32::MIN.into(), i32::MAX.into());
        // SAFETY: the marks cover the ranges, each of which has a result.
        unsafe {
            for_each!(
                self,
                abi::find_nth,
                ranges.len(),
                ranges.address(self),
                rows,
                n,
                self.address(&found)
            )?
        };
        Ok(found)
    }

    /// Divides `sums` in place.
    pub fn float_means(&self, sums: &Buffer<u8>, counts: &Buffer<u64>) -> Result<()> {
        assert_eq!(sums.len(), counts.bytes());
        // SAFETY: each count has a sum.
        unsafe {
            for_each!(
                self,
                abi::float_means,
                counts.len(),
                self.address(sums),
                self.address(counts)
            )
        }
    }

    /// Writes each of `sums`, or with `counts` each `sum * factor / count`, rounded toward zero.
    /// Returns whether all results are in `range`.
    pub fn finish_integer_sums(
        &self,
        sums: Numbers,
        counts: Option<&Buffer<u64>>,
        factor: u32,
        range: RangeInclusive<i256>,
        out: Numbers,
    ) -> Result<bool> {
        let length = sums.len();
        assert!(out.len() == length && counts.is_none_or(|counts| counts.len() == length));
        let overflowed = self.zeros::<u32>(1)?;
        let sums = abi::IntegerSums {
            sums: self.address(sums.bytes),
            counts: self.address_or_null(counts),
            out: self.address(out.bytes),
            overflowed: self.address(&overflowed),
            sum_width: count(sums.width),
            out_width: count(out.width),
            factor,
            unused: 0,
            lowest: raw_big(*range.start()),
            highest: raw_big(*range.end()),
        };
        // SAFETY: each sum has a result, and a count if there are any.
        unsafe { for_each!(self, abi::finish_integer_sums, length, sums)? };
        Ok(self.read(&overflowed)?[0] == 0)
    }

    /// The `function` of each of `comoments`, and for each result a 0 if it is null, or else a 1.
    pub fn bivariates(
        &self,
        comoments: &Buffer<u8>,
        function: Bivariate,
    ) -> Result<(Buffer<u8>, Buffer<u64>)> {
        let length = comoments.len() / size_of::<abi::Comoments>();
        let (results, defined) = (self.alloc(length * 8)?, self.alloc(length)?);
        let (states, out, flags) =
            (self.address(comoments), self.address(&results), self.address(&defined));
        // SAFETY: each state has a result and a flag.
        unsafe { for_each!(self, abi::bivariates, length, states, function, out, flags)? };
        Ok((results, defined))
    }

    /// The variance of each of `moments`, or its square root.
    pub fn variances(&self, moments: &Buffer<u8>, sample: bool, root: bool) -> Result<Buffer<u8>> {
        let length = moments.len() / 24;
        let (out, sample, root) = (self.alloc(length * 8)?, u32::from(sample), u32::from(root));
        // SAFETY: each state has a result.
        unsafe {
            for_each!(
                self,
                abi::variances,
                length,
                self.address(moments),
                sample,
                root,
                self.address(&out)
            )?
        };
        Ok(out)
    }
}
