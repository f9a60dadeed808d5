//! Cuts sorted runs into ranges of about equal size, by regular sampling.
//!
//! Each run is divided into *spans* of equal length, and the first row of each is its sample. Rows
//! compare by their key, then their run, then their place in it, so equal keys are cut like any others.
//! Splitters depend on nothing but the samples, so all who have those find the same.

use std::ops::Range;

use datafusion::error::Result;

/// No run has more spans than this, however many ranges there are.
pub const MOST_SPANS: usize = 4096;
/// A run has between half as many spans and this many for each range. A cut is off by at most a span
/// in each run, and so by a 64th of a range.
const SPANS_PER_RANGE: usize = 128;

#[derive(Clone, Debug)]
pub struct Span {
    /// The key of its first row, as bytes that compare in the order of the sort.
    pub key: Vec<u8>,
    pub rows: usize,
}

/// Divides a run of unknown length into spans, as its rows go by.
pub struct Sampler {
    most_spans: usize,
    span_rows: usize,
    rows: usize,
    keys: Vec<Vec<u8>>,
}

impl Sampler {
    pub fn new(ranges: usize) -> Sampler {
        let most_spans = MOST_SPANS.min(ranges * SPANS_PER_RANGE);
        Sampler { most_spans, span_rows: 1, rows: 0, keys: Vec::new() }
    }

    /// Takes the run's next `rows`. `keys_at` gives the keys of those at some positions among them.
    pub fn push(
        &mut self,
        rows: usize,
        keys_at: impl FnOnce(Vec<usize>) -> Result<Vec<Vec<u8>>>,
    ) -> Result<()> {
        let start = self.rows;
        self.rows += rows;
        while self.rows.div_ceil(self.span_rows) > self.most_spans {
            self.span_rows *= 2;
            self.keys = std::mem::take(&mut self.keys).into_iter().step_by(2).collect();
        }
        let first = start.next_multiple_of(self.span_rows) - start;
        if first < rows {
            self.keys.extend(keys_at((first..rows).step_by(self.span_rows).collect())?);
        }
        Ok(())
    }

    pub fn finish(self) -> Vec<Span> {
        let starts = (0..self.rows).step_by(self.span_rows);
        let span = |(key, start)| Span { key, rows: self.span_rows.min(self.rows - start) };
        self.keys.into_iter().zip(starts).map(span).collect()
    }
}

/// The rows of a run that some of its spans hold.
pub fn rows_of(spans: &[Span], some: Range<usize>) -> Range<usize> {
    let start_of = |span| spans.iter().take(span).map(|span| span.rows).sum();
    start_of(some.start)..start_of(some.end)
}

/// A row's place in the order of all runs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place<Key> {
    key: Key,
    run: usize,
    row: usize,
}

/// Where the first row of a range would stand in one run.
struct Cut {
    /// The span that the cut passes through. It is empty if the cut is at an end of the run.
    span: Range<usize>,
    /// The rows of that span.
    rows: Range<usize>,
    splitter: Option<Place<Vec<u8>>>,
}

impl Cut {
    fn follows(&self, place: &Place<&[u8]>) -> bool {
        match &self.splitter {
            Some(Place { key, run, row }) if self.rows.contains(&place.row) => {
                *place < Place { key: &key[..], run: *run, row: *row }
            }
            _ => place.row < self.rows.start,
        }
    }
}

/// The part of one run that belongs to one range.
///
/// Keys matter only within the span at either end. Neighbouring ranges both read that span, and test
/// each of its rows against the same splitter. So every row is in just one range, whatever the samples.
pub struct Piece {
    run: usize,
    lower: Cut,
    upper: Cut,
}

impl Piece {
    /// The spans to read.
    pub fn spans(&self) -> Range<usize> {
        self.lower.span.start..self.upper.span.end
    }

    /// The rows of those spans.
    pub fn rows(&self) -> Range<usize> {
        self.lower.rows.start..self.upper.rows.end
    }

    /// Whether all of `rows` belong to the range, whatever their keys.
    pub fn surely_holds(&self, rows: &Range<usize>) -> bool {
        self.lower.rows.end <= rows.start && rows.end <= self.upper.rows.start
    }

    pub fn holds(&self, row: usize, key: &[u8]) -> bool {
        let place = Place { key, run: self.run, row };
        !self.lower.follows(&place) && self.upper.follows(&place)
    }
}

