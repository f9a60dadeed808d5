//! A window over one partition that is larger than a slice.

use std::ops::Range;
use std::sync::Arc;

use super::pieces::{Pending, Pieces, Slices};
use super::ranks::Census;
use super::summary::{Side, Summarizer, Summary, concat_present};
use crate::algorithms::frame::Frame;
use crate::algorithms::sort::partitions_of;
use crate::algorithms::window::rank;
use crate::algorithms::{Selection, Window, WindowFunction};
use crate::columns::Table;
use crate::device::Stream;
use crate::device::kernels::{Beyond, Ranking};
use crate::error::Result;

/// A partition whose pieces can each be computed by themselves.
pub struct SplitWindow {
    window: Arc<Window>,
    pub pieces: Pieces,
    functions: Vec<Split>,
    /// What lies beyond each piece, if there are rankings.
    beyond: Vec<Beyond>,
}

enum Split {
    Ranking(Ranking),
    Framed(Box<Framed>),
}

struct Framed {
    summarizer: Summarizer,
    /// Summaries of the rows before and after each piece. During the first pass, the second is of
    /// the piece itself.
    around: Vec<[Summary; 2]>,
    /// The summary of all the pieces so far.
    so_far: Summary,
}

impl SplitWindow {
    /// The first pass, over the one partition that `pending` holds the start of.
    pub fn survey(
        stream: &Stream,
        slices: &mut Slices,
        window: &Arc<Window>,
        pending: &Pending,
        slice_bytes: usize,
    ) -> Result<SplitWindow> {
        let split = |function: &WindowFunction| match *function {
            WindowFunction::Ranking(ranking) => Split::Ranking(ranking),
            WindowFunction::Framed { start, end, ref aggregate } => {
                let (frame, input) = (Frame { start, end }, pending.start());
                let order_by = if frame.needs_peers() { &window.order_by[..] } else { &[] };
                let summarizer =
                    Summarizer::new(aggregate, order_by, frame, input, slice_bytes / 2);
                let (around, so_far) = Default::default();
                Split::Framed(Box::new(Framed { summarizer, around, so_far }))
            }
        };
        let mut functions: Vec<_> = window.functions.iter().map(split).collect();
        let has_rankings = functions.iter().any(|split| matches!(split, Split::Ranking(_)));
        let mut census = Census::default();
        let pieces = Pieces::walk(stream, slices, &window.partition_by, pending, |piece| {
            if has_rankings {
                census.add(stream, piece, &window.order_by)?;
            }
            framed(&mut functions).try_for_each(|framed| framed.add(stream, piece))
        })?;
        framed(&mut functions).try_for_each(|framed| framed.finish(stream, pieces.rows()))?;
        Ok(SplitWindow { window: Arc::clone(window), pieces, functions, beyond: census.finish() })
    }

    /// The result for these `rows` of one piece.
    pub fn run(
        &self,
        stream: &Stream,
        slices: &mut Slices,
        number: usize,
        rows: Range<usize>,
    ) -> Result<Selection> {
        let piece = self.pieces.get(slices, number)?;
        let results = self.functions.iter().map(|function| match function {
            Split::Ranking(ranking) => {
                let peers = partitions_of(stream, &piece, &[], Some(&self.window.order_by))?;
                let columns = vec![rank(stream, &peers, *ranking, self.beyond[number])?];
                Ok(Table { rows: piece.rows, columns }.slice(rows.clone()).columns.remove(0))
            }
            Split::Framed(framed) => {
                framed.summarizer.run(stream, &piece, &framed.around[number], rows.clone())
            }
        });
        let results = results.collect::<Result<Vec<_>>>()?;
        self.window.select(stream, &piece.slice(rows), &results)
    }
}

fn framed(functions: &mut [Split]) -> impl Iterator<Item = &mut Framed> {
    functions.iter_mut().filter_map(|function| match function {
        Split::Ranking(_) => None,
        Split::Framed(framed) => Some(&mut **framed),
    })
}

impl Framed {
    fn add(&mut self, stream: &Stream, piece: &Table) -> Result<()> {
        let partials = self.summarizer.partials.lift(stream, piece)?;
        let itself = self.summarizer.summarize(stream, &partials, Side::After)?;
        let tables = [self.so_far.upload(stream)?, Some(partials)];
        let so_far = self.summarize(stream, tables, Side::Before)?;
        self.around.push([std::mem::replace(&mut self.so_far, so_far), itself]);
        Ok(())
    }

    /// Goes back over the pieces' own summaries, and leaves each piece that of all after it.
    fn finish(&mut self, stream: &Stream, rows: usize) -> Result<()> {
        self.summarizer.partials.admit(rows)?;
        let mut after = Summary::default();
        for piece in (0..self.around.len()).rev() {
            let tables = [self.around[piece][1].upload(stream)?, after.upload(stream)?];
            let longer = self.summarize(stream, tables, Side::After)?;
            self.around[piece][1] = std::mem::replace(&mut after, longer);
        }
        Ok(())
    }

    fn summarize(
        &self,
        stream: &Stream,
        tables: [Option<Table>; 2],
        side: Side,
    ) -> Result<Summary> {
        let Some(partials) = concat_present(stream, tables)? else { return Ok(Summary::default()) };
        self.summarizer.summarize(stream, &partials, side)
    }
}
