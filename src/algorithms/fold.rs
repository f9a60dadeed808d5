//! Folds of a column over ranges of rows.

use arrow::datatypes::DataType;

use super::limbs::value_limbs;
use crate::columns::{Column, Layout};
use crate::device::kernels::{Fold, Index, Marks, Numbers, Order, Prefixes, Ranges};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Ranges over a sorted table.
pub struct Spans<'a> {
    pub ranges: &'a Ranges,
    /// The heads of the segments. No range crosses one.
    pub heads: &'a Marks,
    /// The cheapest index that serves the ranges.
    pub index: Index,
}

impl Spans<'_> {
    /// The state of each range, where `lift` writes those of the `length` rows.
    pub fn fold(
        &self,
        stream: &Stream,
        fold: Fold,
        length: usize,
        lift: impl FnOnce(&Buffer<u8>) -> Result<()>,
    ) -> Result<Buffer<u8>> {
        let Spans { ranges, heads, index } = *self;
        let bytes = length * fold.width();
        let states = stream.alloc(if index == Index::Tree { 2 * bytes } else { bytes })?;
        lift(&states.slice(0..bytes))?;
        if index == Index::Tree {
            stream.build_tree(fold, &states)?;
        } else {
            let prefixes = Prefixes { backward: index == Index::BackwardScan, exclusive: false };
            stream.scan(fold, &states, Some(&heads.bits), prefixes)?;
        }
        stream.fold_ranges(fold, &states, index, ranges)
    }
}

/// A column to fold, and the rows of it that count.
pub struct Operand<'a> {
    pub column: &'a Column,
    pub length: usize,
    /// The rows that count, or `None` if all do.
    pub rows: Option<&'a Marks>,
}

impl Operand<'_> {
    /// The state of each range.
    pub fn fold(&self, stream: &Stream, fold: Fold, spans: &Spans) -> Result<Buffer<u8>> {
        spans.fold(stream, fold, self.length, |states| self.lift(stream, fold, states))
    }

    /// Writes each row's own state, which is the identity for rows that do not count.
    pub fn lift(&self, stream: &Stream, fold: Fold, states: &Buffer<u8>) -> Result<()> {
        match fold {
            Fold::FirstByKey(_) => stream.number_rows(self.rows, &states.cast()),
            Fold::Moments => stream.lift_moments(&self.column.values, self.rows, states),
            Fold::Sum128 if self.column.data_type == DataType::UInt64 => {
                stream.widen_unsigned(&self.column.values, self.rows, states)
            }
            // A float's bits pass as an integer's, and those of 0.0 are zeros.
            _ => {
                let states = Numbers { bytes: states, width: fold.width() };
                stream.resize_integers(
                    self.numbers(),
                    self.rows,
                    matches!(fold, Fold::BitAnd),
                    states,
                )
            }
        }
    }

    pub fn numbers(&self) -> Numbers<'_> {
        Numbers { bytes: &self.column.values, width: width_of(&self.column.data_type) }
    }

    /// The order in which the minimum comes first, or else the maximum.
    pub fn order(&self, stream: &Stream, maximum_first: bool) -> Result<Order> {
        Order::new(stream, value_limbs(self.column, maximum_first), self.length)
    }
}

/// The sum in which values of this type's own width wrap.
pub fn sum_of(number: &DataType) -> Fold<'static> {
    match width_of(number) {
        _ if *number == DataType::Float64 => Fold::SumFloat,
        32 => Fold::Sum256,
        16 => Fold::Sum128,
        _ => Fold::Sum64,
    }
}

/// Cuts the `states` of `fold` to the width of `number`.
pub fn narrow(
    stream: &Stream,
    fold: Fold,
    states: Buffer<u8>,
    number: &DataType,
) -> Result<Buffer<u8>> {
    let width = width_of(number);
    if width == fold.width() {
        return Ok(states);
    }
    let out = stream.alloc(states.len() / fold.width() * width)?;
    let states = Numbers { bytes: &states, width: fold.width() };
    stream.resize_integers(states, None, false, Numbers { bytes: &out, width })?;
    Ok(out)
}

pub fn width_of(number: &DataType) -> usize {
    match Layout::of_flat(number) {
        Layout::Fixed { width } => width,
        other => unreachable!("{other:?} are not numbers"),
    }
}

/// The rows that are valid in `value` and true in `mask`, or `None` if that is all of them.
pub fn counted_rows(
    stream: &Stream,
    length: usize,
    value: Option<&Column>,
    mask: Option<&Column>,
) -> Result<Option<Marks>> {
    let [value_validity, mask_validity] = [value, mask].map(|column| column?.validity.as_ref());
    let truth = mask.map(|mask| mask.values.cast());
    if value_validity.is_none() && truth.is_none() {
        return Ok(None);
    }
    let bits = stream.intersect_bits([value_validity, mask_validity, truth.as_ref()], length)?;
    stream.index_bits(&bits).map(Some)
}
