//! GROUP BY for aggregates that need their group's rows in order. Sorting by the group's keys and
//! then by an aggregate's own makes each group a sorted segment, at the same place for any of them.

use super::aggregate::{Aggregate, Function};
use super::fold::Spans;
use super::gather::{Selection, take};
use super::position_or_push;
use super::sort::{SortKey, partitions_of, sorted_columns};
use crate::columns::{Column, Table};
use crate::device::Stream;
use crate::device::kernels::Index;
use crate::error::Result;

pub struct Groups {
    pub keys: Vec<SortKey>,
    /// The aggregates, each with the order that it needs within a group. That of a holistic one
    /// is by its value.
    pub aggregates: Vec<(Vec<SortKey>, Aggregate)>,
    /// The output columns, as positions among the keys followed by the aggregates.
    pub outputs: Vec<usize>,
}

/// One sort by the keys and then by `order`, and the numbers of the aggregates that it serves.
#[derive(Default)]
struct Pass<'a> {
    order: &'a [SortKey],
    aggregates: Vec<usize>,
}

/// The sorted columns of a pass, and its numbered aggregates over them.
struct Sorted {
    table: Table,
    aggregates: Vec<(usize, Aggregate)>,
}

impl Groups {
    pub fn run(&self, stream: &Stream, table: &Table) -> Result<Selection> {
        let mut passes = self.passes().into_iter();
        let first = passes.next().unwrap_or_default();
        let key_columns: Vec<_> = self.keys.iter().map(|key| key.column).collect();
        let mut sorted = self.sort(stream, table, &first, key_columns)?;

        let keys: Vec<_> = (0..self.keys.len()).map(SortKey::ascending).collect();
        let groups = partitions_of(stream, &sorted.table, &keys, None)?;
        let ranges = stream.list_ranges(&groups)?;
        let spans = Spans { ranges: &ranges, heads: &groups.heads, index: Index::ForwardScan };
        let firsts = groups.heads.positions.slice(0..ranges.len());
        let keys = take(stream, &sorted.table.project(0..keys.len()), &firsts)?;

        let mut results = vec![None; self.aggregates.len()];
        loop {
            for (number, aggregate) in &sorted.aggregates {
                results[*number] = Some(aggregate.over(stream, &sorted.table, &spans)?);
            }
            let Some(next) = passes.next() else { break };
            drop(sorted);
            sorted = self.sort(stream, table, &next, Vec::new())?;
        }
        Ok(self.select(keys, results.into_iter().flatten()))
    }

    /// Shares the aggregates out among as few sorts as will do.
    fn passes(&self) -> Vec<Pass<'_>> {
        // Longest first, since a sort serves every order that its own begins with.
        let mut pending: Vec<_> = self.aggregates.iter().enumerate().collect();
        pending.sort_by_key(|(_, (order, _))| std::cmp::Reverse(order.len()));
        let mut passes: Vec<Pass> = Vec::new();
        for (number, (own, aggregate)) in pending {
            match passes.iter_mut().find(|pass| serves(pass.order, own, aggregate)) {
                Some(pass) => pass.aggregates.push(number),
                None => passes.push(Pass { order: own, aggregates: vec![number] }),
            }
        }
        passes
    }

    /// Sorts `columns`, and after them only those others that the aggregates of `pass` read.
    fn sort(
        &self,
        stream: &Stream,
        table: &Table,
        pass: &Pass,
        mut columns: Vec<usize>,
    ) -> Result<Sorted> {
        let mut position_of = |column| position_or_push(&mut columns, column);
        let renumber =
            |number: &usize| (*number, self.aggregates[*number].1.renumbered(&mut position_of));
        let aggregates = pass.aggregates.iter().map(renumber).collect();
        let table = sorted_columns(stream, table, &[&self.keys, pass.order].concat(), columns)?;
        Ok(Sorted { table, aggregates })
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
