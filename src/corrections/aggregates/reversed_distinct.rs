//! To share a sort, DataFusion reverses an aggregate's `ORDER BY` and tells the accumulator to undo that.
//! Those of `array_agg` and `string_agg` with DISTINCT do not, and give their values backwards.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF};
use datafusion::physical_expr::PhysicalSortExpr;

use super::correction::Correction;

/// Those accumulators sort their values themselves, so they can be given the order that was written.
#[derive(Debug)]
pub struct ReversedDistinct;

impl Correction for ReversedDistinct {
    fn applies_to(&self, _: &DataType) -> bool {
        true
    }

    fn accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        if !(args.is_distinct && args.is_reversed) {
            return stock.accumulator(args);
        }
        let written: Vec<_> = args.order_bys.iter().map(PhysicalSortExpr::reverse).collect();
        stock.accumulator(AccumulatorArgs { order_bys: &written, is_reversed: false, ..args })
    }
}
