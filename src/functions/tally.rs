//! The rows of one group or frame, as bytes that compare in the order in which they are picked.

use std::collections::BTreeMap;

use crate::device::kernels::discrete_rank;

/// Which row of a tally is picked.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// The first row. The others are kept only if rows may be retracted.
    First {
        retracts: bool,
    },
    /// The first of the rows that have the most copies.
    Mode,
    Percentile {
        fraction: f64,
        is_distinct: bool,
    },
}

/// How many copies there are of each row.
#[derive(Debug, Default)]
pub struct Tally {
    copies: BTreeMap<Box<[u8]>, usize>,
    row_bytes: usize,
}

impl Tally {
    pub fn add(&mut self, row: &[u8], copies: usize, rule: Rule) {
        if let (Rule::First { retracts: false }, Some(first)) = (rule, self.copies.first_entry()) {
            if **first.key() <= *row {
                return;
            }
            self.row_bytes -= first.remove_entry().0.len();
        }
        if let Some(known) = self.copies.get_mut(row) {
            *known += copies;
        } else {
            self.copies.insert(row.into(), copies);
            self.row_bytes += row.len();
        }
    }

    /// Takes away one copy of `row`.
    pub fn retract(&mut self, row: &[u8]) {
        match self.copies.get_mut(row) {
            Some(copies @ 2..) => *copies -= 1,
            _ => self.row_bytes -= self.copies.remove(row).map_or(0, |_| row.len()),
        }
    }

    /// Each row in order, with its number of copies.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = (&[u8], usize)> + Clone {
        self.copies.iter().map(|(row, copies)| (&**row, *copies))
    }

    pub fn pick(&self, rule: Rule) -> Option<&[u8]> {
        let mut rows = self.rows();
        let picked = match rule {
            Rule::First { .. } => rows.next(),
            Rule::Mode => rows.rev().max_by_key(|(_, copies)| *copies),
            Rule::Percentile { fraction, is_distinct } => {
                let weight = |copies| if is_distinct { 1 } else { copies };
                let values = rows.clone().map(|(_, copies)| weight(copies)).sum();
                let (rank, mut passed) = (discrete_rank(fraction, values), 0);
                rows.find(|(_, copies)| {
                    passed += weight(*copies);
                    passed > rank
                })
            }
        };
        picked.map(|(row, _)| row)
    }

    /// About how much of the heap the tally takes. A node of the tree has room for 11 entries, and is
    /// at least half full unless it is the only one.
    pub fn size(&self) -> usize {
        let slots = if self.copies.is_empty() { 0 } else { (2 * self.copies.len()).max(11) };
        self.row_bytes + slots * size_of::<(Box<[u8]>, usize)>()
    }
}
