//! Breadth-first search over a table of edges:
//!
//! 1. Edges with a null end are dropped.
//! 2. Sorts number the ids in ascending order, so the smallest parent has the smallest number.
//! 3. More sorts make each vertex's lists of neighbours.
//! 4. One kernel searches level by level (`kernels/bfs.cu`).

mod graph;
mod numbering;
#[cfg(test)]
mod tests;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use self::graph::graph_of;
use self::numbering::number_together;
use super::gather::{Selection, take};
use crate::columns::{Column, Table, upload_column};
use crate::device::Stream;
use crate::device::kernels::{Report, Strategy, Tree};
use crate::error::Result;

/// Which way edges are followed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Direction {
    #[default]
    Out,
    In,
    Both,
}

#[derive(Clone, Debug)]
pub struct Search {
    /// The start vertices, which have the edges' type and no nulls.
    pub starts: ArrayRef,
    pub direction: Direction,
    pub max_depth: usize,
}

impl Search {
    /// The id, depth and parent of each vertex that is reached, in the order of the ids. `edges`
    /// has their sources and their targets.
    pub fn run(
        &self,
        stream: &Stream,
        edges: &Table,
        strategy: Strategy,
    ) -> Result<(Selection, Report)> {
        if self.starts.is_empty() {
            return Ok((Selection { table: edges.head(0), rows: None }, Report::default()));
        }
        let edges = without_nulls(stream, edges)?;
        let [from, to] = if self.direction == Direction::In { [1, 0] } else { [0, 1] };
        let ids =
            [edges.project([from]), edges.project([to]), upload_column(stream, &self.starts)?];
        drop(edges);
        let (ids, [from, to, starts]) = number_together(stream, ids)?;
        let graph = graph_of(stream, from, to, ids.rows, self.direction == Direction::Both)?;
        let (tree, report) = stream.search_graph(&graph, &starts, self.max_depth, strategy)?;
        drop(graph);
        Ok((rows_of(stream, ids, tree)?, report))
    }
}

fn without_nulls(stream: &Stream, edges: &Table) -> Result<Table> {
    let [sources, targets] = [0, 1].map(|end| edges.columns[end].validity.as_ref());
    if sources.is_none() && targets.is_none() {
        return Ok(edges.clone());
    }
    let whole = stream.index_bits(&stream.intersect_bits([sources, targets, None], edges.rows)?)?;
    let mut edges = edges.clone();
    edges.columns.iter_mut().for_each(|column| column.validity = None);
    match whole.positions.len() {
        rows if rows == 0 || rows == edges.rows => Ok(edges.head(rows)),
        _ => take(stream, &edges, &whole.positions),
    }
}

fn rows_of(stream: &Stream, mut ids: Table, tree: Tree) -> Result<Selection> {
    let parents = take(stream, &ids, &tree.parents)?.columns.remove(0);
    ids.columns.push(Column::plain(DataType::Int32, tree.depths.cast()));
    ids.columns.push(Column { validity: Some(tree.has_parent), ..parents });
    Ok(Selection { table: ids, rows: Some(stream.index_bits(&tree.reached)?.positions) })
}
