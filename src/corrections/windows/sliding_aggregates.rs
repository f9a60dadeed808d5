//! DataFusion slides a frame only by retracting rows from an accumulator. So it refuses `bit_or`,
//! `bool_and`, `string_agg` and others in a frame that loses rows, and gives a `bit_xor` of 0 where
//! only nulls are left. DataFusion 56 still refuses them.
//!
//! Here an accumulator retracts only where that is exact. Any other merges the states of a tree.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::utils::transpose;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::call::{StandIn, is_builtin};
use super::evaluator::Evaluator;
use super::reversal;
use super::sliding_floats::Fold;
use crate::functions;

type Aggregate = Arc<AggregateFunctionExpr>;

/// The rows, or the nodes, that one node of the tree stands for.
const FAN_OUT: usize = 32;

/// How an aggregate gets from one frame to the next.
#[derive(Clone, Copy)]
pub enum Method {
    /// The frames begin with their partition.
    Grow {
        moves_back: bool,
    },
    Retract,
    Fold(Fold),
    Tree,
}

impl Method {
    pub fn of(function: &StandIn, aggregate: &Aggregate) -> Method {
        if function.frame.is_ever_expanding() {
            return Method::Grow { moves_back: function.moves_back };
        }
        let arguments = function.call.arguments.iter();
        let types: Vec<_> = arguments.flat_map(|value| value.data_type(&function.input)).collect();
        let (name, is_builtin) = (aggregate.fun().name(), is_builtin(&function.call.callee));
        let is_plain = is_builtin && !aggregate.is_distinct();
        let are_doubles = types.iter().all(|it| *it == DataType::Float64);
        if let Some(fold) = Fold::named(name).filter(|_| is_plain && are_doubles) {
            return Method::Fold(fold);
        }
        let is_exact = match name {
            _ if !is_builtin || functions::is_own(aggregate.fun()) => true,
            "sum" | "avg" | "count" if !types.iter().any(DataType::is_floating) => true,
            "count" | "regr_count" | "min" | "max" | "median" | "percentile_cont" => is_plain,
            _ => false,
        };
        let retracts = is_exact && aggregate.create_sliding_accumulator().is_ok();
        if retracts { Method::Retract } else { Method::Tree }
    }

    pub fn evaluator(self, aggregate: &Aggregate) -> Box<dyn Evaluator> {
        let aggregate = Arc::clone(aggregate);
        match self {
            Method::Fold(fold) => Box::new(fold),
            Method::Tree => Box::new(Tree(aggregate)),
            method => Box::new(Moving { aggregate, method, held: None, past: Past::Empty }),
        }
    }
}

/// One accumulator that follows the frames.
struct Moving {
    aggregate: Aggregate,
    method: Method,
    /// The accumulator, and the rows that it holds besides those of the past.
    held: Option<(Box<dyn Accumulator>, Range<usize>)>,
    past: Past,
}

/// The forgotten rows with which every growing frame begins.
enum Past {
    Empty,
    /// Only the accumulator has them.
    Held,
    /// A new accumulator can start from this state when a frame's end has moved back.
    Saved(Vec<ArrayRef>),
}

impl Moving {
    fn accumulator_of_the_past(&self) -> Result<Box<dyn Accumulator>> {
        let mut accumulator = match self.method {
            Method::Retract => self.aggregate.create_sliding_accumulator()?,
            _ => self.aggregate.create_accumulator()?,
        };
        if let Past::Saved(state) = &self.past {
            accumulator.merge_batch(state)?;
        }
        Ok(accumulator)
    }

    fn result(&mut self, values: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        if frame.is_empty() && matches!(self.past, Past::Empty) {
            return of_no_rows(&self.aggregate);
        }
        let retracts = matches!(self.method, Method::Retract);
        let leads_there = |rows: &Range<usize>| {
            rows.end <= frame.end
                && (rows.start == frame.start || (retracts && rows.contains(&frame.start)))
        };
        let (mut accumulator, rows) = match self.held.take().filter(|held| leads_there(&held.1)) {
            Some(held) => held,
            None => (self.accumulator_of_the_past()?, frame.start..frame.start),
        };
        with_slices(values, rows.end..frame.end, |rows| accumulator.update_batch(rows))?;
        with_slices(values, rows.start..frame.start, |rows| accumulator.retract_batch(rows))?;
        self.held.insert((accumulator, frame.clone())).0.evaluate()
    }
}

impl Evaluator for Moving {
    fn evaluate(&mut self, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
        each_result(frames, |frame| self.result(values, frame))
    }

