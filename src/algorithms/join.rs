//! A hash table of a join's build rows, which gives the pairs of rows that match.
//!
//! The table holds one row of each key, its leader. If keys repeat, the rows are also sorted by their
//! leaders, so that each key has a range of them, in their own order.

use super::hashing::key_of;
use super::radix_sort::radix_sort;
use crate::columns::Table;
use crate::device::kernels::{
    Grouping, KeyColumns, KeyRanges, Matches, Pairs, Piece, Verdicts, Words,
};
use crate::device::{Buffer, Stream};
use crate::error::Result;

pub struct JoinTable {
    key: KeyColumns,
    grouping: Grouping,
    /// There are no ranges if each key has one row, or if no pairs are wanted.
    ranges: Option<KeyRanges>,
}

/// The outcome of listing the pairs of a batch of probe rows.
pub enum Paired {
    Pairs(Pairs),
    /// The pairs are too many. The rows up to each of these ends, in turn, have few enough, or are one.
    TooMany {
        ends: Vec<usize>,
    },
}

impl JoinTable {
    /// The table of at least one row of `keys`. Waits for the device.
    pub fn build(stream: &Stream, keys: &Table, lists_pairs: bool) -> Result<JoinTable> {
        let key = key_of(keys);
        let grouping = stream.find_groups(&key, None)?;
        let has_repeats = grouping.leaders.positions.len() < keys.rows;
        let ranges =
            (has_repeats && lists_pairs).then(|| ranges_of(stream, &grouping)).transpose()?;
        Ok(JoinTable { key, grouping, ranges })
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
            let build = stream.alloc::<u32>(probe.len())?;
            stream.gather_values(
                &matches.leaders.cast(),
                size_of::<u32>(),
                &probe,
                &build.cast(),
            )?;
            return Ok(Paired::Pairs(Pairs { build, probe }));
        };
        let (offsets, pairs) = stream.count_pairs(matches, &self.grouping, ranges)?;
        if pairs <= most || matches.leaders.len() == 1 {
            return stream
                .list_pairs(matches, &self.grouping, ranges, (&offsets, pairs))
                .map(Paired::Pairs);
        }
        let offsets = stream.read(&offsets)?;
        let end_after = |start: &usize| {
            let fitting =
                offsets.partition_point(|offset| *offset <= offsets[*start] + most as u64) - 1;
            (start + 1 < offsets.len()).then_some(fitting.max(start + 1))
        };
        Ok(Paired::TooMany { ends: std::iter::successors(end_after(&0), end_after).collect() })
    }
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
