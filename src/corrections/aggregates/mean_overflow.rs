//! DataFusion's `avg` wraps or fails when the sum of its durations, or of its 256-bit decimals, does
//! not fit their own type, although the mean does. It also fails for decimals of negative scale.
//! Version 56 still wraps.
//!
//! Here a mean is the exact sum, divided by the count and rounded toward zero.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, PrimitiveArray};
use datafusion::arrow::buffer::{MutableBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{
    ArrowNativeType, ArrowPrimitiveType, DataType, Field, FieldRef, Int64Type, ToByteSlice,
};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDF, EmitTo, GroupsAccumulator};
use num_bigint::{BigInt, Sign};

use super::correction::Correction;
use super::distinct;
use super::sum_overflow::{self, Sum, Sums, overflow};
use super::total::{Addend, Range, Total, with_addend_type};
use crate::columns::precision_and_scale;

#[derive(Debug)]
pub struct ExactMean;

impl Correction for ExactMean {
    /// DataFusion sums narrower decimals in a wider type.
    fn applies_to(&self, value_type: &DataType) -> bool {
        matches!(value_type, DataType::Duration(_) | DataType::Decimal256(..))
            || scale_of(value_type) < 0
    }

    fn accumulator(&self, _: &AggregateUDF, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let value_type = args.expr_fields[0].data_type();
        let count =
            count_udaf().accumulator(AccumulatorArgs { is_distinct: false, ..args.clone() })?;
        with_addend_type!(value_type, T => {
            let (sum, divider) = (Sum::<T>::new(value_type, value_type), Divider::new(&args));
            Ok(distinct::if_asked::<T>(&args, Mean { count, sum, divider }))
        })
    }

    fn groups_accumulator(
        &self,
        _: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let value_type = args.expr_fields[0].data_type();
        let counts = count_udaf().create_groups_accumulator(args.clone())?;
        with_addend_type!(value_type, T => {
            let (sums, divider) = (Sums::<T>::new(value_type, value_type), Divider::new(&args));
            Ok(Box::new(Means { counts, sums, divider }))
        })
    }

    fn state_fields(&self, _: &AggregateUDF, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if args.is_distinct {
            return Ok(distinct::state_fields(&args));
        }
        let count = Field::new(format_state_name(args.name, "count"), DataType::Int64, true);
        let sum = sum_overflow::state_fields(&args, args.input_fields[0].data_type());
        Ok([vec![Arc::new(count)], sum].concat())
    }
}

fn scale_of(data_type: &DataType) -> i8 {
    precision_and_scale(data_type).map_or(0, |(_, scale)| scale)
}

/// Turns totals into means.
#[derive(Debug)]
struct Divider<N> {
    /// From the scale of the values to that of the mean.
    factor: usize,
    range: Range<N>,
    mean_type: DataType,
}

impl<N: Addend> Divider<N> {
    fn new(args: &AccumulatorArgs) -> Self {
        let mean_type = args.return_type().clone();
        let digits = scale_of(&mean_type) - scale_of(args.expr_fields[0].data_type());
        Divider { factor: 10_usize.pow(digits as u32), range: Range::of(&mean_type), mean_type }
    }

    fn mean(&self, total: Total<N>, count: i64) -> Result<Option<N>> {
        if count == 0 {
            return Ok(None);
        }
        let scaled = total.wrapped.mul_checked(N::usize_as(self.factor));
        let mean = match (scaled, N::from_usize(count as usize)) {
            (Ok(scaled), Some(count)) if total.carries.is_zero() => {
                Some(scaled.div_wrapping(count))
            }
            _ => {
                let sum = (widen(total.carries) << (8 * size_of::<N>())) + widen(total.wrapped);
                narrow(&(sum * self.factor / count))
            }
        };
        let mean = mean.filter(|mean| self.range.contains(*mean));
        mean.map(Some).ok_or_else(|| overflow("avg", &self.mean_type))
    }
}

fn widen<N: ArrowNativeType>(signed: N) -> BigInt {
    BigInt::from_signed_bytes_le(signed.to_byte_slice())
}

fn narrow<N: ArrowNativeType>(number: &BigInt) -> Option<N> {
    let mut bytes = MutableBuffer::new(size_of::<N>());
    bytes.extend_from_slice(&number.to_signed_bytes_le());
    if bytes.len() > size_of::<N>() {
        return None;
    }
    bytes.resize(size_of::<N>(), if number.sign() == Sign::Minus { u8::MAX } else { 0 });
    Some(ScalarBuffer::<N>::from(bytes)[0])
}

#[derive(Debug)]
struct Mean<T: ArrowPrimitiveType> {
    count: Box<dyn Accumulator>,
    sum: Sum<T>,
    divider: Divider<T::Native>,
}

impl<T: ArrowPrimitiveType<Native: Addend> + Debug> Accumulator for Mean<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count.update_batch(values)?;
        self.sum.update_batch(values)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count.retract_batch(values)?;
        self.sum.retract_batch(values)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok([self.count.state()?, self.sum.state()?].concat())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.count.merge_batch(&states[..1])?;
        self.sum.merge_batch(&states[1..])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mean = self.divider.mean(self.sum.total, self.count.evaluate()?.try_into()?)?;
        ScalarValue::new_primitive::<T>(mean, &self.divider.mean_type)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.count.size()
    }
}

/// The means of many groups.
struct Means<T: ArrowPrimitiveType> {
    counts: Box<dyn GroupsAccumulator>,
    sums: Sums<T>,
    divider: Divider<T::Native>,
}

impl<T: ArrowPrimitiveType<Native: Addend> + Send> GroupsAccumulator for Means<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.counts.update_batch(values, groups, filter, group_count)?;
        self.sums.update_batch(values, groups, filter, group_count)
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok([self.counts.state(groups)?, self.sums.state(groups)?].concat())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let counts = self.counts.convert_to_state(values, filter)?;
        Ok([counts, self.sums.convert_to_state(values, filter)?].concat())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.counts.merge_batch(&states[..1], groups, group_count)?;
        self.sums.merge_batch(&states[1..], groups, group_count)
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let (counts, (sums, carries)) = (self.counts.evaluate(groups)?, self.sums.emit(groups));
        let counts = counts.as_primitive::<Int64Type>().values().iter().enumerate();
        let means = counts.map(|(group, count)| {
            let carries = carries.get(group).copied().unwrap_or_default();
            self.divider.mean(Total { wrapped: sums.value(group), carries }, *count)
        });
        let means = means.collect::<Result<PrimitiveArray<T>>>()?;
        Ok(Arc::new(means.with_data_type(self.divider.mean_type.clone())))
    }

    fn size(&self) -> usize {
        self.counts.size() + self.sums.size()
    }
}
