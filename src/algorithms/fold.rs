//! Folds of a column: over ranges of rows, and as a prefix scan.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::gather::pick;
use super::limbs::value_limbs;
use crate::columns::{Column, Layout};
use crate::device::kernels::{Fold, Index, Marks, Numbers, Order, Prefixes, Ranges};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Ranges over a sorted table.
pub struct Spans<'a> {
    pub ranges: &'a Ranges,
    /// No range crosses one of these.
    pub heads: &'a Marks,
    /// The cheapest that serves the ranges.
    pub index: Index,
}

/// A column to fold, and the rows of it that count. A binary column holds the fold's own states.
pub struct Operand<'a> {
    pub column: &'a Column,
    pub length: usize,
    /// `None` is all of them.
    pub rows: Option<&'a Marks>,
}

impl Operand<'_> {
    /// The state of each range.
    pub fn fold(&self, stream: &Stream, fold: Fold, spans: &Spans) -> Result<Buffer<u8>> {
        let Spans { ranges, heads, index } = *spans;
        let bytes = self.length * fold.width();
        let states = stream.alloc(if index == Index::Tree { 2 * bytes } else { bytes })?;
        self.lift(stream, fold, &states.slice(0..bytes))?;
        if index == Index::Tree {
            stream.build_tree(fold, &states)?;
        } else {
            let prefixes = Prefixes { backward: index == Index::BackwardScan, exclusive: false };
            stream.scan(fold, &states, Some(&heads.bits), prefixes)?;
        }
        stream.fold_ranges(fold, &states, index, ranges)
    }

    /// Writes each row's own state, which is the identity for rows that do not count.
    pub fn lift(&self, stream: &Stream, fold: Fold, states: &Buffer<u8>) -> Result<()> {
        match fold {
            Fold::FirstByKey(_) => stream.number_rows(self.rows, &states.cast()),
            _ if matches!(self.column.data_type, DataType::FixedSizeBinary(_)) => {
                let words = |bytes| Numbers { bytes, width: 8 };
                stream.resize_integers(words(&self.column.values), None, false, words(states))
            }
            Fold::Moments => stream.lift_moments(&self.column.values, self.rows, states),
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

/// How a scan combines values. All of them skip nulls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScanOperator {
    /// Of integers or decimals, which wrap, or of `Float64`. The sum of no values is zero.
    Sum,
    /// Of any type that sorts, floats in total order. That of no values is null.
    Min,
    /// Like `Min`.
    Max,
    /// Of integers. That of no values has all bits set.
    BitAnd,
    /// Of integers. That of no values is zero.
    BitOr,
    /// Like `BitOr`.
    BitXor,
}

/// A prefix scan of a table's only column.
pub struct Scan {
    pub operator: ScanOperator,
    pub prefixes: Prefixes,
    /// Ascending from 0 to the number of rows.
    pub offsets: Vec<u32>,
    /// One null of the column's type.
    pub null: ArrayRef,
}

impl Scan {
    pub fn run(&self, stream: &Stream, column: &Column, length: usize) -> Result<Column> {
        let rows = counted_rows(stream, length, Some(column), None)?;
        let operand = Operand { column, length, rows: rows.as_ref() };
        let heads = || stream.mark_positions(&stream.write(self.offsets.clone())?, length);
        let heads = (self.offsets.len() > 2).then(heads).transpose()?;
        let scan = |fold: Fold| {
            let states = stream.alloc(length * fold.width())?;
            operand.lift(stream, fold, &states)?;
            stream.scan(fold, &states, heads.as_ref(), self.prefixes).map(|()| states)
        };
        let fold = match self.operator {
            ScanOperator::Sum => sum_of(&column.data_type),
            ScanOperator::BitAnd => Fold::BitAnd,
            ScanOperator::BitOr => Fold::BitOr,
            ScanOperator::BitXor => Fold::BitXor,
            ScanOperator::Min | ScanOperator::Max => {
                let order = operand.order(stream, self.operator == ScanOperator::Max)?;
                return pick(
                    stream,
                    column,
                    length,
                    &scan(Fold::FirstByKey(&order))?.cast(),
                    &self.null,
                );
            }
        };
        let values = narrow(stream, fold, scan(fold)?, &column.data_type)?;
        Ok(Column { values, validity: None, ..column.clone() })
    }
}
