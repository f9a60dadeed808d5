//! An aggregate over *partials*: rows of which each may stand for many of the input's.
//!
//! | Function | What a stretch of rows is condensed to |
//! |---|---|
//! | count, sum, mean, variance, covariance, bits | one row, with the fold's state and a count |
//! | min, max, min by, max by | the row that holds it |
//! | nth | the first n rows that count, or the last |
//! | list, concat, quantile, mode | all the rows that count |
//! | any with DISTINCT | the first row that counts of each value |

use arrow::buffer::{BooleanBuffer, Buffer as HostBytes};
use arrow::datatypes::DataType;

use crate::algorithms::fold::Spans;
use crate::algorithms::frame::{Edge, Frame};
use crate::algorithms::gather::take;
use crate::algorithms::holistic::{lone_copies, over_frames};
use crate::algorithms::sort::partitions_of;
use crate::algorithms::{Aggregate, Function};
use crate::columns::{Column, Table};
use crate::device::kernels::{Fold, Index, Marks, Numbers, Partitions};
use crate::device::{Buffer, Stream};
use crate::error::{Error, Result};

/// A table of partials has some key columns of the input, and then the aggregate's own.
pub struct Partials {
    aggregate: Aggregate,
    keys: Vec<usize>,
    form: Form,
}

/// The aggregate's own columns.
enum Form {
    Counts,
    /// Counts, and states of this fold over values of this type.
    States(Fold<'static>, DataType),
    /// The value, and any key and mask, as this aggregate takes them.
    Rows(Aggregate),
}

/// Which row of a stretch gives its keys to the one row that stands for it.
#[derive(Clone, Copy, PartialEq)]
pub enum KeysFrom {
    First,
    Last,
}

impl Partials {
    /// `input` shows the columns' types.
    pub fn new(aggregate: &Aggregate, keys: Vec<usize>, input: &Table) -> Partials {
        let value_type = aggregate.value.map(|value| &input.columns[value].data_type);
        let form = match value_type.and_then(|value| Some((aggregate.fold(value)?, value))) {
            Some((fold, value_type)) if !aggregate.is_distinct => {
                Form::States(fold, value_type.clone())
            }
            None if matches!(aggregate.function, Function::Count) && !aggregate.is_distinct => {
                Form::Counts
            }
            _ => Form::Rows(aggregate.side_by_side(keys.len())),
        };
        Partials { aggregate: aggregate.clone(), keys, form }
    }

    /// Refuses a partition of more rows than the kernels can divide by.
    pub fn admit(&self, rows: usize) -> Result<()> {
        let is_mean =
            matches!(self.aggregate.function, Function::Mean) && !self.aggregate.is_distinct;
        let of_floats = matches!(self.form, Form::States(Fold::SumFloat, _));
        if is_mean && !of_floats && u32::try_from(rows).is_err() {
            let reason = format!("the GPU averages at most {} decimals or durations", u32::MAX);
            return Err(Error::Unsupported(reason));
        }
        Ok(())
    }

    /// A partial for each row of `input`.
    pub fn lift(&self, stream: &Stream, input: &Table) -> Result<Table> {
        let keys = self.keys.iter().copied();
        if let Form::Rows(_) = self.form {
            return Ok(input.project(keys.chain(self.aggregate.columns())));
        }
        let rows = self.aggregate.counted_rows(stream, input)?;
        let itself = Frame { start: Edge::Rows(0), end: Edge::Rows(0) };
        let itself = itself.find(stream, input, &[], &partitions_of(stream, input, &[], None)?)?;
        let mut partials = input.project(keys);
        partials.columns.push(states(8, stream.count_in_ranges(&itself, rows.as_ref())?.cast()));
        if let Form::States(fold, _) = self.form {
            let lifted = stream.alloc(input.rows * fold.width())?;
            self.aggregate.lift(stream, input, rows.as_ref(), fold, &lifted)?;
            partials.columns.push(states(fold.width(), lifted));
        }
        Ok(partials)
    }

    /// The aggregate's result for each range of `partials`, which are those of `frame`.
    pub fn over(
        &self,
        stream: &Stream,
        partials: &Table,
        frame: Frame,
        spans: &Spans,
    ) -> Result<Column> {
        if let Form::Rows(aggregate) = &self.form {
            return over_frames(stream, aggregate, partials, frame, spans);
        }
        let mut folded = self.fold(stream, partials, spans)?.into_iter().map(|own| own.values);
        let counts = folded.next().expect("the counts come first");
        match (&self.form, folded.next()) {
            (Form::States(fold, value_type), Some(states)) => {
                self.aggregate.finish(stream, value_type, *fold, states, &counts.cast())
            }
            _ => Ok(self.aggregate.column(counts)),
        }
    }

