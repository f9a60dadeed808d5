//! DataFusion's `sum` wraps when it overflows, and a sum of decimals can have more digits than its
//! type allows (<https://github.com/apache/datafusion/issues/16406>). Version 56 does the same.
//!
//! Here the carries are counted, so a sum fails just if its final value does not fit, whatever the
//! order and the partitioning of its rows.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, PrimitiveArray,
};
use datafusion::arrow::compute::{sum, sum_checked};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, Field, FieldRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDF, EmitTo, GroupsAccumulator};
use datafusion::physical_expr::NullState;
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::nulls::filtered_null_mask;

use super::correction::Correction;
use super::distinct;
use super::total::{Addend, Range, Total, with_addend_type};

#[derive(Debug)]
pub struct ExactSum;

impl Correction for ExactSum {
    fn applies_to(&self, value_type: &DataType) -> bool {
        use DataType::*;
        matches!(value_type, Int64 | UInt64 | Duration(_) | Interval(_)) || value_type.is_decimal()
    }

    fn accumulator(&self, _: &AggregateUDF, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        with_addend_type!(args.return_type(), T => {
            let sum = Sum::<T>::new(args.expr_fields[0].data_type(), args.return_type());
            Ok(distinct::if_asked::<T>(&args, sum))
        })
    }

    fn groups_accumulator(
        &self,
        _: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        with_addend_type!(args.return_type(), T => {
            Ok(Box::new(Sums::<T>::new(args.expr_fields[0].data_type(), args.return_type())))
        })
    }

    fn state_fields(&self, _: &AggregateUDF, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(match args.is_distinct {
            true => distinct::state_fields(&args),
            false => state_fields(&args, args.return_type()),
        })
    }
}

/// The wrapped sum, which is null if there are no values, and its carries if it can have any.
pub fn state_fields(args: &StateFieldsArgs, sum_type: &DataType) -> Vec<FieldRef> {
    let field = |part| Field::new(format_state_name(args.name, part), sum_type.clone(), true);
    let carries = can_wrap(args.input_fields[0].data_type()).then_some("carries");
    ["sum"].into_iter().chain(carries).map(|part| Arc::new(field(part))).collect()
}

/// Whether 2^64 values of this type can wrap. A column of carries would slow down other sums.
fn can_wrap(value_type: &DataType) -> bool {
    !matches!(value_type, DataType::Decimal128(..=18, _) | DataType::Decimal256(..=57, _))
}

pub fn overflow(function: &str, result_type: &DataType) -> DataFusionError {
    let message = format!("a result of {function} does not fit {result_type}");
    ArrowError::ArithmeticOverflow(message).into()
}

#[derive(Debug)]
pub struct Sum<T: ArrowPrimitiveType> {
    pub total: Total<T::Native>,
    /// The number of values, or after a merge some positive number if there are any.
    values: usize,
    can_wrap: bool,
    range: Range<T::Native>,
    sum_type: DataType,
}

impl<T: ArrowPrimitiveType<Native: Addend>> Sum<T> {
    pub fn new(value_type: &DataType, sum_type: &DataType) -> Self {
        Sum {
            total: Total::default(),
            values: 0,
            can_wrap: can_wrap(value_type),
            range: Range::of(sum_type),
            sum_type: sum_type.clone(),
        }
    }

    fn scalar(&self, value: T::Native) -> Result<ScalarValue> {
        ScalarValue::new_primitive::<T>((self.values > 0).then_some(value), &self.sum_type)
    }
}

