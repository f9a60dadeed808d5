//! Functions of a range of rows. A window's ranges are its frames, and GROUP BY's are its groups.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, i256};
use arrow::error::ArrowError;

use super::fold::{Operand, counted_rows, width_of};
use super::gather::pick;
use crate::columns::{Column, Layout, Table};
use crate::device::kernels::{Elements, Fold, Index, Marks, Numbers, Quantile, Ranges, Words};
use crate::device::{Buffer, Stream};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub enum Function {
    Count,
    /// Of `Float64`, or of integers that wrap in their own width.
    Sum,
    /// Of `Float64`, decimals or durations.
    Mean,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    Variance {
        sample: bool,
        root: bool,
    },
    /// Counting from 1, or from the end if negative.
    Nth(i64),
    /// The values of each range must ascend.
    Quantile(Quantile),
    /// As [`Carrier::Elements`](crate::columns::Carrier::Elements).
    List,
    Join {
        separator: String,
    },
}

pub struct Aggregate {
    pub function: Function,
    /// Only `Count` may have none.
    pub value: Option<usize>,
    pub skips_nulls: bool,
    /// A boolean column, without whose truth a row does not count.
    pub mask: Option<usize>,
    /// One flat value: the result where no row counts. It also gives the result's type.
    pub otherwise: ArrayRef,
}

/// Ranges over a sorted table.
pub struct Spans<'a> {
    pub ranges: &'a Ranges,
    /// No range crosses one of these.
    pub heads: &'a Marks,
    /// The cheapest that serves the ranges.
    pub index: Index,
}

impl Aggregate {
    /// The result for each range.
    pub fn over(&self, stream: &Stream, table: &Table, spans: &Spans) -> Result<Column> {
        let [value, mask] = [self.value, self.mask].map(|index| Some(&table.columns[index?]));
        let rows = counted_rows(stream, table.rows, value.filter(|_| self.skips_nulls), mask)?;
        let (rows, ranges) = (rows.as_ref(), spans.ranges);
        let data_type = self.otherwise.data_type().clone();
        let counts = || stream.count_in_ranges(ranges, rows);
        let Some(column) = value.filter(|_| !matches!(self.function, Function::Count)) else {
            return Ok(Column { data_type, values: counts()?.cast(), validity: None, heap: None });
        };

        let operand = Operand { column, length: table.rows, rows };
        let fold = |fold: Fold| operand.fold(stream, fold, spans.heads, ranges, spans.index);
        let in_own_width = |operator: Fold| operand.narrow(stream, operator, fold(operator)?);
        let picked = |numbers: Buffer<u32>| {
            let column = pick(stream, column, table.rows, &numbers, &self.otherwise)?;
            Ok(Column { data_type: data_type.clone(), ..column })
        };
        let (mut heap, mut counted) = (None, None);
        let mut joined = |separator| {
            let [views, bytes] = join(stream, &operand, ranges, separator)?;
            heap = Some(bytes);
            Result::<_>::Ok(views)
        };
        let values = match &self.function {
            Function::Count => unreachable!("counted above"),
            Function::Nth(n) => return picked(stream.find_nth(ranges, rows, *n)?),
            Function::Min | Function::Max => {
                let order = operand.order(stream, matches!(self.function, Function::Max))?;
                return picked(fold(Fold::FirstByKey(&order))?.cast());
            }
            Function::Sum => in_own_width(operand.sum())?,
            Function::BitAnd => in_own_width(Fold::BitAnd)?,
            Function::BitOr => in_own_width(Fold::BitOr)?,
            Function::BitXor => in_own_width(Fold::BitXor)?,
            Function::Mean => {
                let counts = counted.insert(counts()?);
                mean(stream, &column.data_type, &data_type, fold, counts)?
            }
            Function::Variance { sample, root } => {
                stream.variances(&fold(Fold::Moments)?, *sample, *root)?
            }
            Function::Quantile(quantile) => stream.find_quantiles(
                ranges,
                rows,
                operand.numbers(),
                data_type.is_floating(),
                *quantile,
            )?,
            Function::List => joined(None)?,
            Function::Join { separator } => joined(Some(separator))?,
        };
        let fewest =
            if let Function::Variance { sample: true, .. } = self.function { 2 } else { 1 };
        let counts = counted.map_or_else(counts, Ok)?;
        let validity = stream.mark_between(&Words::wide(counts.cast()), fewest..=u64::MAX)?;
        Ok(Column { data_type, values, validity: Some(validity), heap })
    }
}

fn mean(
    stream: &Stream,
    value_type: &DataType,
    mean_type: &DataType,
    fold: impl Fn(Fold) -> Result<Buffer<u8>>,
    counts: &Buffer<u64>,
) -> Result<Buffer<u8>> {
    if *value_type == DataType::Float64 {
        let sums = fold(Fold::SumFloat)?;
        return stream.float_means(&sums, counts).map(|()| sums);
    }
    let (precision, scale) = precision_and_scale(value_type);
    let (mean_precision, mean_scale) = precision_and_scale(mean_type);
    // As in DataFusion, the sum has 13 digits to spare.
    let sum = if precision <= 25 { Fold::Sum128 } else { Fold::Sum256 };
    let factor = 10_u32.pow((mean_scale - scale) as u32);
    let largest = i256::from(10).wrapping_pow(mean_precision.into()) - i256::ONE;

    let width = width_of(mean_type);
    let (sums, means) = (fold(sum)?, stream.alloc(counts.len() * width)?);
    let (sums, out) =
        (Numbers { bytes: &sums, width: sum.width() }, Numbers { bytes: &means, width });
    if !stream.integer_means(sums, counts, factor, largest.to_le_bytes(), out)? {
        let overflow = format!("Arithmetic Overflow in avg: a result does not fit {mean_type}");
        return Err(ArrowError::ComputeError(overflow).into());
    }
    Ok(means)
}

/// A duration counts as a whole number of 19 digits.
fn precision_and_scale(data_type: &DataType) -> (u8, i8) {
    use DataType::*;
    match *data_type {
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => (precision, scale),
        _ => (19, 0),
    }
}

fn join(
    stream: &Stream,
    operand: &Operand,
    ranges: &Ranges,
    separator: Option<&str>,
) -> Result<[Buffer<u8>; 2]> {
    let Column { values, validity, heap, .. } = operand.column;
    let width = match operand.column.layout() {
        Layout::Fixed { width } => Some(width),
        Layout::Bits | Layout::Strings { .. } => None,
    };
    let elements = Elements {
        rows: operand.rows,
        values,
        validity: validity.as_ref(),
        heap: heap.as_ref(),
        width,
    };
    let too_long =
        || Error::Unsupported("one list or joined string is larger than 2 GiB".to_string());
    stream.join_ranges(&elements, ranges, separator)?.ok_or_else(too_long)
}
