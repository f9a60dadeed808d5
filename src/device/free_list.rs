//! The free ranges of a piece of memory.

use std::collections::BTreeMap;
use std::ops::Range;

/// The start and length of each. No two touch.
#[derive(Debug, Default, PartialEq)]
pub struct FreeList(BTreeMap<usize, usize>);

impl FreeList {
    pub fn whole(len: usize) -> FreeList {
        FreeList(BTreeMap::from([(0, len)]))
    }

    /// Takes the first range of `len` bytes that starts at a multiple of `alignment`.
    pub fn take(&mut self, len: usize, alignment: usize) -> Option<usize> {
        let (begin, start, end) = self.0.iter().find_map(|(&begin, &size)| {
            let start = begin.next_multiple_of(alignment);
            (start + len <= begin + size).then_some((begin, start, begin + size))
        })?;
        self.0.remove(&begin);
        let leftovers = [(begin, start - begin), (start + len, end - start - len)];
        self.0.extend(leftovers.into_iter().filter(|(_, size)| *size > 0));
        Some(start)
    }

    /// The ranges of `0..len` that are not free. The first and the last may be empty.
    pub fn taken(&self, len: usize) -> Vec<Range<usize>> {
        let starts = [0].into_iter().chain(self.0.iter().map(|(begin, size)| begin + size));
        starts.zip(self.0.keys().copied().chain([len])).map(|(start, end)| start..end).collect()
    }

    pub fn give(&mut self, range: Range<usize>) {
        let len = range.len() + self.0.remove(&range.end).unwrap_or(0);
        match self.0.range_mut(..range.start).next_back() {
            Some((begin, size)) if begin + *size == range.start => *size += len,
            _ => drop(self.0.insert(range.start, len)),
        }
    }
}
