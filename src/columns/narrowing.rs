//! Values that cross the link in fewer bytes than Arrow gives them, and are widened on the host.

use std::ops::Range;

use crate::device::write_past_cache;

/// This many bytes of narrowed values are copied aside at a time, before widening overwrites them.
const STEP: usize = 4096;

/// A value is `base + (narrow << shift)` in 64 bits, cut or sign-extended to its width.
#[derive(Clone, Copy, Debug)]
pub struct Narrowing {
    /// The bytes of a value in Arrow: 4, 8 or 16.
    pub wide: usize,
    /// The bytes of a value on the link: a smaller power of two.
    pub narrow: usize,
    pub shift: u32,
    pub base: u64,
}

impl Narrowing {
    /// Widens the values that start at `from` into the range `to` of `memory`, and its padding to
    /// 16 bytes. The two may overlap, if no widened value reaches into the narrowed values after
    /// it.
    pub(super) fn widen(&self, memory: &mut [u8], from: usize, to: Range<usize>) {
        let (mut aside, ratio) = ([0; STEP], self.wide / self.narrow);
        for start in to.clone().step_by(STEP * ratio) {
            let place = start..to.end.min(start + STEP * ratio).next_multiple_of(16);
            let (first, bytes) = (from + (start - to.start) / ratio, place.len() / ratio);
            aside[..bytes].copy_from_slice(&memory[first..first + bytes]);
            let (done, rest) = memory.split_at_mut(first + bytes);
            let (to, upcoming) = (&mut done[place], &rest[..bytes.min(rest.len())]);
            match self.wide {
                4 => self.widen_to::<4>(&aside, to, upcoming),
                8 => self.widen_to::<8>(&aside, to, upcoming),
                _ => self.widen_to::<16>(&aside, to, upcoming),
            }
        }
    }

    fn widen_to<const WIDE: usize>(&self, from: &[u8], to: &mut [u8], upcoming: &[u8]) {
        let widen = match self.narrow {
            1 => Self::widen_from::<1, WIDE>,
            2 => Self::widen_from::<2, WIDE>,
            4 => Self::widen_from::<4, WIDE>,
            _ => Self::widen_from::<8, WIDE>,
        };
        widen(*self, from, to, upcoming);
    }

    fn widen_from<const NARROW: usize, const WIDE: usize>(
        self,
        from: &[u8],
        to: &mut [u8],
        upcoming: &[u8],
    ) {
        let value = |narrow: &[u8; NARROW]| {
            let mut word = [0; 8];
            word[..NARROW].copy_from_slice(narrow);
            let value = (u64::from_le_bytes(word) << self.shift).wrapping_add(self.base) as i64;
            value as u128 & u128::MAX >> (128 - 8 * WIDE)
        };
        let units = from.as_chunks().0.chunks_exact(16 / WIDE).map(|values| {
            (0..16 / WIDE).fold(0, |unit, i| unit | value(&values[i]) << (8 * WIDE * i))
        });
        write_past_cache(to.as_chunks_mut().0, units, upcoming);
    }
}
