//! A window function's frame, and the range of rows that it gives each row.

use super::limbs::value_limbs;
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
    /// Runs of peers, so 0 is RANGE's CURRENT ROW too.
    Groups(i64),
    /// RANGE with an offset. Column `target` holds the first order key shifted by it, and is null
    /// where that overflows.
    Values {
        target: usize,
        preceding: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub start: Edge,
    pub end: Edge,
}

impl Frame {
    pub fn needs_peers(self) -> bool {
        let by_peers = |edge| matches!(edge, Edge::Groups(_) | Edge::Values { .. });
        by_peers(self.start) || by_peers(self.end)
    }

    /// The cheapest that serves its ranges.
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
                Edge::Values { target, preceding } => {
                    let SortKey { column, options } = order_by[0];
                    let order = |column: usize| {
                        let limbs = value_limbs(&table.columns[column], options.descending);
                        Order::new(stream, limbs, table.rows)
                    };
                    let (key, target) = (order(column)?, order(target)?);
                    Bound::Values { key, target, preceding, nulls_first: options.nulls_first }
                }
            })
        };
        stream.find_frames(partitions, &bound(self.start, i64::MIN)?, &bound(self.end, i64::MAX)?)
    }
}
