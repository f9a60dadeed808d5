//! DataFusion's grouped `min` and `max` of floats depend on where a NaN or a zero arrives, and the
//! maximum of -inf is finite (<https://github.com/apache/datafusion/issues/24432>). Version 56 mends
//! this. Here they follow the total order, as they do without GROUP BY.

use datafusion::arrow::array::ArrowNativeTypeOp;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type,
};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, GroupsAccumulator};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

use super::correction::Correction;

#[derive(Debug)]
pub struct FloatExtremes;

impl Correction for FloatExtremes {
    fn applies_to(&self, value_type: &DataType) -> bool {
        value_type.is_floating()
    }

    fn sliding_accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        stock.create_sliding_accumulator(args)
    }

    fn groups_accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let is_max = stock.is_descending() == Some(true);
        Ok(match args.return_type() {
            DataType::Float16 => extremes::<Float16Type>(is_max),
            DataType::Float32 => extremes::<Float32Type>(is_max),
            _ => extremes::<Float64Type>(is_max),
        })
    }
}

fn extremes<T: ArrowPrimitiveType + Send>(is_max: bool) -> Box<dyn GroupsAccumulator> {
    if is_max {
        keeping::<T>(T::Native::MIN_TOTAL_ORDER, T::Native::is_gt)
    } else {
        keeping::<T>(T::Native::MAX_TOTAL_ORDER, T::Native::is_lt)
    }
}

fn keeping<T: ArrowPrimitiveType + Send>(
    worst: T::Native,
    is_better: impl Fn(T::Native, T::Native) -> bool + Send + Sync + 'static,
) -> Box<dyn GroupsAccumulator> {
    let keep = move |best: &mut T::Native, value| {
        if is_better(value, *best) {
            *best = value;
        }
    };
    Box::new(
        PrimitiveGroupsAccumulator::<T, _>::new(&T::DATA_TYPE, keep).with_starting_value(worst),
    )
}
