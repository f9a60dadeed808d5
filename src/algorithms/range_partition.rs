//! Partitions rows into ranges of a sort key, so that each range can be sorted by itself.
//!
//! Only the key's first limb counts, which depends on its type alone. So the bounds that one table's
//! sample gives hold for every other table, and rows with equal keys are always in one range.

use super::gather::{Gather, take};
use super::limbs::leading_limb;
use super::sort::SortKey;
use crate::columns::Table;
use crate::device::Stream;
use crate::device::kernels::{Field, Words};
use crate::error::Result;

/// With this many rows in the sample, a range's share is known to within a few percent.
const SAMPLED_ROWS: usize = 1024;
/// Partitioning copies each row's strings. Rows that share theirs may grow to this many times their size.
const MOST_GROWTH: usize = 2;

pub struct RangePartitioning {
    key: SortKey,
    /// The highest word of each range, in ascending order.
    ends: Vec<u64>,
}

impl RangePartitioning {
    /// Finds `count` ranges of `key` that have about equally many rows of `table`. Frequent keys
    /// make for fewer ranges. It gives `None` in place of a single one, and for rows that would grow too
    /// much. Waits for the device.
    pub fn sample(
        stream: &Stream,
        table: &Table,
        key: SortKey,
        count: usize,
    ) -> Result<Option<RangePartitioning>> {
        let Some(all) = words_of(stream, table, key)? else { return Ok(None) };
        let rows = (0..table.rows as u32).step_by(table.rows.div_ceil(SAMPLED_ROWS));
        let rows = stream.write_async(&Vec::from_iter(rows))?;
        let copied = Gather::into_tables(stream, table, &rows, rows.len())?.bytes(0..1);
        if copied / rows.len() > MOST_GROWTH * table.bytes().div_ceil(table.rows) {
            return Ok(None);
        }
        let words = stream.alloc::<u64>(rows.len())?;
        stream.gather_values(&all.bytes, all.width(), &rows, &words.cast())?;
        let mut words = stream.read(&words)?;
        words.sort_unstable();

        let mut ends: Vec<_> = (1..count).map(|end| words[end * words.len() / count]).collect();
        ends.retain(|end| Some(end) < words.last());
        ends.dedup();
        ends.push(u64::MAX);
        Ok((ends.len() > 1).then_some(RangePartitioning { key, ends }))
    }

    /// The rows of `table` in each range that has any, with the range's number. They keep their order.
    /// Waits for the device.
    pub fn partition(&self, stream: &Stream, table: &Table) -> Result<Vec<(usize, Table)>> {
        let words = words_of(stream, table, self.key)?.expect("the sample's key had a limb");
        let starts = self.ends.iter().take(self.ends.len() - 1).map(|end| end + 1);
        let ranges = [0].into_iter().chain(starts).zip(&self.ends).map(|(start, end)| start..=*end);
        let mut ranges: Vec<_> = ranges.collect();
        // If the key's nulls come last, the words are in the reverse of its sort order.
        if !self.key.options.nulls_first {
            ranges.reverse();
        }

        let mut parts = Vec::new();
        for (number, range) in ranges.into_iter().enumerate() {
            let rows = stream.index_bits(&stream.mark_between(&words, range)?)?.positions;
            if rows.len() == table.rows {
                return Ok(vec![(number, table.clone())]);
            } else if !rows.is_empty() {
                parts.push((number, take(stream, table, &rows)?));
            }
        }
        Ok(parts)
    }
}

/// Each row's word. That of a null is zero, so the words run against the key if its nulls come last.
fn words_of(stream: &Stream, table: &Table, key: SortKey) -> Result<Option<Words>> {
    let descending = key.options.descending == key.options.nulls_first;
    let Some(limb) = leading_limb(&table.columns[key.column], descending) else { return Ok(None) };
    let words = Words::alloc(stream, table.rows, u64::BITS)?;
    stream.pack_words(&[Field { limb, lowest: 0, shift: 0, bits: words.bits }], &words)?;
    Ok(Some(words))
}
