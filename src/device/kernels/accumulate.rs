use zerocopy::FromZeros;

use super::Limb;
use super::abi::{self, Accumulation};
use crate::device::launch::{Grid, count, for_each, launch};
use crate::device::tuning::{ACCUMULATE_TILE, ACCUMULATORS_PER_LAUNCH};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// The bitmaps in all of which a row must be set to count.
pub type Conditions = [Option<Buffer<u32>>; 3];

/// A state for each group, and how rows are added to them.
#[derive(Clone)]
pub struct Accumulator {
    operation: Accumulation,
    conditions: Conditions,
    operand: Operand,
    /// The states of `TopBin`, for the other two parts of the same sum.
    top_bins: Option<Buffer<u8>>,
    state_width: usize,
    pub states: Buffer<u8>,
}

/// What an accumulator reads of each row.
#[derive(Clone)]
pub enum Operand {
    None,
    /// Integers or doubles of this many bytes.
    Numbers(Buffer<u8>, usize),
    /// The top bins, and the high and low parts, of sums of doubles.
    Binned([Buffer<u8>; 3]),
    /// The limbs by which the first row of each group is found.
    Order(Vec<Limb>),
}

fn identity_of(operation: Accumulation) -> u8 {
    if matches!(operation, Accumulation::BitAnd | Accumulation::First) { u8::MAX } else { 0 }
}

impl Accumulator {
    fn raw(&self, stream: &Stream, rows: usize, groups: usize) -> abi::Accumulator {
        assert!(matches!(self.state_width, 4 | 8 | 16 | 32));
        assert_eq!(self.states.len(), groups * self.state_width);
        assert!(self.conditions.iter().flatten().all(|bits| bits.len() >= rows.div_ceil(32)));
        let numbers = |values: &Buffer<u8>, width: usize| {
            assert!(values.len() >= rows * width && values.is_aligned_to(width.min(16)));
            stream.address(values)
        };
        let stride = count(self.state_width / 4);
        let mut raw = abi::Accumulator {
            conditions: self
                .conditions
                .each_ref()
                .map(|bits| stream.address_or_null(bits.as_ref())),
            top_bins: stream.address_or_null(self.top_bins.as_ref()),
            states: stream.address(&self.states),
            // A count of one table's rows never reaches its second digit.
            digits: if self.operation == Accumulation::Count { 1 } else { stride },
            stride,
            operation: self.operation,
            identity: u32::from_ne_bytes([identity_of(self.operation); 4]),
            ..FromZeros::new_zeroed()
        };
        match &self.operand {
            Operand::None => {}
            Operand::Numbers(values, width) => {
                (raw.values, raw.width) = (numbers(values, *width), count(*width));
            }
            Operand::Binned([tops, highs, lows]) => {
                [raw.values, raw.highs, raw.lows] =
                    [numbers(tops, 4), numbers(highs, 16), numbers(lows, 16)];
            }
            Operand::Order(limbs) => {
                limbs
                    .iter()
                    .enumerate()
                    .for_each(|(i, limb)| raw.order[i] = limb.raw(stream, rows));
                raw.order_limbs = count(limbs.len());
            }
        }
        raw
    }
}

impl Stream {
    /// An accumulator whose `groups` states, of `state_width` bytes each, have no rows yet.
    pub fn accumulator(
        &self,
        operation: Accumulation,
        operand: Operand,
        conditions: Conditions,
        (groups, state_width): (usize, usize),
    ) -> Result<Accumulator> {
        let states = self.alloc(groups * state_width)?;
        self.fill(&states, identity_of(operation))?;
        Ok(Accumulator { operation, conditions, operand, top_bins: None, state_width, states })
    }

    /// The three accumulators of a sum of doubles, in the order of [`Operand::Binned`].
    pub fn binned_accumulators(
        &self,
        operand: &Operand,
        conditions: &Conditions,
        groups: usize,
    ) -> Result<[Accumulator; 3]> {
        let part = |operation, width| {
            self.accumulator(operation, operand.clone(), conditions.clone(), (groups, width))
        };
        let top = part(Accumulation::TopBin, 4)?;
        let below = |operation| {
            part(operation, 16).map(|it| Accumulator { top_bins: Some(top.states.clone()), ..it })
        };
        Ok([top.clone(), below(Accumulation::HighBin)?, below(Accumulation::LowBin)?])
    }

    /// Adds `rows` rows to `accumulators`. `group_of` numbers each row's group below `groups`, unless
    /// there is only one.
    pub fn accumulate(
        &self,
        accumulators: &[Accumulator],
        rows: usize,
        group_of: Option<&Buffer<u32>>,
        groups: usize,
    ) -> Result<()> {
        assert!(group_of.map_or(groups == 1, |numbers| numbers.len() == rows));
        let (first, later): (Vec<_>, Vec<_>) =
            accumulators.iter().partition(|it| it.top_bins.is_none());
        for together in
            first.chunks(ACCUMULATORS_PER_LAUNCH).chain(later.chunks(ACCUMULATORS_PER_LAUNCH))
        {
            let mut all = abi::Accumulators {
                groups: self.address_or_null(group_of),
                rows: count(rows),
                group_count: count(groups),
                ..FromZeros::new_zeroed()
            };
            for (raw, accumulator) in all.each.iter_mut().zip(together) {
                *raw = accumulator.raw(self, rows, groups);
            }
            let grid =
                Grid { layers: together.len(), ..Grid::blocks(rows.div_ceil(ACCUMULATE_TILE)) };
            // SAFETY: each accumulator has an operand for each row, and a state for each group.
            unsafe { launch!(self, abi::accumulate, grid, all)? };
        }
        Ok(())
    }

    /// The double that is nearest to each of the sums that [`Operand::Binned`] describes.
    pub fn round_binned(&self, parts: [&Buffer<u8>; 3]) -> Result<Buffer<u8>> {
        let length = parts[0].len() / 4;
        assert!(parts[1..].iter().all(|part| part.len() == 16 * length && part.is_aligned_to(16)));
        let (out, [tops, highs, lows]) =
            (self.alloc(8 * length)?, parts.map(|part| self.address(part)));
        // SAFETY: each sum has three parts and a result.
        unsafe {
            for_each!(self, abi::round_binned, length, tops, highs, lows, self.address(&out))?
        };
        Ok(out)
    }
}
