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

        let results = self.evaluate(stream, &table, &partitions)?;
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
                    results[number] = Some(rank(stream, partitions, ranking)?);
                    continue;
                }
                WindowFunction::Framed { start, end, .. } => (start, end),
            };
            let index = match frame {
                (Edge::Unbounded, _) => Index::ForwardScan,
                (_, Edge::Unbounded) => Index::BackwardScan,
                _ => Index::Tree,
            };
            let start = self.bound(stream, table, frame.0, i64::MIN)?;
            let end = self.bound(stream, table, frame.1, i64::MAX)?;
            let ranges = stream.find_frames(partitions, &start, &end)?;
            let spans = Spans { ranges: &ranges, heads: &partitions.heads, index };
            for (result, function) in results.iter_mut().zip(&self.functions) {
                if let WindowFunction::Framed { start, end, aggregate } = function
                    && (*start, *end) == frame
                {
                    *result = Some(aggregate.over(stream, table, &spans)?);
                }
            }
        }
        Ok(results.into_iter().flatten().collect())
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

fn rank(stream: &Stream, partitions: &Partitions, ranking: Ranking) -> Result<Column> {
    let is_fraction = matches!(ranking, Ranking::PercentRank | Ranking::CumeDist);
    let data_type = if is_fraction { DataType::Float64 } else { DataType::UInt64 };
    let values = stream.rank_rows(partitions, ranking)?;
    Ok(Column { data_type, values, validity: None, heap: None })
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
