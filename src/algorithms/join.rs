//! A hash table of a join's build rows, which gives the pairs of rows that match.
//!
//! The table holds one row of each key, its leader. If keys repeat, the rows are also sorted by their
//! leaders, so that each key has a range of them, in their own order. An integer key whose values lie close
//! together gets a dense table, in which the key itself chooses the slot.

use std::ops::RangeInclusive;

use super::hashing::key_of;
use super::limbs::integer_range;
use super::radix_sort::radix_sort;
use crate::columns::Table;
use crate::device::kernels::{
    Grouping, KeyColumns, KeyRanges, Matches, Pairs, Piece, Verdicts, Words,
};
use crate::device::{Buffer, MAX_ROWS, Stream};
use crate::error::Result;

/// A dense table may have this many slots for each row. That is twice as many as a hashed one.
const DENSE_SLOTS_PER_ROW: usize = 4;
/// A dense table of this many slots stays in the device's cache, so its rows may be few.
const CACHED_SLOTS: usize = 1 << 22;

pub struct JoinTable {
    /// The extremes of each column of the key that has signed integers or dates.
    pub extremes: Vec<Option<RangeInclusive<i64>>>,
    key: KeyColumns,
    grouping: Grouping,
    /// There are no ranges if each key has one row, or if no pairs are wanted.
    ranges: Option<KeyRanges>,
}

/// The outcome of listing the pairs of a batch of probe rows.
pub enum Paired {
    Pairs(Pairs),
    /// The batch has too many pairs, and must be probed again in this many parts of equal length.
    TooMany {
        parts: usize,
    },
}

impl JoinTable {
    /// The table of at least one row of `keys`. Waits for the device.
    pub fn build(stream: &Stream, keys: &Table, lists_pairs: bool) -> Result<JoinTable> {
        let key = key_of(keys);
        let extremes = keys.columns.iter().map(|column| integer_range(stream, column, keys.rows));
        let extremes = extremes.collect::<Result<Vec<_>>>()?;
        let grouping = match &extremes[..] {
            [Some(range)] if is_dense(stream, range, keys.rows) => {
                stream.find_dense_groups(&key, range)?
            }
            _ => stream.find_groups(&key, None)?,
        };
        let has_repeats = grouping.leaders.positions.len() < keys.rows;
        let ranges =
            (has_repeats && lists_pairs).then(|| ranges_of(stream, &grouping)).transpose()?;
        Ok(JoinTable { extremes, key, grouping, ranges })
    }

    /// Whether no probe row is in two pairs.
    pub fn is_unique(&self) -> bool {
        self.ranges.is_none()
    }

    /// Each build row's leader.
    pub fn leader_of(&self) -> &Buffer<u32> {
        &self.grouping.leader_of
    }

    pub fn probe(&self, stream: &Stream, keys: &Table, nulls_match: bool) -> Result<Matches> {
        stream.find_matches((&self.key, &self.grouping), &key_of(keys), nulls_match)
    }

    /// The pairs of `matches`, by probe row and then by build row. Waits for the device.
    pub fn pairs(&self, stream: &Stream, matches: &Matches, most: usize) -> Result<Paired> {
        let Some(ranges) = &self.ranges else {
            let matched = Verdicts { bits: matches.bits.clone(), codes: None };
            let probe = stream.select_rows(&[matched], matches.leaders.len())?.positions().clone();
            if probe.len() == matches.leaders.len() {
                return Ok(Paired::Pairs(Pairs { build: matches.leaders.clone(), probe }));
            }
            let build = stream.gather_numbers(&matches.leaders, &probe)?;
            return Ok(Paired::Pairs(Pairs { build, probe }));
        };
        let (offsets, pairs) = stream.count_pairs(matches, &self.grouping, ranges)?;
        if pairs <= most || matches.leaders.len() == 1 {
            return stream
                .list_pairs(matches, &self.grouping, ranges, (&offsets, pairs))
                .map(Paired::Pairs);
        }
        // The batch is cut into a quarter more parts than its pairs would fill, since some rows match more than others.
        Ok(Paired::TooMany { parts: (pairs + pairs / 4).div_ceil(most.max(1)) })
    }
}

/// Whether so many `rows` of keys within `range` get a dense table. One that is larger than a hashed table takes
/// under a hundredth of the memory limit.
fn is_dense(stream: &Stream, range: &RangeInclusive<i64>, rows: usize) -> bool {
    let worthwhile = CACHED_SLOTS.max(DENSE_SLOTS_PER_ROW * rows).min(MAX_ROWS);
    let affordable = (stream.memory_limit() >> 9).max(2 * rows);
    range.end().abs_diff(*range.start()) < worthwhile.min(affordable) as u64
}

fn ranges_of(stream: &Stream, grouping: &Grouping) -> Result<KeyRanges> {
    let rows = grouping.leader_of.len();
    // The sort uses its input as scratch space, so it gets a copy.
    let copy = stream.concat_values(
        &[Piece { source: Some(&grouping.leader_of.cast()), rows, heap_start: 0 }],
        size_of::<u32>(),
    )?;
    let leaders = Words::narrow(copy.cast(), rows.ilog2() + 1);
    let (sorted, heads) = (radix_sort(stream, leaders, None)?, stream.zeros(rows / 32 + 1)?);
    stream.mark_heads(&sorted.words, &heads)?;
    Ok(KeyRanges { starts: stream.index_bits(&heads)?.positions, rows: sorted.rows })
}
