//! Functions of a range of rows. A window's ranges are its frames, and GROUP BY's are its groups.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::fold::{Operand, Spans, counted_rows, narrow, width_of};
use super::gather::pick;
use super::integer_sums;
use super::limbs::value_limbs;
use super::sort::{SortKey, equality};
use crate::columns::{Column, Layout, Table};
use crate::device::kernels::{
    Bivariate, Elements, Fold, Marks, Numbers, Order, Quantile, Ranges, RankedRanges, Words,
};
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
    /// The value of the row with the least [`Aggregate::key`]. A tie goes to the least value.
    MinBy,
    /// The value of the row with the greatest key. A tie goes to the least value.
    MaxBy,
    BitAnd,
    BitOr,
    BitXor,
    Variance {
        sample: bool,
        root: bool,
    },
    /// A statistic of pairs of `Float64`, in which the value is y and the [`Aggregate::key`] is x.
    Bivariate(Bivariate),
    /// The n-th value, counting from 1, or from the end if n is negative.
    Nth(i64),
    Quantile(Quantile),
    /// The most frequent value. A tie goes to the least, or if `descending` to the greatest.
    Mode {
        descending: bool,
    },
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
    /// The column by which `MinBy` and `MaxBy` pick a row, or the second of a pair. The mask must
    /// leave out its nulls.
    pub key: Option<usize>,
    pub skips_nulls: bool,
    /// Whether only one copy of each value counts.
    pub is_distinct: bool,
    /// A boolean column. Only the rows in which it is true count.
    pub mask: Option<usize>,
    /// One flat value: the result where no row counts. It also gives the result's type.
    pub otherwise: ArrayRef,
}

impl Aggregate {
    /// Whether the aggregate needs its values sorted, since no state of fixed size stands for them.
    pub fn is_holistic(&self) -> bool {
        self.is_distinct || matches!(self.function, Function::Quantile(_) | Function::Mode { .. })
    }

    /// The columns that the aggregate reads.
    pub fn columns(&self) -> impl Iterator<Item = usize> + use<> {
        [self.value, self.key, self.mask].into_iter().flatten()
    }

    /// The same aggregate over another table, which has its columns at these `positions`.
    pub fn renumbered(&self, mut positions: impl FnMut(usize) -> usize) -> Aggregate {
        let [value, key, mask] = [self.value, self.key, self.mask].map(|it| it.map(&mut positions));
        Aggregate { value, key, mask, ..self.clone() }
    }

    /// The same aggregate over a table that has its [`Self::columns`] in a row, from `first` on.
    pub(super) fn side_by_side(&self, first: usize) -> Aggregate {
        let mut positions = first..;
        self.renumbered(|_| positions.next().expect("the range has no end"))
    }

