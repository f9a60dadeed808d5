//! Cuts sorted sequences at common places, so that the pieces between two cuts make one stretch of
//! the merged order. The sequences are runs in host memory, or the sorted shares of devices.
//!
//! Each sequence is divided into *spans*, of which the host has the last row's keys: a *mark*. The
//! marks are put in order once. Any of them can then be the splitter: a search among a sequence's
//! marks finds the span in which it falls, and a search in that span's rows finds the cut.
//!
//! Rows compare by their keys, then their sequence, then their place in it. So the merge is stable,
//! and keys that are all equal are cut as evenly as any.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, make_comparator};
use arrow::compute::{SortOptions, concat};

use crate::algorithms::SortKey;
use crate::columns::compacted;
use crate::error::Result;

#[derive(Clone)]
pub struct Span {
    pub rows: Range<usize>,
    pub weight: usize,
}

/// Some consecutive spans, and a row of `keys` for each.
pub struct MarkedSpans {
    pub spans: Vec<Span>,
    pub keys: Vec<ArrayRef>,
}

/// What becomes of the rows whose keys equal a splitter's.
#[derive(Clone, Copy, PartialEq)]
pub enum Ties {
    Split,
    /// All tied rows come before the cut, so that no window partition or group is split.
    Together,
}

/// The spans whose marks have equal keys.
pub struct Tie {
    mark: usize,
    pub rows: usize,
    pub weight: usize,
}

pub struct Splitters {
    options: Vec<SortOptions>,
    /// The marks of all sequences, one sequence after another.
    marks: MarkedSpans,
    /// The range of `marks` that belongs to each sequence.
    sequences: Vec<Range<usize>>,
    /// The marks in the merged order.
    order: Vec<usize>,
}

impl Span {
    /// Divides `rows`, which have this weight, into about `count` spans.
    pub fn divide(rows: Range<usize>, weight: usize, count: usize) -> Vec<Span> {
        let (step, row_weight) = (rows.len().div_ceil(count.max(1)), weight.div_ceil(rows.len()));
        let spans = rows.clone().step_by(step).map(|start| start..rows.end.min(start + step));
        spans.map(|rows| Span { weight: rows.len() * row_weight, rows }).collect()
    }
}

impl Splitters {
    /// Merges the marks of `sequences`, of which at least one must have rows.
    pub fn new(keys: &[SortKey], sequences: &[Vec<&MarkedSpans>]) -> Result<Splitters> {
        let (mut spans, mut ranges) = (Vec::new(), Vec::new());
        for sequence in sequences {
            let first = spans.len();
            spans.extend(sequence.iter().flat_map(|marks| &marks.spans).cloned());
            ranges.push(first..spans.len());
        }
        let join = |key: usize| {
            let parts = sequences.iter().flatten().map(|marks| marks.keys[key].as_ref());
            concat(&parts.collect::<Vec<_>>())
        };
        let marks =
            MarkedSpans { spans, keys: (0..keys.len()).map(join).collect::<Result<_, _>>()? };
        let options: Vec<_> = keys.iter().map(|key| key.options).collect();
        let compare = comparator(&marks.keys, &marks.keys, &options)?;
        let mut order: Vec<_> = (0..marks.spans.len()).collect();
        order.sort_by(|a, b| compare(*a, *b));
        Ok(Splitters { options, marks, sequences: ranges, order })
    }

    pub fn count(&self) -> usize {
        self.order.len()
    }

    /// The distinct keys of the marks, in order.
    pub fn ties(&self) -> Result<Vec<Tie>> {
        let compare = comparator(&self.marks.keys, &self.marks.keys, &self.options)?;
        let tie = |marks: &[usize]| {
            let spans = || marks.iter().map(|mark| &self.marks.spans[*mark]);
            let rows = spans().map(|span| span.rows.len()).sum();
            Tie { mark: marks[0], rows, weight: spans().map(|span| span.weight).sum() }
        };
        Ok(self.order.chunk_by(|a, b| compare(*a, *b).is_eq()).map(tie).collect())
    }

    /// The keys of `tie`, as one value each.
    pub fn keys_of(&self, tie: &Tie) -> Arc<[ArrayRef]> {
        self.marks.keys.iter().map(|key| compacted(&key.slice(tie.mark, 1))).collect()
    }

    /// Returns how many marks are passed after advancing at least `weight` from the first `passed`.
    pub fn advance(&self, passed: usize, weight: usize) -> usize {
        let sums = self.order[passed..].iter().scan(0, |sum, mark| {
            *sum += self.marks.spans[*mark].weight;
            Some(*sum)
        });
        self.count().min(passed + 1 + sums.take_while(|sum| *sum < weight).count())
    }

    /// Counts the rows of each sequence that come no later than the last of the first `passed`
    /// marks. `keys_of` reads the keys of one span of a sequence.
    pub fn cut(
        &self,
        passed: usize,
        ties: Ties,
        keys_of: impl Fn(usize, Range<usize>) -> Result<Vec<ArrayRef>>,
    ) -> Result<Vec<usize>> {
        let (MarkedSpans { spans, keys }, splitter) = (&self.marks, self.order[passed - 1]);
        let compare_marks = comparator(keys, keys, &self.options)?;
        let cuts = self.sequences.iter().enumerate().map(|(sequence, marks)| {
            if ties == Ties::Split && marks.contains(&splitter) {
                return Ok(spans[splitter].rows.end);
            }
            let wins_ties = ties == Ties::Together || marks.end <= splitter;
            let precedes = |order: Ordering| order.is_lt() || (order.is_eq() && wins_ties);
            let mark = first_not(marks.clone(), |mark| precedes(compare_marks(mark, splitter)));
            if mark == marks.end {
                return Ok(spans[marks.clone()].last().map_or(0, |span| span.rows.end));
            }
            let Span { rows, .. } = &spans[mark];
            let compare = comparator(&keys_of(sequence, rows.clone())?, keys, &self.options)?;
            Ok(rows.start + first_not(0..rows.len(), |row| precedes(compare(row, splitter))))
        });
        cuts.collect()
    }
}

/// Compares a row of `left` with one of `right`. Arrow's order is the device's.
fn comparator(
    left: &[ArrayRef],
    right: &[ArrayRef],
    options: &[SortOptions],
) -> Result<impl Fn(usize, usize) -> Ordering + use<>> {
    let columns = left.iter().zip(right).zip(options);
    let columns = columns.map(|((left, right), options)| make_comparator(left, right, *options));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    Ok(move |a, b| {
        let mut orders = columns.iter().map(|compare| compare(a, b));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    })
}

/// Returns the first index in `range` that fails `test`, by binary search.
fn first_not(mut range: Range<usize>, test: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if test(middle) { middle + 1..range.end } else { range.start..middle };
    }
    range.start
}
