//! DISTINCT for the corrected accumulators.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, PrimitiveArray};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, Field, FieldRef};
use datafusion::common::hash_map::Entry;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{HashMap, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::physical_expr::aggregate::utils::Hashable;

/// `accumulator` itself, or for a call with DISTINCT one that gives it each value once.
pub fn if_asked<T: ArrowPrimitiveType + Debug>(
    args: &AccumulatorArgs,
    accumulator: impl Accumulator + 'static,
) -> Box<dyn Accumulator> {
    let inner = Box::new(accumulator);
    if !args.is_distinct {
        return inner;
    }
    let value_type = args.expr_fields[0].data_type().clone();
    Box::new(Distinct::<T> { copies: HashMap::new(), value_type, inner })
}

pub fn state_fields(args: &StateFieldsArgs) -> Vec<FieldRef> {
    let list = DataType::new_list(args.input_fields[0].data_type().clone(), true);
    vec![Arc::new(Field::new(format_state_name(args.name, "distinct"), list, true))]
}

#[derive(Debug)]
struct Distinct<T: ArrowPrimitiveType> {
    /// How often each value has been added and not retracted.
    copies: HashMap<Hashable<T::Native>, usize>,
    value_type: DataType,
    inner: Box<dyn Accumulator>,
}

fn array_of<T: ArrowPrimitiveType>(
    values: impl Iterator<Item = T::Native>,
    value_type: &DataType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::from_iter_values(values).with_data_type(value_type.clone()))
}

impl<T: ArrowPrimitiveType + Debug> Accumulator for Distinct<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let first_copies = values[0].as_primitive::<T>().iter().flatten().filter(|value| {
            let copies = self.copies.entry(Hashable(*value)).or_default();
            *copies += 1;
            *copies == 1
        });
        self.inner.update_batch(&[array_of::<T>(first_copies, &self.value_type)])
    }

    fn supports_retract_batch(&self) -> bool {
        self.inner.supports_retract_batch()
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let last_copies = values[0].as_primitive::<T>().iter().flatten().filter(|value| {
            let copies = self.copies.entry(Hashable(*value));
            let left = copies.and_replace_entry_with(|_, copies| (copies > 1).then(|| copies - 1));
            matches!(left, Entry::Vacant(_))
        });
        self.inner.retract_batch(&[array_of::<T>(last_copies, &self.value_type)])
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = array_of::<T>(self.copies.keys().map(|value| value.0), &self.value_type);
        Ok(vec![SingleRowListArrayBuilder::new(values).build_list_scalar()])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|list| self.update_batch(&[list]))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.copies.allocation_size() + self.inner.size()
    }
}