    /// The result for each range. For a holistic aggregate, each range must be a whole segment that
    /// is sorted by the value, and ascends unless the aggregate concatenates.
    pub fn over(&self, stream: &Stream, table: &Table, spans: &Spans) -> Result<Column> {
        let rows = match self.is_distinct {
            true => Some(self.first_copies(stream, table, spans.heads)?),
            false => self.counted_rows(stream, table)?,
        };
        let (rows, ranges) = (rows.as_ref(), spans.ranges);
        let counts = || stream.count_in_ranges(ranges, rows);
        let Some(value) = self.value.filter(|_| !matches!(self.function, Function::Count)) else {
            return Ok(self.column(counts()?.cast()));
        };

        let column = &table.columns[value];
        let operand = Operand { column, length: table.rows, rows };
        let picked = |numbers| self.picked(stream, table, &numbers);
        let concatenated = |separator| {
            let [views, heap] = concat_elements(stream, &operand, ranges, separator)?;
            Result::<_>::Ok(Column { heap: Some(heap), ..self.column(views) })
        };
        let results = match &self.function {
            Function::Nth(n) => return picked(stream.find_nth(ranges, rows, *n)?),
            Function::Min | Function::Max | Function::MinBy | Function::MaxBy => {
                return picked(self.extremes(stream, table, rows, spans)?);
            }
            Function::Mode { descending } => {
                let firsts = self.first_copies(stream, table, spans.heads)?;
                let scores = stream.score_runs(table.rows, rows, &firsts, *descending)?;
                let column = &Column::plain(DataType::UInt64, scores.cast());
                let order = Order::new(stream, value_limbs(column, true), table.rows)?;
                let runs = Operand { column, length: table.rows, rows: Some(&firsts) };
                return picked(runs.fold(stream, Fold::FirstByKey(&order), spans)?.cast());
            }
            Function::Quantile(quantile) => {
                let ranked = RankedRanges { ranges, rows, ranks: None };
                return self.quantiles(stream, table, &ranked, *quantile);
            }
            Function::List => concatenated(None)?,
            Function::Concat { separator } => concatenated(Some(separator))?,
            _ => {
                let fold = self.fold(&column.data_type).expect("all other functions fold");
                let lift = |states: &_| self.lift(stream, table, rows, fold, states);
                let states = spans.fold(stream, fold, table.rows, lift)?;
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

    /// The first counted row of each value in each segment. The segments are sorted by the value.
    pub(super) fn first_copies(
        &self,
        stream: &Stream,
        table: &Table,
        heads: &Marks,
    ) -> Result<Marks> {
        let rows = self.counted_rows(stream, table)?;
        let key = equality(stream, table, &[self.by_value()])?;
        stream.index_bits(&stream.mark_first_copies(&key, table.rows, rows.as_ref(), heads)?)
    }

    /// The key that sorts the values of an aggregate that has some.
    pub fn by_value(&self) -> SortKey {
        SortKey::ascending(self.value.expect("only a count of rows has no value"))
    }

    /// The row that holds each range's minimum or maximum among `rows`, or `NO_ROW`.
    pub(super) fn extremes(
        &self,
        stream: &Stream,
        table: &Table,
        rows: Option<&Marks>,
        spans: &Spans,
    ) -> Result<Buffer<u32>> {
        let column = &table.columns[self.by_value().column];
        let descending = matches!(self.function, Function::Max | Function::MaxBy);
        let limbs = match self.key {
            Some(key) => {
                [value_limbs(&table.columns[key], descending), value_limbs(column, false)].concat()
            }
            None => value_limbs(column, descending),
        };
        let order = Order::new(stream, limbs, table.rows)?;
        let operand = Operand { column, length: table.rows, rows };
        Ok(operand.fold(stream, Fold::FirstByKey(&order), spans)?.cast())
    }

    pub(super) fn quantiles(
        &self,
        stream: &Stream,
        table: &Table,
        ranked: &RankedRanges,
        quantile: Quantile,
    ) -> Result<Column> {
        if let Quantile::Discrete { fraction, descending } = quantile {
            let found = stream.find_discrete_quantiles(ranked, fraction, descending)?;
            return self.picked(stream, table, &found);
        }
        let Column { values, data_type, .. } = &table.columns[self.by_value().column];
        let values = Numbers { bytes: values, width: width_of(data_type) };
        let results = stream.find_quantiles(ranked, values, data_type.is_floating(), quantile)?;
        let counts = stream.count_in_ranges(ranked.ranges, ranked.rows)?;
        self.null_where_too_few(stream, self.column(results), &counts)
    }

    /// The values of the listed `rows` as a column of results.
    fn picked(&self, stream: &Stream, table: &Table, rows: &Buffer<u32>) -> Result<Column> {
        let column = &table.columns[self.by_value().column];
        let column = pick(stream, column, table.rows, rows, &self.otherwise)?;
        Ok(Column { data_type: self.otherwise.data_type().clone(), ..column })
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
            Function::Bivariate(_) => Fold::Comoments,
            _ => return None,
        })
    }

    /// Writes each row's own state of [`Self::fold`], which is the identity for any but `rows`.
    pub(super) fn lift(
        &self,
        stream: &Stream,
        table: &Table,
        rows: Option<&Marks>,
        fold: Fold,
        states: &Buffer<u8>,
    ) -> Result<()> {
        let column = &table.columns[self.by_value().column];
        match self.key.map(|key| &table.columns[key]) {
            Some(second) => stream.lift_comoments([&column.values, &second.values], rows, states),
            None => Operand { column, length: table.rows, rows }.lift(stream, fold, states),
        }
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
            Function::Bivariate(function) => {
                let (results, defined) = stream.bivariates(&states, function)?;
                return self.null_where_too_few(stream, self.column(results), &defined);
            }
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
