//! DataFusion's `var_pop` and `stddev_pop` of a lone NaN or infinity are NaN with GROUP BY, but 0
//! without it and in a window. Here they are always NaN.

use datafusion::arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF};

/// The accumulator of the function `stock`, with that one result corrected.
pub fn accumulator(stock: &AggregateUDF, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
    Ok(Box::new(Variance(stock.accumulator(args)?)))
}

#[derive(Debug)]
struct Variance(Box<dyn Accumulator>);

fn is_not_finite(moment: &ScalarValue) -> bool {
    matches!(moment, ScalarValue::Float64(Some(moment)) if !moment.is_finite())
}

impl Accumulator for Variance {
    fn evaluate(&mut self) -> Result<ScalarValue> {
        let variance = self.0.evaluate()?;
        let is_wrong = variance == 0.0_f64.into() && self.0.state()?.iter().any(is_not_finite);
        Ok(if is_wrong { f64::NAN.into() } else { variance })
    }

    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(values)
    }

    fn supports_retract_batch(&self) -> bool {
        self.0.supports_retract_batch()
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.retract_batch(values)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states)
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
