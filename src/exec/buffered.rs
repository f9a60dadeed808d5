//! The rows that a shard has on its device.

use std::collections::{BTreeMap, VecDeque};

use crate::columns::Table;
use crate::cost::weight;
use crate::device::MAX_ROWS;

const PADDING: usize = 64;

pub struct BufferedTable {
    pub source: usize,
    pub table: Table,
    pub bytes: usize,
    /// Whether the table must not be concatenated: it shares its heaps, or is already tagged.
    pub is_apart: bool,
    /// The range of keys that its rows are in, if they have been partitioned.
    pub range: Option<usize>,
}

impl BufferedTable {
    pub fn new(source: usize, table: Table) -> BufferedTable {
        // A small batch is mostly padding.
        let bytes = table.bytes() + table.columns.len() * PADDING;
        BufferedTable { source, bytes, table, is_apart: false, range: None }
    }

    pub fn weight(&self) -> usize {
        weight(self.table.rows, self.bytes)
    }

    /// Splits off the first rows, of about the weight `wanted`, unless that would leave none.
    fn split_front(&mut self, wanted: usize) -> Option<BufferedTable> {
        let all = self.table.rows;
        let share = |of: usize, part: usize, whole: usize| {
            (of as u128 * part as u128 / whole as u128) as usize
        };
        let rows = share(all, wanted, self.weight().max(1));
        let rows = (rows / Table::CUT_ROWS).max(1) * Table::CUT_ROWS;
        (self.weight() > wanted && rows < all).then(|| {
            let (table, bytes) = (self.table.slice(0..rows), share(self.bytes, rows, all));
            (self.table, self.bytes) = (self.table.slice(rows..all), self.bytes - bytes);
            self.is_apart = true;
            BufferedTable { table, bytes, ..*self }
        })
    }
}

/// A shard's tables, in the order of their arrival.
#[derive(Default)]
pub struct Buffered {
    parts: VecDeque<BufferedTable>,
    pub rows: usize,
    pub bytes: usize,
    pub arrived_at_last_compaction: usize,
    /// The groups that the last merge of states has left.
    pub merged_groups: usize,
}

impl Buffered {
    pub fn only(table: Table) -> Buffered {
        let mut buffered = Buffered::default();
        buffered.push(BufferedTable::new(0, table));
        buffered
    }

    pub fn weight(&self) -> usize {
        weight(self.rows, self.bytes)
    }

    pub fn can_concatenate(&self) -> bool {
        self.rows <= MAX_ROWS && !self.parts.iter().any(|part| part.is_apart)
    }

    pub fn parts(&self) -> &VecDeque<BufferedTable> {
        &self.parts
    }

    /// Returns the tables ordered by source, and by arrival within a source.
    pub fn by_source(&self) -> Vec<&BufferedTable> {
        let mut parts: Vec<_> = self.parts.iter().collect();
        parts.sort_by_key(|part| part.source);
        parts
    }

    /// The table with the most rows, which is the best sample of all. There must be one.
    pub fn largest(&self) -> &Table {
        let tables = self.parts.iter().map(|part| &part.table);
        tables.max_by_key(|table| table.rows).expect("rows are buffered")
    }

    /// The tables of each range in turn, as [`Self::by_source`] orders them, unless some are in no range.
    pub fn by_range(&self) -> Option<Vec<Vec<Table>>> {
        let mut ranges = BTreeMap::<_, Vec<_>>::new();
        for part in self.by_source() {
            ranges.entry(part.range?).or_default().push(part.table.clone());
        }
        Some(ranges.into_values().collect())
    }

    pub fn push(&mut self, part: BufferedTable) {
        (self.rows, self.bytes) = (self.rows + part.table.rows, self.bytes + part.bytes);
        self.parts.push_back(part);
    }

    /// Takes the earliest rows, up to about the weight `wanted`. The buffer must not be empty.
    pub fn take_front(&mut self, wanted: usize) -> Buffered {
        let mut front = Buffered::default();
        if let Some(part) = self.parts[0].split_front(wanted).or_else(|| self.parts.pop_front()) {
            front.push(part);
        }
        while let Some(part) = self.parts.pop_front_if(|part| {
            let together = weight(front.rows + part.table.rows, front.bytes + part.bytes);
            together <= wanted && !part.is_apart && !front.parts[0].is_apart
        }) {
            front.push(part);
        }
        (self.rows, self.bytes) = (self.rows - front.rows, self.bytes - front.bytes);
        front
    }

    pub fn put_back(&mut self, front: Buffered) {
        std::mem::replace(self, front).parts.into_iter().for_each(|part| self.push(part));
    }
}
