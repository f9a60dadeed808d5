//! The trait that each correction of an aggregate function implements.

use std::fmt::Debug;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, GroupsAccumulator};

/// The accumulators that replace those of the function `stock`.
pub trait Correction: Debug + Sync {
    /// Whether DataFusion's accumulators are wrong for a first argument of this type.
    fn applies_to(&self, value_type: &DataType) -> bool;

    fn accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        stock.accumulator(args)
    }

    fn sliding_accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        self.accumulator(stock, args)
    }

    /// This accumulator is never asked for in a call with DISTINCT.
    fn groups_accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        stock.create_groups_accumulator(args)
    }

    fn state_fields(&self, stock: &AggregateUDF, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        stock.state_fields(args)
    }
}
