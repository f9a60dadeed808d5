//! The aggregates of one group that is larger than a slice.

use super::pieces::{Pending, Pieces, Slices, row};
use super::summary::{Side, Summarizer, Summary, concat_present};
use crate::algorithms::fold::Spans;
use crate::algorithms::frame::{Edge, Frame};
use crate::algorithms::gather::take;
use crate::algorithms::groups::serves;
use crate::algorithms::sort::partitions_of;
use crate::algorithms::{Aggregate, Function, Groups, Selection, SortKey, concat};
use crate::columns::{Column, Table};
use crate::device::Stream;
use crate::device::kernels::{Index, Quantile};
use crate::error::{Error, Result};

/// The order of the slices within a group. Only a quantile needs one, since no summary gives it.
pub fn order_within(groups: &Groups) -> &[SortKey] {
    let aggregates = groups.aggregates.iter();
    let quantile = aggregates.clone().find(|(_, it)| matches!(it.function, Function::Quantile(_)));
    let suits_all = |order: &&[SortKey]| {
        aggregates.clone().all(|(own, it)| !own.is_empty() || serves(order, own, it))
    };
    quantile.map(|(order, _)| &order[..]).filter(suits_all).unwrap_or_default()
}

/// What an aggregate keeps of the pieces so far.
enum Tally<'a> {
    Summary(Box<Summarizer>, Summary),
    /// A quantile keeps the number of values in each piece.
    Quantile(&'a Aggregate, Quantile, Vec<usize>),
}

/// The result for the one group that `pending` holds the start of, and the input after it.
pub fn run(
    stream: &Stream,
    slices: &mut Slices,
    groups: &Groups,
    pending: &Pending,
    slice_bytes: usize,
) -> Result<(Selection, Pending)> {
    let whole = Frame { start: Edge::Unbounded, end: Edge::Unbounded };
    let tallies = groups.aggregates.iter().map(|(order, aggregate)| match aggregate.function {
        Function::Quantile(quantile) if order == order_within(groups) => {
            Ok(Tally::Quantile(aggregate, quantile, Vec::new()))
        }
        Function::Quantile(_) => Err(Error::Unsupported(
            "a group that outgrows the device can be in only one order, and a quantile needs another"
                .to_string(),
        )),
        _ => {
            let summarizer = Summarizer::new(aggregate, order, whole, pending.start(), slice_bytes);
            Ok(Tally::Summary(Box::new(summarizer), Summary::default()))
        }
    });
    let mut tallies = tallies.collect::<Result<Vec<_>>>()?;
    let pieces = Pieces::walk(stream, slices, &groups.keys, pending, |piece| {
        tallies.iter_mut().try_for_each(|tally| tally.add(stream, piece))
    })?;

    let results = tallies.iter().map(|tally| tally.finish(stream, slices, &pieces));
    let keys = row(stream, &pieces.first.project(groups.keys.iter().map(|key| key.column)), 0)?;
    Ok((groups.select(keys, results.collect::<Result<Vec<_>>>()?), pieces.rest))
}

impl Tally<'_> {
    fn add(&mut self, stream: &Stream, piece: &Table) -> Result<()> {
        match self {
            Tally::Summary(summarizer, so_far) => {
                let tables =
                    [so_far.upload(stream)?, Some(summarizer.partials.lift(stream, piece)?)];
                let partials = concat_present(stream, tables)?.expect("a piece has rows");
                let partials = summarizer.sort(stream, partials)?;
                *so_far = summarizer.summarize(stream, &partials, Side::Before)?;
            }
            Tally::Quantile(aggregate, _, counts) => {
                let counted = aggregate.counted_rows(stream, piece)?;
                counts.push(counted.map_or(piece.rows, |counted| counted.positions.len()));
            }
        }
        Ok(())
    }

    fn finish(&self, stream: &Stream, slices: &mut Slices, pieces: &Pieces) -> Result<Column> {
        match self {
            Tally::Summary(summarizer, all) => {
                summarizer.partials.admit(pieces.rows())?;
                summarizer.results(stream, &all.upload(stream)?.expect("a group has rows"), 0..1)
            }
            Tally::Quantile(aggregate, quantile, counts) => {
                find_quantile(stream, slices, pieces, aggregate, *quantile, counts)
            }
        }
    }
}

/// Fetches the one or two values that the quantile lies at or between, and takes it of those.
fn find_quantile(
    stream: &Stream,
    slices: &mut Slices,
    pieces: &Pieces,
    aggregate: &Aggregate,
    quantile: Quantile,
    counts: &[usize],
) -> Result<Column> {
    let mut row_of = |mut rank: usize| {
        for (number, count) in counts.iter().enumerate() {
            if rank < *count {
                let piece = pieces.get(slices, number)?;
                return match aggregate.counted_rows(stream, &piece)? {
                    Some(counted) => take(stream, &piece, &counted.positions.slice(rank..rank + 1)),
                    None => row(stream, &piece, rank),
                };
            }
            rank -= count;
        }
        row(stream, &pieces.first, 0) // No row counts, and so this one gives a null.
    };
    let place = quantile.fraction() * counts.iter().sum::<usize>().saturating_sub(1) as f64;
    let mut rows = vec![row_of(place as usize)?];
    if place.fract() > 0.0 {
        rows.push(row_of(place as usize + 1)?);
    }
    let rows = concat(stream, rows.iter())?;
    let function = Function::Quantile(match quantile {
        Quantile::Median => Quantile::Median,
        Quantile::Interpolated(_) => Quantile::Interpolated(place.fract()),
    });
    let group = partitions_of(stream, &rows, &[], None)?;
    let ranges = &stream.list_ranges(&group)?;
    let spans = Spans { ranges, heads: &group.heads, index: Index::ForwardScan };
    Aggregate { function, ..aggregate.clone() }.over(stream, &rows, &spans)
}
