//! The aggregates of one group that is larger than a slice.

use super::ordered::{ModeTally, QuantileTally, Seam};
use super::pieces::{Pending, Pieces, Slices, row};
use super::summary::{Side, Summarizer, Summary, concat_present};
use crate::algorithms::frame::{Edge, Frame};
use crate::algorithms::groups::serves;
use crate::algorithms::holistic::{counting_only, with_mask};
use crate::algorithms::{Aggregate, Function, Groups, Selection, SortKey};
use crate::columns::{Column, Table};
use crate::device::Stream;
use crate::device::kernels::Quantile;
use crate::error::{Error, Result};

/// The order of the slices within a group, which can serve the holistic aggregates of one column. Those
/// with DISTINCT have the last claim to it, since a summary will do for them if they have few values.
pub fn order_within(groups: &Groups) -> &[SortKey] {
    let aggregates = groups.aggregates.iter();
    let claims = aggregates.clone().filter(|(own, it)| it.is_holistic() && *own == [it.by_value()]);
    let suits_all = |order: &&[SortKey]| {
        aggregates.clone().all(|(own, it)| !own.is_empty() || serves(order, own, it))
    };
    let first = claims.min_by_key(|(_, it)| it.is_distinct);
    first.map(|(order, _)| &order[..]).filter(suits_all).unwrap_or_default()
}

/// What an aggregate keeps of the pieces so far.
enum Tally {
    Summary(Box<Summarized>),
    /// A summary of one copy of each value, for an aggregate with DISTINCT in the slices' order.
    Distinct(Seam, Box<Summarized>),
    Quantile(Quantile, QuantileTally),
    Mode {
        descending: bool,
        tally: ModeTally,
    },
}

struct Summarized {
    summarizer: Summarizer,
    so_far: Summary,
}

/// The result for the one group that `pending` holds the start of, and the input after it.
pub fn run(
    stream: &Stream,
    slices: &mut Slices,
    groups: &Groups,
    pending: &Pending,
    slice_bytes: usize,
) -> Result<(Selection, Pending)> {
    let summarized = |aggregate: &Aggregate, order: &[SortKey]| {
        let whole = Frame { start: Edge::Unbounded, end: Edge::Unbounded };
        let summarizer = Summarizer::new(aggregate, order, whole, pending.start(), slice_bytes);
        Box::new(Summarized { summarizer, so_far: Summary::default() })
    };
    let tallies = groups.aggregates.iter().map(|(order, aggregate)| {
        let is_in_order = aggregate.is_holistic() && order == order_within(groups);
        let tally = match (&aggregate.function, is_in_order) {
            (&Function::Quantile(quantile), true) => Tally::Quantile(quantile, Default::default()),
            (&Function::Mode { descending }, true) => {
                Tally::Mode { descending, tally: ModeTally::default() }
            }
            (_, true) => {
                let plain = counting_only(aggregate, pending.start());
                Tally::Distinct(Seam::default(), summarized(&plain, &[]))
            }
            _ if aggregate.is_holistic() && !aggregate.is_distinct => {
                return Err(Error::Unsupported(
                    "a group that outgrows the device can be in only one order, and a quantile or \
                     mode needs another"
                        .to_string(),
                ));
            }
            _ => Tally::Summary(summarized(aggregate, order)),
        };
        Ok((aggregate, tally))
    });
    let mut tallies = tallies.collect::<Result<Vec<_>>>()?;
    let pieces = Pieces::walk(stream, slices, &groups.keys, pending, |piece| {
        tallies.iter_mut().try_for_each(|(aggregate, tally)| tally.add(stream, aggregate, piece))
    })?;

    let results =
        tallies.iter().map(|(aggregate, tally)| tally.finish(stream, slices, &pieces, aggregate));
    let keys = row(stream, &pieces.first.project(groups.keys.iter().map(|key| key.column)), 0)?;
    Ok((groups.select(keys, results.collect::<Result<Vec<_>>>()?), pieces.rest))
}

impl Tally {
    fn add(&mut self, stream: &Stream, aggregate: &Aggregate, piece: &Table) -> Result<()> {
        match self {
            Tally::Summary(summarized) => summarized.add(stream, piece),
            Tally::Distinct(seam, summarized) => {
                let new = seam.cross(stream, aggregate, piece)?.new_rows(stream, piece.rows)?;
                summarized.add(stream, &with_mask(piece, &new))
            }
            Tally::Quantile(_, tally) => tally.add(stream, aggregate, piece),
            Tally::Mode { descending, tally } => tally.add(stream, aggregate, piece, *descending),
        }
    }

    fn finish(
        &self,
        stream: &Stream,
        slices: &mut Slices,
        pieces: &Pieces,
        aggregate: &Aggregate,
    ) -> Result<Column> {
        match self {
            Tally::Summary(summarized) | Tally::Distinct(_, summarized) => {
                let Summarized { summarizer, so_far } = &**summarized;
                summarizer.partials.admit(pieces.rows())?;
                summarizer.results(stream, &so_far.upload(stream)?.expect("a group has rows"), 0..1)
            }
            Tally::Quantile(quantile, tally) => {
                tally.finish(stream, slices, pieces, aggregate, *quantile)
            }
            Tally::Mode { tally, .. } => tally.finish(stream, pieces, aggregate),
        }
    }
}

impl Summarized {
    fn add(&mut self, stream: &Stream, piece: &Table) -> Result<()> {
        let Summarized { summarizer, so_far } = self;
        let tables = [so_far.upload(stream)?, Some(summarizer.partials.lift(stream, piece)?)];
        let partials = concat_present(stream, tables)?.expect("a piece has rows");
        *so_far =
            summarizer.summarize(stream, &summarizer.sort(stream, partials)?, Side::Before)?;
        Ok(())
    }
}
