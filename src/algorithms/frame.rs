//! A window function's frame, and the range of rows that it gives each row.

use super::limbs::{value_limbs, with_one_zero};
use super::sort::SortKey;
use crate::columns::Table;
use crate::device::Stream;
use crate::device::kernels::{Bound, Index, Order, Partitions, Ranges};
use crate::error::Result;

/// One end of a frame. Offsets are negative toward the partition's start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edge {
    Unbounded,
    Rows(i64),
    /// An offset in runs of peers, so 0 is RANGE's CURRENT ROW too.
    Groups(i64),
    /// RANGE with an offset. Column `target` holds the first order key shifted by it, and is null
    /// where that overflows.
    Values {
        target: usize,
        preceding: bool,
        /// How far a row's target can lie before an earlier row's, as at a month's end. It is 0
        /// unless the key is a timestamp, and is in the key's units.
        setback: u64,
    },
}

impl Edge {
    pub fn needs_peers(self) -> bool {
        matches!(self, Edge::Groups(_) | Edge::Values { .. })
    }

    /// How many of the `rows` beyond this edge of one frame a setback may bring within that of
    /// another. `key_of` numbers those rows from the nearest on.
    pub fn margin<E>(
        self,
        rows: usize,
        key_of: impl Fn(usize) -> Result<Option<i64>, E>,
    ) -> Result<usize, E> {
        let (Edge::Values { setback: setback @ 1.., .. }, 1..) = (self, rows) else { return Ok(0) };
        let Some(nearest) = key_of(0)? else { return Ok(0) };
        let (mut within, mut beyond) = (1, rows);
        while within < beyond {
            let middle = within.midpoint(beyond);
            match key_of(middle)?.is_some_and(|key| key.abs_diff(nearest) <= setback) {
                true => within = middle + 1,
                false => beyond = middle,
            }
        }
        Ok(within)
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub start: Edge,
    pub end: Edge,
}

impl Frame {
    pub fn needs_peers(self) -> bool {
        self.start.needs_peers() || self.end.needs_peers()
    }

    /// Whether every row's frame is its whole partition.
    pub fn is_whole(self) -> bool {
        (self.start, self.end) == (Edge::Unbounded, Edge::Unbounded)
    }

    /// The cheapest index that serves this frame's ranges.
    pub fn index(self) -> Index {
        match (self.start, self.end) {
            (Edge::Unbounded, _) => Index::ForwardScan,
            (_, Edge::Unbounded) => Index::BackwardScan,
            _ => Index::Tree,
        }
    }

    /// The range of each row of a sorted table.
    pub fn find(
        self,
        stream: &Stream,
        table: &Table,
        order_by: &[SortKey],
        partitions: &Partitions,
    ) -> Result<Ranges> {
        let bound = |edge, unbounded| -> Result<Bound> {
            Ok(match edge {
                Edge::Unbounded => Bound::Rows(unbounded),
                Edge::Rows(offset) => Bound::Rows(offset),
                Edge::Groups(offset) => Bound::Groups(offset),
                Edge::Values { target, preceding, .. } => {
                    let SortKey { column, options } = order_by[0];
                    let order = |column: usize| {
                        let limbs = value_limbs(&table.columns[column], options.descending);
                        Order::new(stream, with_one_zero(limbs), table.rows)
                    };
                    let (key, target) = (order(column)?, order(target)?);
                    Bound::Values { key, target, preceding, nulls_first: options.nulls_first }
                }
            })
        };
        stream.find_frames(partitions, &bound(self.start, i64::MIN)?, &bound(self.end, i64::MAX)?)
    }
}
