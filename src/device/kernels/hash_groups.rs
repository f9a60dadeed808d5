use std::ops::RangeInclusive;

use zerocopy::FromZeros;

use super::Marks;
use super::abi::{self, KeyLayout};
use crate::device::launch::{Grid, count, for_each, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// One column of a key that is hashed.
#[derive(Clone)]
pub struct KeyColumn {
    pub layout: KeyLayout,
    pub width: usize,
    pub values: Buffer<u8>,
    pub validity: Option<Buffer<u32>>,
    pub heap: Option<Buffer<u8>>,
}

/// The key of each of `rows` rows, in at most `HASH_KEY_COLUMNS` columns.
#[derive(Clone)]
pub struct KeyColumns {
    pub columns: Vec<KeyColumn>,
    pub rows: usize,
}

impl KeyColumns {
    pub(super) fn raw(&self, stream: &Stream) -> abi::KeyColumns {
        let mut raw =
            abi::KeyColumns { count: self.columns.len() as u64, ..FromZeros::new_zeroed() };
        let bitmap_bytes = self.rows.div_ceil(32) * 4;
        for (i, KeyColumn { layout, width, values, validity, heap }) in
            self.columns.iter().enumerate()
        {
            let needed = if *layout == KeyLayout::Bits { bitmap_bytes } else { self.rows * width };
            assert!(values.len() >= needed, "a key has a value for each row");
            assert!(*width == 0 || values.is_aligned_to(super::unit_of(*width)));
            assert!(validity.iter().all(|bits| bits.bytes() >= bitmap_bytes));
            raw.columns[i] = abi::KeyColumn {
                values: stream.address(values),
                validity: stream.address_or_null(validity.as_ref()),
                heap: stream.address_or_null(heap.as_ref()),
                width: count(*width),
                layout: *layout,
            };
        }
        raw
    }
}

/// The groups of rows with equal keys.
pub struct Grouping {
    /// Holds one row of each group, its leader.
    pub(super) table: HashTable,
    pub leaders: Marks,
    /// Each row's leader.
    pub leader_of: Buffer<u32>,
}

pub(super) struct HashTable {
    slots: Buffer<u32>,
    /// The lowest key, if the table is dense.
    lowest: Option<i64>,
}

impl HashTable {
    /// `rows` is the number of rows that the table was made for.
    pub(super) fn raw(&self, stream: &Stream, rows: usize) -> abi::HashTable {
        assert!(self.lowest.is_some() || self.slots.len() > rows, "a search ends at an empty slot");
        abi::HashTable {
            slots: stream.address(&self.slots),
            lowest: self.lowest.unwrap_or(0).cast_unsigned(),
            capacity: count(self.slots.len()),
            row_bits: (usize::BITS - rows.leading_zeros()) as u16,
            is_dense: self.lowest.is_some().into(),
        }
    }
}

impl Stream {
    /// Groups at least one row. `hashes` are those of `keys`, if they are known. Waits for the device.
    pub fn find_groups(&self, keys: &KeyColumns, hashes: Option<&Buffer<u32>>) -> Result<Grouping> {
        self.fill_table(HashTable { slots: self.zeros(2 * keys.rows)?, lowest: None }, keys, hashes)
    }

    /// Like [`Self::find_groups`], with a slot for each integer in `range`, the extremes of the key's one column.
    pub fn find_dense_groups(
        &self,
        keys: &KeyColumns,
        range: &RangeInclusive<i64>,
    ) -> Result<Grouping> {
        assert!(matches!(
            keys.columns[..],
            [KeyColumn { layout: KeyLayout::Fixed, width: 1..=8, .. }]
        ));
        let slots = self.zeros(range.end().abs_diff(*range.start()) as usize + 2)?;
        self.fill_table(HashTable { slots, lowest: Some(*range.start()) }, keys, None)
    }

    fn fill_table(
        &self,
        table: HashTable,
        keys: &KeyColumns,
        hashes: Option<&Buffer<u32>>,
    ) -> Result<Grouping> {
        let rows = keys.rows;
        assert!(hashes.is_none_or(|hashes| hashes.len() == rows));
        let (leader_of, is_leader) = (self.alloc(rows)?, self.alloc(rows / 32 + 1)?);
        let (keys, slots) = (keys.raw(self), table.raw(self, rows));
        let (grid, hashes) = (Grid::threads(rows + 1), self.address_or_null(hashes));
        let (leaders, bits) = (self.address(&leader_of), self.address(&is_leader));
        // SAFETY: the table is empty and has a slot for each key, and each row has a leader and a bit, as has the end.
        unsafe {
            launch!(self, abi::find_leaders, grid, keys, hashes, count(rows), slots, leaders, bits)?
        };
        Ok(Grouping { table, leaders: self.index_bits(&is_leader)?, leader_of })
    }

    /// Makes the first row of each group its leader, which otherwise depends on timing. Waits for the device.
    pub fn lead_by_first_rows(&self, grouping: Grouping) -> Result<Grouping> {
        let rows = grouping.leader_of.len();
        let (firsts, is_leader) = (self.alloc::<u32>(rows)?, self.alloc(rows / 32 + 1)?);
        self.fill(&firsts, 0xff)?;
        let [leaders, firsts, bits] =
            [&grouping.leader_of, &firsts, &is_leader].map(|buffer| self.address(buffer));
        // SAFETY: each leader is one of the rows, and each row has an entry and a bit, as has the end.
        unsafe {
            for_each!(self, abi::find_first_rows, rows, leaders, firsts)?;
            let grid = Grid::threads(rows + 1);
            launch!(self, abi::follow_first_rows, grid, count(rows), firsts, leaders, bits)?
        };
        Ok(Grouping { leaders: self.index_bits(&is_leader)?, ..grouping })
    }

    /// Each row's group, where the groups are numbered in the order of their leaders.
    pub fn number_groups(
        &self,
        Grouping { leaders, leader_of, .. }: Grouping,
    ) -> Result<Buffer<u32>> {
        let rows = leader_of.len();
        let (marks, numbers) = (self.raw_marks(Some(&leaders), rows), self.address(&leader_of));
        // SAFETY: each leader is one of the rows, which the marks cover.
        unsafe { for_each!(self, abi::number_groups, rows, marks, numbers)? };
        Ok(leader_of)
    }
}