/// The piece of each run that belongs to `range`. There are as many ranges as runs.
pub fn pieces(runs: &[Vec<Span>], range: usize) -> Vec<Piece> {
    let mut samples = Vec::new();
    for (run, spans) in runs.iter().enumerate() {
        let mut row = 0;
        for span in spans {
            samples.push((Place { key: &span.key[..], run, row }, span.rows));
            row += span.rows;
        }
    }
    samples.sort();
    let total: usize = samples.iter().map(|(_, rows)| rows).sum();

    let cuts_before = |range: usize| {
        let (mut spans_begun, mut rows) = (vec![0; runs.len()], 0);
        let mut samples = samples.iter();
        while rows * runs.len() < total * range
            && let Some((place, span_rows)) = samples.next()
        {
            spans_begun[place.run] += 1;
            rows += span_rows;
        }
        let splitter = samples.next().map(|(place, _)| place);
        let cut = move |(spans, begun): (&Vec<Span>, usize)| {
            let span = if splitter.is_some() { begun.saturating_sub(1) } else { begun }..begun;
            let splitter =
                splitter.map(|it| Place { key: it.key.to_vec(), run: it.run, row: it.row });
            Cut { rows: rows_of(spans, span.clone()), span, splitter }
        };
        runs.iter().zip(spans_begun).map(cut)
    };
    let cuts = cuts_before(range).zip(cuts_before(range + 1)).enumerate();
    cuts.map(|(run, (lower, upper))| Piece { run, lower, upper }).collect()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn sample(run: &[u32], ranges: usize, random: &mut StdRng) -> Vec<Span> {
        let mut sampler = Sampler::new(ranges);
        for batch in run.chunks(random.random_range(1..3000)) {
            let key = |row: usize| batch[row].to_be_bytes().to_vec();
            sampler.push(batch.len(), |rows| Ok(rows.into_iter().map(key).collect())).unwrap();
        }
        sampler.finish()
    }

    /// The key, run and row of all that each range keeps, in order.
    fn deal(runs: &[Vec<u32>], samples: &[Vec<Span>]) -> Vec<Vec<(u32, usize, usize)>> {
        let deal_one = |range| {
            let mut kept = Vec::new();
            for (run, piece) in pieces(samples, range).iter().enumerate() {
                assert_eq!(rows_of(&samples[run], piece.spans()), piece.rows());
                for (row, key) in piece.rows().map(|row| (row, runs[run][row])) {
                    if piece.surely_holds(&(row..row + 1)) || piece.holds(row, &key.to_be_bytes()) {
                        kept.push((key, run, row));
                    }
                }
            }
            kept.sort_unstable();
            kept
        };
        (0..runs.len()).map(deal_one).collect()
    }

    fn all_rows(runs: &[Vec<u32>]) -> Vec<(u32, usize, usize)> {
        let rows_of =
            |run: usize| runs[run].iter().zip(0..).map(move |(key, row)| (*key, run, row));
        let mut rows: Vec<_> = (0..runs.len()).flat_map(rows_of).collect();
        rows.sort_unstable();
        rows
    }

    /// Sorted runs of very different lengths, whose keys may be equal, overlap or lie apart.
    fn random_runs(random: &mut StdRng) -> Vec<Vec<u32>> {
        let keys: u32 = *[1, 3, 1000, 1 << 20].choose(random).unwrap();
        let step = *[0, 0, keys / 2, keys].choose(random).unwrap();
        let run = |number: u32| {
            let rows = *[0, 1, 5, 700, 6000].choose(random).unwrap();
            let mut run: Vec<u32> =
                (0..rows).map(|_| number * step + random.random_range(0..keys)).collect();
            run.sort_unstable();
            run
        };
        (0..keys % 5 + 2).map(run).collect()
    }

    #[test]
    fn ranges_are_consecutive_and_even() {
        let random = &mut StdRng::seed_from_u64(1);
        for _ in 0..80 {
            let runs = random_runs(random);
            let samples: Vec<_> = runs.iter().map(|run| sample(run, runs.len(), random)).collect();
            let (ranges, expected) = (deal(&runs, &samples), all_rows(&runs));
            assert_eq!(ranges.concat(), expected);
            let share = expected.len() / runs.len();
            assert!(ranges.iter().all(|range| range.len().abs_diff(share) <= share / 32 + 1));
        }
    }

    #[test]
    fn a_poor_sample_keeps_the_order_and_a_false_one_the_rows() {
        let random = &mut StdRng::seed_from_u64(2);
        for _ in 0..40 {
            let mut runs = random_runs(random);
            let one_span = |run: &Vec<u32>| {
                let span = |key: &u32| Span { key: key.to_be_bytes().to_vec(), rows: run.len() };
                Vec::from_iter(run.first().map(span))
            };
            let samples: Vec<_> = runs.iter().map(one_span).collect();
            assert_eq!(deal(&runs, &samples).concat(), all_rows(&runs));

            runs.iter_mut().for_each(|run| run.shuffle(random));
            let samples: Vec<_> = runs.iter().map(|run| sample(run, runs.len(), random)).collect();
            let mut rows = deal(&runs, &samples).concat();
            rows.sort_unstable();
            assert_eq!(rows, all_rows(&runs));
        }
    }
}