    fn forget(&mut self, values: &[ArrayRef], rows: Range<usize>) -> Result<()> {
        let grows = matches!(self.method, Method::Grow { .. });
        self.held.take_if(|(_, held)| held.start < if grows { rows.start } else { rows.end });
        if let Some((_, held)) = &mut self.held {
            *held = held.start.saturating_sub(rows.end)..held.end - rows.end;
        }
        match self.method {
            _ if rows.is_empty() => {}
            Method::Grow { moves_back: false } => self.past = Past::Held,
            Method::Grow { moves_back: true } => {
                let mut accumulator = self.accumulator_of_the_past()?;
                with_slices(values, rows, |rows| accumulator.update_batch(rows))?;
                self.past = Past::Saved(columns_of(vec![accumulator.state()?])?);
            }
            _ => {}
        }
        Ok(())
    }
}

/// A new accumulator for each frame, which takes the rows at the frame's two ends and, for those
/// between, the states of a few nodes of each level.
struct Tree(Aggregate);

impl Tree {
    /// Gives `accumulator` these `nodes` of a level, from left to right. Level 0 is the rows.
    fn feed(
        &self,
        accumulator: &mut dyn Accumulator,
        levels: &mut Vec<Vec<ArrayRef>>,
        level: usize,
        nodes: Range<usize>,
    ) -> Result<()> {
        // The state of a list or of a joined string is no smaller than its rows.
        if nodes.len() < 2 * FAN_OUT || reversal::shows_order(&self.0) {
            return add(accumulator, levels, level, nodes);
        }
        if levels.len() == level + 1 {
            let state_of = |parent: usize| {
                let mut accumulator = self.0.create_accumulator()?;
                add(accumulator.as_mut(), levels, level, parent * FAN_OUT..(parent + 1) * FAN_OUT)?;
                accumulator.state()
            };
            let states = (0..levels[level][0].len() / FAN_OUT).map(state_of);
            let states = columns_of(states.collect::<Result<_>>()?)?;
            levels.push(states);
        }
        let parents = nodes.start.div_ceil(FAN_OUT)..nodes.end / FAN_OUT;
        add(accumulator, levels, level, nodes.start..parents.start * FAN_OUT)?;
        self.feed(accumulator, levels, level + 1, parents.clone())?;
        add(accumulator, levels, level, parents.end * FAN_OUT..nodes.end)
    }
}

impl Evaluator for Tree {
    fn evaluate(&mut self, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
        let mut levels = vec![values.to_vec()];
        each_result(frames, |frame| {
            if frame.is_empty() {
                return of_no_rows(&self.0);
            }
            let mut accumulator = self.0.create_accumulator()?;
            self.feed(accumulator.as_mut(), &mut levels, 0, frame.clone())?;
            accumulator.evaluate()
        })
    }
}

fn add(
    accumulator: &mut dyn Accumulator,
    levels: &[Vec<ArrayRef>],
    level: usize,
    nodes: Range<usize>,
) -> Result<()> {
    with_slices(&levels[level], nodes, |nodes| match level {
        0 => accumulator.update_batch(nodes),
        _ => accumulator.merge_batch(nodes),
    })
}

/// Calls `then` with these `rows` of `columns`, unless there are none.
fn with_slices(
    columns: &[ArrayRef],
    rows: Range<usize>,
    then: impl FnOnce(&[ArrayRef]) -> Result<()>,
) -> Result<()> {
    let slice = |column: &ArrayRef| column.slice(rows.start, rows.len());
    match columns {
        _ if rows.is_empty() => Ok(()),
        [column] => then(&[slice(column)]),
        _ => then(&columns.iter().map(slice).collect::<Vec<_>>()),
    }
}

fn columns_of(states: Vec<Vec<ScalarValue>>) -> Result<Vec<ArrayRef>> {
    transpose(states).into_iter().map(ScalarValue::iter_to_array).collect()
}

fn of_no_rows(aggregate: &Aggregate) -> Result<ScalarValue> {
    aggregate.default_value(aggregate.field().data_type())
}

/// The column of each frame's `result`, which is computed once for a run of equal frames.
fn each_result(
    frames: &[Range<usize>],
    mut result: impl FnMut(&Range<usize>) -> Result<ScalarValue>,
) -> Result<ArrayRef> {
    let (mut results, mut picks) = (Vec::new(), Vec::with_capacity(frames.len()));
    for run in frames.chunk_by(PartialEq::eq) {
        picks.resize(picks.len() + run.len(), results.len() as u32);
        results.push(result(&run[0])?);
    }
    let results = ScalarValue::iter_to_array(results)?;
    if results.len() == frames.len() {
        return Ok(results);
    }
    Ok(take(&results, &UInt32Array::from(picks), None)?)
}
