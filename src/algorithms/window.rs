//! Window functions: one sort makes the partitions segments, and the rest is scans and searches.

use std::ops::RangeInclusive;

use arrow::datatypes::DataType;

use super::aggregate::Aggregate;
use super::fold::Spans;
use super::frame::{Edge, Frame};
use super::gather::Selection;
use super::holistic::over_frames;
use super::sort::{SortKey, partitions_of, sorted_table};
use crate::columns::{Column, Table};
use crate::device::Stream;
use crate::device::kernels::{Beyond, Partitions, Ranking, Words};
use crate::error::Result;

pub enum WindowFunction {
    Ranking(Ranking),
    Framed { start: Edge, end: Edge, aggregate: Aggregate },
}

/// A column of the result.
#[derive(Clone, Copy)]
pub enum WindowOutput {
    Input(usize),
    Function(usize),
}

/// Functions that share a partitioning and an order.
pub struct Window {
    pub partition_by: Vec<SortKey>,
    pub order_by: Vec<SortKey>,
    /// Whether the rows arrive sorted by `partition_by` and `order_by`.
    pub presorted: bool,
    pub functions: Vec<WindowFunction>,
    /// Keeps only the rows for which this column, of UInt64 with no nulls, is in this range.
    pub keep: Option<(WindowOutput, RangeInclusive<u64>)>,
    pub outputs: Vec<WindowOutput>,
}

impl Window {
    pub fn run(&self, stream: &Stream, table: &Table) -> Result<Selection> {
        let keys = [&self.partition_by[..], &self.order_by].concat();
        let Some((on_keys, outputs)) = self.as_rank_filter(&keys) else {
            let keys = if self.presorted { &[] } else { &keys[..] };
            return self.run_sorted(stream, &sorted_table(stream, table, keys)?);
        };
        let mut numbered = table.project(keys.iter().map(|key| key.column));
        let numbers = Selection { table: numbered.clone(), rows: None }.rows(stream)?;
        numbered.columns.push(Column::plain(DataType::UInt32, numbers.cast()));
        let sorted = sorted_table(stream, &numbered, &SortKey::in_turn(&keys))?;
        let kept = on_keys.run_sorted(stream, &sorted)?;
        let rows = match kept.len() {
            0 => kept.rows(stream)?,
            _ => kept.into_table(stream)?.columns[0].values.cast(),
        };
        Ok(Selection { table: table.project(outputs), rows: Some(rows) })
    }

    /// A window that only filters by a rank needs to move no column but its `keys`. This gives such a window
    /// over those keys and a column of row numbers, which is its output, and the input's columns to pass on.
    fn as_rank_filter(&self, keys: &[SortKey]) -> Option<(Window, Vec<usize>)> {
        let Some((WindowOutput::Function(function), range)) = &self.keep else { return None };
        let WindowFunction::Ranking(ranking) = self.functions[*function] else { return None };
        let passed = self.outputs.iter().map(|output| match *output {
            WindowOutput::Input(column) => Some(column),
            WindowOutput::Function(_) => None,
        });
        let passed = passed.collect::<Option<_>>().filter(|_| !self.presorted)?;
        let mut partition_by = SortKey::in_turn(keys);
        let on_keys = Window {
            order_by: partition_by.split_off(self.partition_by.len()),
            partition_by,
            presorted: true,
            functions: vec![WindowFunction::Ranking(ranking)],
            keep: Some((WindowOutput::Function(0), range.clone())),
            outputs: vec![WindowOutput::Input(keys.len())],
        };
        Some((on_keys, passed))
    }

    pub(super) fn run_sorted(&self, stream: &Stream, table: &Table) -> Result<Selection> {
        let peers = self.functions.iter().any(WindowFunction::needs_peers);
        let order_by = peers.then_some(&self.order_by[..]);
        let partitions = partitions_of(stream, table, &self.partition_by, order_by)?;
        self.select(stream, table, &self.evaluate(stream, table, &partitions)?)
    }

    /// The output for the rows of `table`, given each function's column.
    pub(super) fn select(
        &self,
        stream: &Stream,
        table: &Table,
        results: &[Column],
    ) -> Result<Selection> {
        let column = |output: &WindowOutput| match *output {
            WindowOutput::Input(column) => table.columns[column].clone(),
            WindowOutput::Function(function) => results[function].clone(),
        };
        let kept = self.keep.as_ref().map(|(ranks, range)| {
            let ranks = Words::wide(column(ranks).values);
            stream.index_bits(&stream.mark_between(&ranks, range.clone())?)
        });
        let table = Table { rows: table.rows, columns: self.outputs.iter().map(column).collect() };
        Ok(Selection { table, rows: kept.transpose()?.map(|kept| kept.positions) })
    }

    /// Each function's column. Equal frames are found once, and one set is held at a time.
    fn evaluate(
        &self,
        stream: &Stream,
        table: &Table,
        partitions: &Partitions,
    ) -> Result<Vec<Column>> {
        let mut results = vec![None; self.functions.len()];
        for (number, function) in self.functions.iter().enumerate() {
            let frame = match *function {
                _ if results[number].is_some() => continue,
                WindowFunction::Ranking(ranking) => {
                    results[number] = Some(rank(stream, partitions, ranking, Beyond::default())?);
                    continue;
                }
                WindowFunction::Framed { start, end, .. } => Frame { start, end },
            };
            let ranges = frame.find(stream, table, &self.order_by, partitions)?;
            let spans = Spans { ranges: &ranges, heads: &partitions.heads, index: frame.index() };
            for (result, function) in results.iter_mut().zip(&self.functions) {
                if let WindowFunction::Framed { start, end, aggregate } = function
                    && (*start, *end) == (frame.start, frame.end)
                {
                    *result = Some(over_frames(stream, aggregate, table, frame, &spans)?);
                }
            }
        }
        Ok(results.into_iter().flatten().collect())
    }
}

pub fn rank(
    stream: &Stream,
    partitions: &Partitions,
    ranking: Ranking,
    beyond: Beyond,
) -> Result<Column> {
    let is_fraction = matches!(ranking, Ranking::PercentRank | Ranking::CumeDist);
    let data_type = if is_fraction { DataType::Float64 } else { DataType::UInt64 };
    Ok(Column::plain(data_type, stream.rank_rows(partitions, ranking, beyond)?))
}

impl WindowFunction {
    fn needs_peers(&self) -> bool {
        match self {
            WindowFunction::Ranking(ranking) => {
                !matches!(ranking, Ranking::RowNumber | Ranking::Ntile(_))
            }
            &WindowFunction::Framed { start, end, .. } => Frame { start, end }.needs_peers(),
        }
    }
}
