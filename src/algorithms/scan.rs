//! The prefix scan of a column.

use arrow::array::ArrayRef;

use super::fold::{Operand, counted_rows, narrow, sum_of};
use super::gather::pick;
use crate::columns::Column;
use crate::device::Stream;
use crate::device::kernels::{Fold, Prefixes};
use crate::error::Result;

/// How a scan combines values. All of them skip nulls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScanOperator {
    /// Adds integers or decimals, which wrap, or `Float64`. The sum of no values is zero.
    Sum,
    /// The minimum of any type that sorts, with floats in total order. No values give null.
    Min,
    /// The maximum of any type that sorts, with floats in total order. No values give null.
    Max,
    /// The bitwise AND of integers. No values give all bits set.
    BitAnd,
    /// The bitwise OR of integers. No values give zero.
    BitOr,
    /// The bitwise XOR of integers. No values give zero.
    BitXor,
}

/// A prefix scan of a table's only column.
pub struct Scan {
    pub operator: ScanOperator,
    pub prefixes: Prefixes,
    /// The bounds of the segments, ascending from 0 to the number of rows.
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