    /// Few partials, but at least one, for each stretch between two of `cuts`, which ascend. Rows
    /// outside them all are dropped.
    pub fn condense(
        &self,
        stream: &Stream,
        partials: &Table,
        cuts: &[u32],
        keys_from: KeysFrom,
    ) -> Result<Table> {
        let positions = [&[0], cuts, &[partials.rows as u32]].concat();
        let heads = stream.mark_positions(&stream.write(positions)?, partials.rows)?;
        let heads = stream.index_bits(&heads)?;
        let stretches = Partitions { rows: partials.rows, heads, peers: None };
        let dropped = usize::from(cuts[0] > 0);
        let ranges = stream.list_ranges(&stretches)?.slice(dropped..dropped + cuts.len() - 1);
        let spans = Spans { ranges: &ranges, heads: &stretches.heads, index: Index::ForwardScan };

        let mut rows: Vec<_> = match keys_from {
            KeysFrom::First => cuts[..cuts.len() - 1].to_vec(),
            KeysFrom::Last => cuts[1..].iter().map(|end| end - 1).collect(),
        };
        if let Form::Rows(aggregate) = &self.form {
            rows.extend(deciding_rows(stream, aggregate, partials, cuts, &spans)?);
            rows.sort_unstable();
            rows.dedup();
            return take(stream, partials, &stream.write(rows)?);
        }
        let keys = partials.project(0..self.keys.len());
        let mut condensed = take(stream, &keys, &stream.write(rows)?)?;
        condensed.columns.extend(self.fold(stream, partials, &spans)?);
        Ok(condensed)
    }

    /// The counts of each range, and any states.
    fn fold(&self, stream: &Stream, partials: &Table, spans: &Spans) -> Result<Vec<Column>> {
        let own = if let Form::States(fold, _) = self.form { Some(fold) } else { None };
        let folds = [Fold::Sum64].into_iter().chain(own).zip(&partials.columns[self.keys.len()..]);
        let folded = folds.map(|(fold, column)| {
            let copy = |to: &Buffer<u8>| {
                let [from, to] = [&column.values, to].map(|bytes| Numbers { bytes, width: 8 });
                stream.resize_integers(from, None, false, to)
            };
            Ok(states(fold.width(), spans.fold(stream, fold, partials.rows, copy)?))
        });
        folded.collect()
    }
}

fn states(width: usize, values: Buffer<u8>) -> Column {
    Column::plain(DataType::FixedSizeBinary(width as i32), values)
}

/// The rows of each stretch without which `aggregate` could have another result.
fn deciding_rows(
    stream: &Stream,
    aggregate: &Aggregate,
    table: &Table,
    cuts: &[u32],
    spans: &Spans,
) -> Result<Vec<u32>> {
    let counted = match aggregate.is_distinct {
        true => {
            let firsts = lone_copies(stream, aggregate, table, spans.heads, false)?;
            Some(
                stream
                    .index_bits(&stream.intersect_bits([Some(&firsts), None, None], table.rows)?)?,
            )
        }
        false => aggregate.counted_rows(stream, table)?,
    };
    let n = match aggregate.function {
        Function::Min | Function::Max | Function::MinBy | Function::MaxBy => {
            let extremes = aggregate.extremes(stream, table, counted.as_ref(), spans)?;
            let extremes = stream.read(&extremes)?.into_iter();
            return Ok(extremes.filter(|row| (*row as usize) < table.rows).collect());
        }
        Function::Nth(n) => n,
        _ => i64::MAX,
    };
    let (counted, mut rows) = (read_marks(stream, counted.as_ref(), table.rows)?, Vec::new());
    for ends in cuts.windows(2) {
        let stretch = (ends[0]..ends[1]).filter(|row| counted.value(*row as usize));
        match n.unsigned_abs() as usize {
            most if n < 0 => rows.extend(stretch.rev().take(most)),
            most => rows.extend(stretch.take(most)),
        }
    }
    Ok(rows)
}

/// The first `length` of `marks`, where `None` marks everything.
pub fn read_marks(stream: &Stream, marks: Option<&Marks>, length: usize) -> Result<BooleanBuffer> {
    let Some(marks) = marks else { return Ok(BooleanBuffer::new_set(length)) };
    Ok(BooleanBuffer::new(HostBytes::from_vec(stream.read(&marks.bits)?), 0, length))
}
