//! Finds each row's frame among the rows that have arrived, and tells whether more could join it.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, make_comparator};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{SortOptions, partition};
use datafusion::error::Result;

use super::recipe::Recipe;
use crate::algorithms::Edge;

/// Tells whether the key in one row lies before the bound of the frame of another.
type Precedes = Box<dyn Fn(usize, usize) -> bool>;

pub struct Frames {
    edges: [Edge; 2],
    /// Where each run of peers begins, and then where the last ends.
    peers: Vec<usize>,
    null_keys: Option<NullBuffer>,
    /// For the start and the end, if they have targets.
    precedes: [Option<Precedes>; 2],
    /// The same for the end, with the watermark as the only key.
    watermark_precedes: Option<Precedes>,
    has_last_run_ended: bool,
}

impl Frames {
    /// `heads` are the first rows of the partitions. No later row has a first key before `watermark`.
    pub fn new(
        recipe: &Recipe,
        columns: &[ArrayRef],
        heads: &[usize],
        watermark: Option<&ArrayRef>,
    ) -> Result<Frames> {
        let (keys, rows) = (&columns[recipe.keys.clone()], columns[0].len());
        let mut peers = [heads, &heads_of_runs(keys)?, &[rows]].concat();
        peers.sort();
        peers.dedup();
        let precedes = |keys: Option<&ArrayRef>, side: usize| match (keys, recipe.edges[side]) {
            (Some(keys), Edge::Values { target, preceding, .. }) => {
                precedes(keys, &columns[target], recipe.options, preceding, side == 1).map(Some)
            }
            _ => Ok(None),
        };
        let order = watermark
            .zip(keys.first())
            .map(|(mark, key)| make_comparator(mark, key, recipe.options));
        Ok(Frames {
            edges: recipe.edges,
            peers,
            null_keys: keys.first().and_then(Array::logical_nulls),
            precedes: [precedes(keys.first(), 0)?, precedes(keys.first(), 1)?],
            watermark_precedes: precedes(watermark, 1)?,
            has_last_run_ended: order.transpose()?.is_some_and(|order| order(0, rows - 1).is_gt()),
        })
    }

    /// The frames of the rows of `partition` from `first` on, each with whether its end is certain
    /// even if the partition has more rows.
    pub fn of(
        &self,
        partition: Range<usize>,
        first: usize,
    ) -> impl Iterator<Item = (Range<usize>, bool)> {
        let run_of = |row| self.peers.partition_point(|head| *head <= row) - 1;
        let runs = run_of(partition.start)..run_of(partition.end);
        let (mut run, mut found) = (run_of(first), [first; 2]);
        (first..partition.end).map(move |row| {
            run += usize::from(self.peers[run + 1] == row);
            let mut find = |side: usize| {
                // Gives the place within `range`, and how the unclamped place compares with its end.
                let step = |from: usize, offset: i64, range: &Range<usize>| {
                    let to = ((from + side) as i64).saturating_add(offset);
                    (
                        to.clamp(range.start as i64, range.end as i64) as usize,
                        to.cmp(&(range.end as i64)),
                    )
                };
                let has_key = || self.null_keys.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                match (self.edges[side], &self.precedes[side]) {
                    (Edge::Unbounded, _) => ([partition.start, partition.end][side], false),
                    (Edge::Rows(offset), _) => {
                        let (place, order) = step(row, offset, &partition);
                        (place, order.is_le())
                    }
                    (_, Some(precedes)) if has_key() => {
                        let place = &mut found[side];
                        while *place > partition.start && !precedes(*place - 1, row) {
                            *place -= 1;
                        }
                        while *place < partition.end && precedes(*place, row) {
                            *place += 1;
                        }
                        let is_passed =
                            self.watermark_precedes.as_ref().is_some_and(|it| !it(0, row));
                        (*place, *place < partition.end || is_passed)
                    }
                    (edge, _) => {
                        let offset = if let Edge::Groups(offset) = edge { offset } else { 0 };
                        let (run, order) = step(run, offset, &runs);
                        (self.peers[run], order.is_lt() || order.is_eq() && self.has_last_run_ended)
                    }
                }
            };
            let ((start, _), (end, is_certain)) = (find(0), find(1));
            (start..end.max(start), is_certain)
        })
    }
}

/// The first row of each run of rows that agree in all `keys`. With no keys there are none.
pub fn heads_of_runs(keys: &[ArrayRef]) -> Result<Vec<usize>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    Ok(partition(keys)?.ranges().iter().map(|run| run.start).collect())
}

/// A null target lies beyond every value, but short of the null keys.
fn precedes(
    keys: &ArrayRef,
    targets: &ArrayRef,
    options: SortOptions,
    preceding: bool,
    is_end: bool,
) -> Result<Precedes> {
    let order = make_comparator(keys, targets, options)?;
    let [null_keys, overflows] = [keys, targets].map(Array::logical_nulls);
    let is_null =
        |nulls: &Option<NullBuffer>, row| nulls.as_ref().is_some_and(|it| it.is_null(row));
    Ok(Box::new(move |key, row| match (is_null(&null_keys, key), is_null(&overflows, row)) {
        (true, _) => options.nulls_first,
        (_, true) => !preceding,
        _ if is_end => order(key, row).is_le(),
        _ => order(key, row).is_lt(),
    }))
}
