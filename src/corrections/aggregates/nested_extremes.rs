//! DataFusion's `min` and `max` of structs take a null field to equal anything, so they depend on the
//! order of the rows. Here nested values compare as they do under `<`, where a null part is least.

use std::cmp::Ordering;

use datafusion::arrow::array::{ArrayRef, make_comparator};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;

use super::correction::Correction;

#[derive(Debug)]
pub struct NestedExtremes;

impl Correction for NestedExtremes {
    fn applies_to(&self, value_type: &DataType) -> bool {
        value_type.is_nested() && !matches!(value_type, DataType::Dictionary(..))
    }

    fn accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Extreme::new(stock, &args)?))
    }

    fn groups_accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let empty = Extreme::new(stock, &args)?;
        Ok(Box::new(GroupsAccumulatorAdapter::new(move || Ok(Box::new(empty.clone()) as _))))
    }
}

#[derive(Clone, Debug)]
struct Extreme {
    best: ScalarValue,
    /// How a better value compares with a worse one.
    better: Ordering,
}

impl Extreme {
    fn new(stock: &AggregateUDF, args: &AccumulatorArgs) -> Result<Extreme> {
        let is_max = stock.is_descending() == Some(true);
        let better = if is_max { Ordering::Greater } else { Ordering::Less };
        Ok(Extreme { best: ScalarValue::try_from(args.return_type())?, better })
    }
}

impl Accumulator for Extreme {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let (values, options) = (&arguments[0], SortOptions::default());
        let (compare, nulls) = (make_comparator(values, values, options)?, values.logical_nulls());
        let rows =
            (0..values.len()).filter(|row| nulls.as_ref().is_none_or(|it| it.is_valid(*row)));
        let keep_better = |best, row| if compare(row, best) == self.better { row } else { best };
        if let Some(row) = rows.reduce(keep_better)
            && (self.best.is_null()
                || make_comparator(values, &self.best.to_array()?, options)?(row, 0) == self.better)
        {
            self.best = ScalarValue::try_from_array(values, row)?.compacted();
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.best.clone()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.best.clone())
    }

    fn size(&self) -> usize {
        size_of::<Ordering>() + self.best.size()
    }
}
