//! One function's progress through partitions whose rows arrive in order, one partition after another.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::compute::{FilterBuilder, cast, concat};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::utils::transpose;
use datafusion::error::Result;

use super::frames::Frames;
use super::recipe::Recipe;
use crate::algorithms::Edge;
use crate::columns::compacted;
use crate::corrections::windows::evaluator::Evaluator;

pub struct Lane {
    recipe: Arc<Recipe>,
    evaluator: Box<dyn Evaluator>,
    /// The recipe's columns: for the rows that were kept, and for each batch since.
    pieces: Vec<Vec<ArrayRef>>,
    rows: usize,
    kept: usize,
    /// So many of the kept rows have their results.
    done: usize,
    /// The first row of each partition.
    heads: Vec<usize>,
    pub results: Results,
}

impl Lane {
    pub fn new(recipe: &Arc<Recipe>) -> Result<Lane> {
        Ok(Lane {
            recipe: Arc::clone(recipe),
            evaluator: (recipe.new_evaluator)()?,
            pieces: Vec::new(),
            rows: 0,
            kept: 0,
            done: 0,
            heads: vec![0],
            results: Results::default(),
        })
    }

    /// Takes some rows, of which those at `heads` begin a new partition.
    pub fn push(&mut self, columns: Vec<ArrayRef>, heads: &[usize]) {
        self.heads.extend(heads.iter().map(|head| self.rows + head).filter(|head| *head > 0));
        self.rows += columns[0].len();
        self.pieces.push(columns);
    }

    /// Whether the new rows outnumber the kept ones, which [`Self::advance`] goes over again. So the
    /// work for each row does not grow with the width of the frames.
    pub fn is_due(&self) -> bool {
        self.rows >= 2 * self.kept
    }

    /// Computes every result that no later row can change, and drops the rows that no later frame
    /// needs. No later row has a first key before `watermark`.
    pub fn advance(&mut self, has_ended: bool, watermark: Option<&ArrayRef>) -> Result<()> {
        if self.done == self.rows || !(has_ended || self.recipe.streams) {
            return Ok(());
        }
        let columns = transpose(std::mem::take(&mut self.pieces));
        let columns = columns.iter().map(|pieces| joined(pieces)).collect::<Result<Vec<_>>>()?;
        let heads = std::mem::replace(&mut self.heads, vec![0]);
        let finder = Frames::new(&self.recipe, &columns, &heads, watermark)?;
        let counted = Counted::new(&self.recipe, &columns)?;

        let (mut frames, mut last_frame) = (Vec::with_capacity(self.rows - self.done), None);
        for (number, head) in heads.iter().enumerate() {
            let next = heads.get(number + 1);
            let partition = *head..next.copied().unwrap_or(self.rows);
            last_frame = None;
            for (frame, is_certain) in finder.of(partition, self.done.max(*head)) {
                let among_counted = counted.within(&frame);
                let is_whole = is_certain || has_ended || next.is_some();
                if !is_whole && among_counted.len() < self.recipe.enough {
                    break;
                }
                frames.push(among_counted);
                last_frame = Some(frame);
            }
            // Only the first partition can have forgotten rows, which the evaluator still holds.
            if number == 0 && next.is_some() {
                self.evaluate(&counted, &mut frames)?;
                self.evaluator = (self.recipe.new_evaluator)()?;
            }
        }
        self.evaluate(&counted, &mut frames)?;
        if has_ended {
            return Ok(());
        }

        let head = heads[heads.len() - 1];
        let needed =
            last_frame.map_or(Ok(head), |frame| self.first_needed(&columns, head, frame))?;
        self.evaluator.forget(&counted.values, counted.within(&(head..needed)))?;
        (self.rows, self.done) = (self.rows - needed, self.done - needed);
        let rest = columns.iter().map(|column| compacted(&column.slice(needed, self.rows)));
        (self.pieces, self.kept) = (vec![rest.collect()], self.rows);
        Ok(())
    }

    fn evaluate(&mut self, counted: &Counted, frames: &mut Vec<Range<usize>>) -> Result<()> {
        if !frames.is_empty() {
            self.results.push(self.evaluator.evaluate(&counted.values, frames)?);
            self.done += frames.len();
            frames.clear();
        }
        Ok(())
    }

    /// The first row that must be kept of the partition from `head` on, after the result for `frame`.
    /// The last row that has a result is always kept, so that the partition stays the first.
    fn first_needed(
        &self,
        columns: &[ArrayRef],
        head: usize,
        frame: Range<usize>,
    ) -> Result<usize> {
        let (edge, place) = match self.recipe.edges {
            [Edge::Unbounded, _] if self.recipe.is_custom => return Ok(head),
            [Edge::Unbounded, end] => (end, frame.end),
            [start, _] => (start, frame.start),
        };
        let margin = edge.margin(place - head, |back| {
            let key = cast(
                &columns[self.recipe.keys.start].slice(place - 1 - back, 1),
                &DataType::Int64,
            )?;
            Result::<_>::Ok(key.as_primitive::<Int64Type>().iter().next().flatten())
        })?;
        Ok((place - margin).min(self.done - 1))
    }
}

/// The rows that count: those that pass a FILTER, or are not ignored as nulls.
struct Counted {
    values: Vec<ArrayRef>,
    /// How many count before each row and before the end, unless all do.
    before: Option<Vec<usize>>,
}

impl Counted {
    fn new(recipe: &Recipe, columns: &[ArrayRef]) -> Result<Counted> {
        let values = &columns[..recipe.values];
        let Some(mask) = recipe.mask else {
            return Ok(Counted { values: values.to_vec(), before: None });
        };
        let mask = cast(&columns[mask], &DataType::Boolean)?;
        let mask: &BooleanArray = mask.as_boolean();
        let (filter, mut before) = (FilterBuilder::new(mask).build(), vec![0]);
        for counts in mask {
            before.push(before[before.len() - 1] + usize::from(counts == Some(true)));
        }
        let values = values.iter().map(|column| filter.filter(column)).collect::<Result<_, _>>()?;
        Ok(Counted { values, before: Some(before) })
    }

    fn within(&self, rows: &Range<usize>) -> Range<usize> {
        self.before.as_ref().map_or(rows.clone(), |before| before[rows.start]..before[rows.end])
    }
}

/// A queue of results, in the order of their rows.
#[derive(Default)]
pub struct Results {
    pieces: VecDeque<ArrayRef>,
    pub rows: usize,
}

impl Results {
    pub fn push(&mut self, results: ArrayRef) {
        self.rows += results.len();
        self.pieces.push_back(results);
    }

    /// Takes the first `rows`, which are at least one and at most all.
    pub fn pop(&mut self, mut rows: usize) -> Result<ArrayRef> {
        self.rows -= rows;
        let mut taken = Vec::new();
        while rows > 0 {
            let piece = self.pieces.pop_front().expect("there are enough results");
            if piece.len() > rows {
                self.pieces.push_front(piece.slice(rows, piece.len() - rows));
            }
            taken.push(piece.slice(0, rows.min(piece.len())));
            rows = rows.saturating_sub(piece.len());
        }
        joined(&taken)
    }
}

fn joined(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&pieces.iter().map(Arc::as_ref).collect::<Vec<_>>())?)
}
