//! DataFusion slides a float sum, mean, variance, covariance or regression by subtracting the rows
//! that leave the frame. So one huge value, infinity or NaN spoils every later frame of its
//! partition. DataFusion 56 does the same.
//!
//! Here each result comes from its frame's own rows, in constant time for each row.

use std::convert::identity;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::error::Result;

use super::evaluator::Evaluator;
use crate::corrections::aggregates::{Comoments, bivariate_named};
use crate::device::kernels::Bivariate;

/// An aggregate of doubles. Those of two arguments call the first `y` and the second `x`.
#[derive(Clone, Copy)]
pub enum Fold {
    /// The result is a function of the sum of the only argument.
    Sum(fn(Sum) -> f64),
    /// The result is a function of a statistic of both arguments. A single argument is paired with itself.
    Moments(Bivariate, fn(f64) -> f64),
}

impl Fold {
    /// The fold for the built-in aggregate of this name, if it is one of floats.
    pub fn named(name: &str) -> Option<Fold> {
        let mean = |sum: Sum| sum.total / sum.count;
        let (sample, population) = (Bivariate::SampleCovariance, Bivariate::PopulationCovariance);
        Some(match name {
            "sum" => Fold::Sum(|sum| sum.total),
            "avg" => Fold::Sum(mean),
            "var" => Fold::Moments(sample, identity),
            "var_pop" => Fold::Moments(population, identity),
            "stddev" => Fold::Moments(sample, f64::sqrt),
            "stddev_pop" => Fold::Moments(population, f64::sqrt),
            _ => Fold::Moments(bivariate_named(name)?, identity),
        })
    }
}

impl Evaluator for Fold {
    fn evaluate(&mut self, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
        let [y, x] = [0, values.len() - 1].map(|at| values[at].as_primitive::<Float64Type>());
        let nulls = NullBuffer::union(y.nulls(), x.nulls());
        let counts = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        Ok(Arc::new(match *self {
            Fold::Sum(finish) => {
                // Every other sum starts from +0, and so never gives -0.
                let lift = |row| counts(row).then(|| Sum { count: 1.0, total: 0.0 + y.value(row) });
                fold(frames, lift, Sum::plus, |sum| Some(finish(sum)))
            }
            Fold::Moments(function, finish) => {
                let lift = |row| counts(row).then(|| Comoments::of(x.value(row), y.value(row)));
                fold(frames, lift, Comoments::merged, |pairs| pairs.statistic(function).map(finish))
            }
        }))
    }
}

/// Each frame is cut at a pivot. The folds from each earlier row up to the pivot are kept, and the
/// fold from the pivot on grows. When a frame begins past the pivot, its end is the new pivot.
fn fold<S: Copy>(
    frames: &[Range<usize>],
    lift: impl Fn(usize) -> Option<S>,
    merge: impl Fn(S, S) -> S,
    finish: impl Fn(S) -> Option<f64>,
) -> Float64Array {
    let join = |a: Option<S>, b: Option<S>| a.zip(b).map(|(a, b)| merge(a, b)).or(a).or(b);
    // `before[n]` is the fold of the n rows before the pivot.
    let (mut before, mut pivot, mut after, mut end) = (vec![None], 0, None, 0);
    let result = |frame: &Range<usize>| {
        if frame.start > pivot || frame.end < end {
            before.truncate(1);
            (pivot, after, end) = (frame.end, None, frame.end);
        }
        while before.len() <= pivot - frame.start {
            before.push(join(lift(pivot - before.len()), before[before.len() - 1]));
        }
        after = (end..frame.end).map(&lift).fold(after, join);
        end = frame.end;
        join(before[pivot - frame.start], after).and_then(&finish)
    };
    frames.iter().map(result).collect()
}

#[derive(Clone, Copy)]
pub struct Sum {
    count: f64,
    total: f64,
}

impl Sum {
    fn plus(self, other: Sum) -> Sum {
        Sum { count: self.count + other.count, total: self.total + other.total }
    }
}
