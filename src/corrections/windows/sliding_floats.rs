//! DataFusion slides a float sum, mean, variance, covariance or regression by subtracting the rows
//! that leave the frame. So one huge value, infinity or NaN spoils every later frame of its
//! partition. DataFusion 56 does the same.
//!
//! Here each result comes from its frame's own rows, in constant time for each row.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::error::Result;

use super::evaluator::Evaluator;

/// An aggregate of doubles. Those of two arguments call the first `y` and the second `x`.
#[derive(Clone, Copy)]
pub enum Fold {
    /// Of the sum of the argument at this position.
    Sum(usize, fn(Sum) -> f64),
    Moments(fn(Moments) -> Option<f64>),
}

impl Fold {
    /// The fold for the built-in aggregate of this name, if it is one of floats.
    pub fn named(name: &str) -> Option<Fold> {
        let mean = |sum: Sum| sum.total / sum.count;
        Some(Fold::Moments(match name {
            "sum" => return Some(Fold::Sum(0, |sum| sum.total)),
            "avg" | "regr_avgy" => return Some(Fold::Sum(0, mean)),
            "regr_avgx" => return Some(Fold::Sum(1, mean)),
            "var" | "covar_samp" => |moments| moments.covariance(1.0),
            "var_pop" | "covar_pop" => |moments| moments.covariance(0.0),
            "stddev" => |moments| moments.covariance(1.0).map(f64::sqrt),
            "stddev_pop" => |moments| moments.covariance(0.0).map(f64::sqrt),
            "corr" => Moments::correlation,
            "regr_sxx" => |moments| Some(moments.xx),
            "regr_syy" => |moments| Some(moments.yy),
            "regr_sxy" => |moments| Some(moments.xy),
            "regr_slope" => Moments::slope,
            "regr_intercept" => |moments| Some(moments.y - moments.slope()? * moments.x),
            "regr_r2" => |moments| {
                let slope = moments.slope().filter(|_| moments.yy != 0.0)?;
                Some(slope * moments.xy / moments.yy)
            },
            _ => return None,
        }))
    }
}

impl Evaluator for Fold {
    fn evaluate(&mut self, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
        let [y, x] = [0, values.len() - 1].map(|at| values[at].as_primitive::<Float64Type>());
        let nulls = NullBuffer::union(y.nulls(), x.nulls());
        let counts = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        Ok(Arc::new(match *self {
            Fold::Sum(position, finish) => {
                let values = [y, x][position];
                let lift = |row| counts(row).then(|| Sum { count: 1.0, total: values.value(row) });
                fold(frames, lift, Sum::plus, |sum| Some(finish(sum)))
            }
            Fold::Moments(finish) => {
                let lift = |row| counts(row).then(|| Moments::of(x.value(row), y.value(row)));
                fold(frames, lift, Moments::merged, finish)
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

/// The means of some pairs, and the sums of the products of their deviations from those means.
#[derive(Clone, Copy)]
pub struct Moments {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Moments {
    fn of(x: f64, y: f64) -> Moments {
        let [dx, dy] = [x, y].map(|value| if value.is_finite() { 0.0 } else { f64::NAN });
        Moments { count: 1.0, x, y, xx: dx, yy: dy, xy: dx + dy }
    }

    /// The update of Chan, Golub and LeVeque, under which equal values have a variance of exactly 0.
    fn merged(self, other: Moments) -> Moments {
        let (count, dx, dy) = (self.count + other.count, other.x - self.x, other.y - self.y);
        let share = other.count / count;
        let weight = self.count * share;
        Moments {
            count,
            x: self.x + dx * share,
            y: self.y + dy * share,
            xx: self.xx + other.xx + dx * dx * weight,
            yy: self.yy + other.yy + dy * dy * weight,
            xy: self.xy + other.xy + dx * dy * weight,
        }
    }

    fn covariance(self, lost_degrees: f64) -> Option<f64> {
        (self.count > lost_degrees).then(|| self.xy / (self.count - lost_degrees))
    }

    /// As in DataFusion, a NaN in only one of the two arguments gives a null.
    fn correlation(self) -> Option<f64> {
        let is_defined = self.xx != 0.0 && self.yy != 0.0 && self.xx.is_nan() == self.yy.is_nan();
        is_defined.then(|| self.xy / self.xx.sqrt() / self.yy.sqrt())
    }

    fn slope(self) -> Option<f64> {
        (self.count > 1.0 && self.xx != 0.0).then(|| self.xy / self.xx)
    }
}
