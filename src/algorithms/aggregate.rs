//! Functions of a range of rows. A window's ranges are its frames, and GROUP BY's are its groups.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::fold::{Operand, Spans, counted_rows, narrow};
use super::gather::pick;
use super::integer_sums;
use crate::columns::{Column, Layout, Table};
use crate::device::kernels::{Elements, Fold, Marks, Quantile, Ranges, Words};
use crate::device::{Buffer, Stream};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub enum Function {
    Count,
    /// Sums `Float64` or integers. A sum of integers that does not fit its type is an error.
    Sum,
    /// Averages `Float64`, decimals or durations.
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
    /// The n-th value, counting from 1, or from the end if n is negative.
    Nth(i64),
    /// The values of each range must ascend.
    Quantile(Quantile),
    /// Builds lists in the format of [`Elements`](crate::columns::ColumnEncoding::Elements).
    List,
    Concat {
        separator: String,
    },
}

#[derive(Clone)]
pub struct Aggregate {
    pub function: Function,
    /// The column to aggregate. Only `Count` may have none.
    pub value: Option<usize>,
    pub skips_nulls: bool,
    /// A boolean column. Only the rows in which it is true count.
    pub mask: Option<usize>,
    /// One flat value: the result where no row counts. It also gives the result's type.
    pub otherwise: ArrayRef,
}

impl Aggregate {
    /// The result for each range.
    pub fn over(&self, stream: &Stream, table: &Table, spans: &Spans) -> Result<Column> {
        let rows = self.counted_rows(stream, table)?;
        let (rows, ranges) = (rows.as_ref(), spans.ranges);
        let counts = || stream.count_in_ranges(ranges, rows);
        let Some(value) = self.value.filter(|_| !matches!(self.function, Function::Count)) else {
            return Ok(self.column(counts()?.cast()));
        };

        let column = &table.columns[value];
        let operand = Operand { column, length: table.rows, rows };
        let picked = |numbers: Buffer<u32>| {
            let column = pick(stream, column, table.rows, &numbers, &self.otherwise)?;
            Ok(Column { data_type: self.otherwise.data_type().clone(), ..column })
        };
        let concatenated = |separator| {
            let [views, heap] = concat_elements(stream, &operand, ranges, separator)?;
            Result::<_>::Ok(Column { heap: Some(heap), ..self.column(views) })
        };
        let results = match &self.function {
            Function::Nth(n) => return picked(stream.find_nth(ranges, rows, *n)?),
            Function::Min | Function::Max => {
                return picked(self.extremes(stream, &operand, spans)?);
            }
            Function::Quantile(quantile) => {
                let (values, is_float) = (operand.numbers(), column.data_type.is_floating());
                self.column(stream.find_quantiles(ranges, rows, values, is_float, *quantile)?)
            }
            Function::List => concatenated(None)?,
            Function::Concat { separator } => concatenated(Some(separator))?,
            _ => {
                let fold = self.fold(&column.data_type).expect("all other functions fold");
                let states = operand.fold(stream, fold, spans)?;
                return self.finish(stream, &column.data_type, fold, states, &counts()?);
            }
        };
        self.null_where_too_few(stream, results, &counts()?)
    }

    /// The rows that the aggregate counts, or `None` if it counts all of them.
    pub(super) fn counted_rows(&self, stream: &Stream, table: &Table) -> Result<Option<Marks>> {
        let [value, mask] = [self.value, self.mask].map(|index| Some(&table.columns[index?]));
        counted_rows(stream, table.rows, value.filter(|_| self.skips_nulls), mask)
    }

    /// The row that holds each range's minimum or maximum, or `NO_ROW`.
    pub(super) fn extremes(
        &self,
        stream: &Stream,
        operand: &Operand,
        spans: &Spans,
    ) -> Result<Buffer<u32>> {
        let order = operand.order(stream, matches!(self.function, Function::Max))?;
        Ok(operand.fold(stream, Fold::FirstByKey(&order), spans)?.cast())
    }

    /// How values of `value_type` combine, unless the function counts, picks or concatenates rows.
    pub(super) fn fold(&self, value_type: &DataType) -> Option<Fold<'static>> {
        Some(match self.function {
            Function::Sum | Function::Mean if *value_type == DataType::Float64 => Fold::SumFloat,
            Function::Sum | Function::Mean => integer_sums::fold_for(value_type),
            Function::BitAnd => Fold::BitAnd,
            Function::BitOr => Fold::BitOr,
            Function::BitXor => Fold::BitXor,
            Function::Variance { .. } => Fold::Moments,
            _ => return None,
        })
    }

    /// The results for `states` of [`Self::fold`], each of which is of that many values.
    pub(super) fn finish(
        &self,
        stream: &Stream,
        value_type: &DataType,
        fold: Fold,
        states: Buffer<u8>,
        counts: &Buffer<u64>,
    ) -> Result<Column> {
        let values = match self.function {
            Function::Mean if *value_type == DataType::Float64 => {
                stream.float_means(&states, counts).map(|()| states)?
            }
            Function::Sum | Function::Mean if *value_type != DataType::Float64 => {
                let counts = matches!(self.function, Function::Mean).then_some(counts);
                let result_type = self.otherwise.data_type();
                integer_sums::finish(stream, &states, counts, value_type, result_type)?
            }
            Function::Variance { sample, root } => stream.variances(&states, sample, root)?,
            _ => narrow(stream, fold, states, value_type)?,
        };
        self.null_where_too_few(stream, self.column(values), counts)
    }

    /// Wraps fixed-width results, none of them null, as a column of the result's type.
    pub(super) fn column(&self, values: Buffer<u8>) -> Column {
        Column::plain(self.otherwise.data_type().clone(), values)
    }

    fn null_where_too_few(
        &self,
        stream: &Stream,
        results: Column,
        counts: &Buffer<u64>,
    ) -> Result<Column> {
        let fewest =
            if let Function::Variance { sample: true, .. } = self.function { 2 } else { 1 };
        let validity = stream.mark_between(&Words::wide(counts.cast()), fewest..=u64::MAX)?;
        Ok(Column { validity: Some(validity), ..results })
    }
}

fn concat_elements(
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
    stream.concat_ranges(&elements, ranges, separator)?.ok_or_else(too_long)
}
