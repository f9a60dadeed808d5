//! The trait that computes a window function once its frames are found.

use std::ops::Range;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::PartitionEvaluator;

/// Computes a function over frames. It sees only the rows that count, as its `values`.
pub trait Evaluator: Send {
    /// There is at least one frame. Once rows have been forgotten, all frames are of their partition.
    fn evaluate(&mut self, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef>;

    /// The next `values` will begin at the end of these `rows`, which are the first that the
    /// evaluator has seen of the last partition.
    fn forget(&mut self, _values: &[ArrayRef], _rows: Range<usize>) -> Result<()> {
        Ok(())
    }
}

impl Evaluator for Box<dyn PartitionEvaluator> {
    fn evaluate(&mut self, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
        let results = frames.iter().map(|frame| self.as_mut().evaluate(values, frame));
        ScalarValue::iter_to_array(results.collect::<Result<Vec<_>>>()?)
    }
}
