//! Window functions: one sort makes the partitions segments, and the rest is scans and searches.

use std::ops::RangeInclusive;

use arrow::datatypes::DataType;

use super::aggregate::{Aggregate, Spans};
use super::gather::Selection;
use super::limbs::value_limbs;
use super::sort::{SortKey, heads_of, sorted_table};
use crate::columns::{Column, Table};
use crate::device::Stream;
use crate::device::kernels::{Bound, Index, Order, Partitions, Ranking, Words};
use crate::error::Result;

/// One end of a frame. Offsets are negative toward the partition's start.
#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Unbounded,
    Rows(i64),
    /// Runs of peers, so 0 is RANGE's CURRENT ROW too.
    Groups(i64),
    /// RANGE with an offset. Column `target` holds the first order key shifted by it, and is null
    /// where that overflows.
    Values {
        target: usize,
        preceding: bool,
    },
}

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
    /// Whether the rows arrive in that order.
    pub presorted: bool,
    pub functions: Vec<WindowFunction>,
    /// Keeps only the rows for which this column, of UInt64 with no nulls, is in this range.
    pub keep: Option<(WindowOutput, RangeInclusive<u64>)>,
    pub outputs: Vec<WindowOutput>,
}

impl Window {
    pub fn run(&self, stream: &Stream, table: &Table) -> Result<Selection> {
        let keys = [&self.partition_by[..], &self.order_by].concat();
        let table = sorted_table(stream, table, if self.presorted { &[] } else { &keys })?;
        let heads = heads_of(stream, &table, &self.partition_by, None)?;
        let peers = self.functions.iter().any(WindowFunction::needs_peers);
        let peers =
            peers.then(|| heads_of(stream, &table, &self.order_by, Some(&heads))).transpose()?;
        let partitions = Partitions { rows: table.rows, heads, peers };

        let results = self
            .functions
            .iter()
            .map(|function| self.evaluate(stream, &table, &partitions, function));
        let results = results.collect::<Result<Vec<_>>>()?;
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

    fn evaluate(
        &self,
        stream: &Stream,
        table: &Table,
        partitions: &Partitions,
        function: &WindowFunction,
    ) -> Result<Column> {
        match *function {
            WindowFunction::Ranking(ranking) => {
                let is_fraction = matches!(ranking, Ranking::PercentRank | Ranking::CumeDist);
                let data_type = if is_fraction { DataType::Float64 } else { DataType::UInt64 };
                let values = stream.rank_rows(partitions, ranking)?;
                Ok(Column { data_type, values, validity: None, heap: None })
            }
            WindowFunction::Framed { start, end, ref aggregate } => {
                let index = match (start, end) {
                    (Edge::Unbounded, _) => Index::ForwardScan,
                    (_, Edge::Unbounded) => Index::BackwardScan,
                    _ => Index::Tree,
                };
                let start = self.bound(stream, table, start, i64::MIN)?;
                let end = self.bound(stream, table, end, i64::MAX)?;
                let ranges = stream.find_frames(partitions, &start, &end)?;
                aggregate.over(
                    stream,
                    table,
                    &Spans { ranges: &ranges, heads: &partitions.heads, index },
                )
            }
        }
    }

    fn bound(&self, stream: &Stream, table: &Table, edge: Edge, unbounded: i64) -> Result<Bound> {
        Ok(match edge {
            Edge::Unbounded => Bound::Rows(unbounded),
            Edge::Rows(offset) => Bound::Rows(offset),
            Edge::Groups(offset) => Bound::Groups(offset),
            Edge::Values { target, preceding } => {
                let SortKey { column, options } = self.order_by[0];
                let order = |column: usize| {
                    Order::new(
                        stream,
                        value_limbs(&table.columns[column], options.descending),
                        table.rows,
                    )
                };
                let (key, target) = (order(column)?, order(target)?);
                Bound::Values { key, target, preceding, nulls_first: options.nulls_first }
            }
        })
    }
}

impl WindowFunction {
    fn needs_peers(&self) -> bool {
        match self {
            WindowFunction::Ranking(ranking) => {
                !matches!(ranking, Ranking::RowNumber | Ranking::Ntile(_))
            }
            WindowFunction::Framed { start, end, .. } => [start, end]
                .iter()
                .any(|edge| matches!(edge, Edge::Groups(_) | Edge::Values { .. })),
        }
    }
}
