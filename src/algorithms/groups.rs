//! GROUP BY for aggregates that need their group's rows in order. Sorting by the group's keys and
//! then by an aggregate's own makes each group a sorted segment, at the same place for any of them.

use super::aggregate::{Aggregate, Function};
use super::fold::Spans;
use super::gather::{Selection, take};
use super::sort::{SortKey, partitions_of, sorted_table};
use crate::columns::{Column, Table};
use crate::device::Stream;
use crate::device::kernels::Index;
use crate::error::Result;

pub struct Groups {
    pub keys: Vec<SortKey>,
    /// The aggregates, each with the order that it needs within a group.
    pub aggregates: Vec<(Vec<SortKey>, Aggregate)>,
    /// The output columns, as positions among the keys followed by the aggregates.
    pub outputs: Vec<usize>,
}

impl Groups {
    pub fn run(&self, stream: &Stream, table: &Table) -> Result<Selection> {
        // Longest first, since a sort serves every order that its own begins with.
        let mut pending: Vec<_> = self.aggregates.iter().enumerate().collect();
        pending.sort_by_key(|(_, (order, _))| std::cmp::Reverse(order.len()));
        let sort = |order: &[SortKey]| sorted_table(stream, table, &[&self.keys, order].concat());
        let mut order = pending.first().map_or(&[][..], |(_, (order, _))| order);
        let mut sorted = sort(order)?;

        let groups = partitions_of(stream, &sorted, &self.keys, None)?;
        let ranges = stream.list_ranges(&groups)?;
        let spans = Spans { ranges: &ranges, heads: &groups.heads, index: Index::ForwardScan };
        let firsts = groups.heads.positions.slice(0..ranges.len());
        let keys = take(stream, &sorted.project(self.keys.iter().map(|key| key.column)), &firsts)?;

        let mut results = Vec::new();
        loop {
            for (number, (_, aggregate)) in
                pending.extract_if(.., |(_, (own, aggregate))| serves(order, own, aggregate))
            {
                results.push((number, aggregate.over(stream, &sorted, &spans)?));
            }
            let Some((_, (next, _))) = pending.first() else { break };
            drop(sorted);
            (order, sorted) = (next, sort(next)?);
        }
        results.sort_by_key(|(number, _)| *number);
        Ok(self.select(keys, results.into_iter().map(|(_, column)| column)))
    }

    /// The output for the groups that have these `keys`, given each aggregate's column.
    pub(super) fn select(
        &self,
        mut keys: Table,
        results: impl IntoIterator<Item = Column>,
    ) -> Selection {
        keys.columns.extend(results);
        Selection { table: keys.project(self.outputs.iter().copied()), rows: None }
    }
}

/// Whether rows sorted by `order` will do for an aggregate whose own is `own`. With none, one that
/// shows the order of its rows gets them as they arrived, as it does on the CPU.
pub fn serves(order: &[SortKey], own: &[SortKey], aggregate: &Aggregate) -> bool {
    match aggregate.function {
        Function::Nth(_) | Function::List | Function::Concat { .. } if own.is_empty() => {
            order.is_empty()
        }
        _ => order.starts_with(own),
    }
}