impl<T: ArrowPrimitiveType<Native: Addend> + Debug> Accumulator for Sum<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<T>();
        self.values += values.len() - values.null_count();
        match if self.can_wrap { sum_checked(values) } else { Ok(sum(values)) } {
            Ok(sum) => self.total.add(sum.unwrap_or_default()),
            Err(_) => values.iter().flatten().for_each(|value| self.total.add(value)),
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<T>();
        self.values -= values.len() - values.null_count();
        values.iter().flatten().for_each(|value| self.total.subtract(value));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let carries = self.can_wrap.then_some(self.total.carries);
        [self.total.wrapped].into_iter().chain(carries).map(|part| self.scalar(part)).collect()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        if let Some(carries) = states.get(1).and_then(|carries| sum(carries.as_primitive::<T>())) {
            self.total.carries = self.total.carries.add_wrapping(carries);
        }
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if !self.total.carries.is_zero() || !self.range.contains(self.total.wrapped) {
            return Err(overflow("sum", &self.sum_type));
        }
        self.scalar(self.total.wrapped)
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

/// The sums of many groups.
pub struct Sums<T: ArrowPrimitiveType> {
    wrapped: Vec<T::Native>,
    /// It ends with the last group that has wrapped, so it is nearly always empty.
    carries: Vec<T::Native>,
    nulls: NullState,
    can_wrap: bool,
    sum_type: DataType,
}

impl<T: ArrowPrimitiveType<Native: Addend> + Send> Sums<T> {
    pub fn new(value_type: &DataType, sum_type: &DataType) -> Self {
        let (wrapped, carries, nulls) = Default::default();
        Sums { wrapped, carries, nulls, can_wrap: can_wrap(value_type), sum_type: sum_type.clone() }
    }

    /// Removes these groups. Returns their wrapped sums, and the carries of the first few.
    pub fn emit(&mut self, groups: EmitTo) -> (PrimitiveArray<T>, Vec<T::Native>) {
        let wrapped = groups.take_needed(&mut self.wrapped);
        let carries = self.carries.drain(..wrapped.len().min(self.carries.len())).collect();
        let wrapped = PrimitiveArray::new(wrapped.into(), self.nulls.build(groups));
        (wrapped.with_data_type(self.sum_type.clone()), carries)
    }

    fn states(&self, wrapped: PrimitiveArray<T>, mut carries: Vec<T::Native>) -> Vec<ArrayRef> {
        let carries = self.can_wrap.then(|| {
            carries.resize(wrapped.len(), T::Native::ZERO);
            PrimitiveArray::<T>::new(carries.into(), None)
        });
        let parts = [wrapped].into_iter().chain(carries);
        parts.map(|part| Arc::new(part.with_data_type(self.sum_type.clone())) as _).collect()
    }
}

#[cold]
fn add_carry<N: Addend>(carries: &mut Vec<N>, group: usize, carry: N) {
    carries.resize(carries.len().max(group + 1), N::ZERO);
    carries[group] = carries[group].add_wrapping(carry);
}

impl<T: ArrowPrimitiveType<Native: Addend> + Send> GroupsAccumulator for Sums<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.wrapped.resize(group_count, T::Native::ZERO);
        let (sums, carries) = (&mut self.wrapped[..], &mut self.carries);
        let values = values[0].as_primitive::<T>();
        self.nulls.accumulate(groups, values, filter, group_count, move |group, value| {
            let sum = sums[group];
            sums[group] = sum.add_wrapping(value);
            if sum.wraps_with(value) {
                add_carry(carries, group, sum.carry(value));
            }
        });
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        let (wrapped, carries) = self.emit(groups);
        Ok(self.states(wrapped, carries))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let nulls = filtered_null_mask(filter, &values[0]);
        let wrapped = PrimitiveArray::new(values[0].as_primitive::<T>().values().clone(), nulls);
        Ok(self.states(wrapped, Vec::new()))
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        let carries = states.get(1).map_or(&[][..], |carries| carries.as_primitive::<T>().values());
        for (carry, group) in carries.iter().zip(groups).filter(|(carry, _)| !carry.is_zero()) {
            add_carry(&mut self.carries, *group, *carry);
        }
        self.update_batch(states, groups, None, group_count)
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let ((sums, carries), range) = (self.emit(groups), Range::of(&self.sum_type));
        let fit = carries.iter().all(|carries| carries.is_zero())
            && sums.values().iter().all(|sum| range.contains(*sum));
        if fit { Ok(Arc::new(sums)) } else { Err(overflow("sum", &self.sum_type)) }
    }

    fn size(&self) -> usize {
        let numbers = self.wrapped.capacity() + self.carries.capacity();
        numbers * size_of::<T::Native>() + self.nulls.size()
    }
}
