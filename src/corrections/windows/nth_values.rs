//! `lead`, `lag`, `first_value`, `last_value` and `nth_value`, each as the nth row of a frame.
//!
//! With IGNORE NULLS, DataFusion gives the default for an offset of 0 on a null, and misses the nulls
//! among the values of a dictionary or of runs. DataFusion 56 does the same.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, new_null_array};
use datafusion::arrow::compute::{concat, interleave};
use datafusion::arrow::datatypes::Field;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Literal;

use super::call::{Kind, WindowCall, integer_argument};
use super::evaluator::Evaluator;
use crate::algorithms::Edge;
use crate::columns::compacted;

/// `None` unless the built-in window function of `call` is one of these.
pub fn kind_of(call: &WindowCall, result: &Field) -> Result<Option<Kind>> {
    let number = || integer_argument(&call.arguments, 1);
    Ok(match call.callee.name() {
        _ if call.arguments.is_empty() => None,
        "first_value" => Some(Kind::Nth(1)),
        "last_value" => Some(Kind::Nth(-1)),
        "nth_value" => number().map(Kind::Nth),
        name @ ("lead" | "lag") => {
            let offset = number().unwrap_or(1);
            let default =
                call.arguments.get(2).and_then(|it| it.downcast_ref().map(Literal::value));
            let default = match default.filter(|default| !default.is_null()) {
                Some(default) => default.cast_to(result.data_type())?.to_array()?,
                None => new_null_array(result.data_type(), 1),
            };
            let ahead = if name == "lead" { offset } else { offset.saturating_neg() };
            Some(Kind::Shift { ahead, default })
        }
        _ => None,
    })
}

/// The frame whose nth row is the one so many rows `ahead`, and that n.
pub fn frame_of_shift(ahead: i64) -> ([Edge; 2], i64) {
    match ahead {
        1.. => ([Edge::Rows(1), Edge::Unbounded], ahead),
        0 => ([Edge::Rows(0), Edge::Rows(0)], 1),
        _ => ([Edge::Unbounded, Edge::Rows(-1)], ahead),
    }
}

pub struct Nth {
    n: i64,
    default: ArrayRef,
    /// For frames that begin with the partition: the first n forgotten values, or the last.
    earlier: Option<ArrayRef>,
}

impl Nth {
    pub fn new(n: i64, default: ArrayRef, is_running: bool) -> Nth {
        Nth { n, earlier: is_running.then(|| default.slice(0, 0)), default }
    }
}

impl Evaluator for Nth {
    fn evaluate(&mut self, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
        let earlier = self.earlier.as_ref().unwrap_or(&self.default);
        let (known, n) =
            (self.earlier.as_ref().map_or(0, Array::len), self.n.unsigned_abs() as usize);
        let place_of = |frame: &Range<usize>| {
            let rows = known + frame.len();
            if n == 0 || n > rows {
                return (0, 0);
            }
            match if self.n > 0 { n - 1 } else { rows - n } {
                place if place < known => (1, place),
                place => (2, frame.start + place - known),
            }
        };
        let places: Vec<_> = frames.iter().map(place_of).collect();
        Ok(interleave(&[&self.default, earlier, &values[0]].map(Arc::as_ref), &places)?)
    }

    fn forget(&mut self, values: &[ArrayRef], rows: Range<usize>) -> Result<()> {
        let n = self.n.unsigned_abs() as usize;
        let Some(earlier) = self.earlier.as_mut().filter(|_| !rows.is_empty()) else {
            return Ok(());
        };
        let end_of = |all: ArrayRef| {
            let kept = n.min(all.len());
            all.slice(if self.n > 0 { 0 } else { all.len() - kept }, kept)
        };
        let later = end_of(values[0].slice(rows.start, rows.len()));
        *earlier = compacted(&end_of(concat(&[earlier.as_ref(), later.as_ref()])?));
        Ok(())
    }
}
