//! Sums and means of integers, decimals and durations. They are folded in states too wide to wrap,
//! so only the final result has to fit its type.

use std::ops::RangeInclusive;

use arrow::datatypes::{DataType, i256};
use arrow::error::ArrowError;

use super::fold::width_of;
use crate::columns::precision_and_scale;
use crate::device::kernels::{Fold, Numbers};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// The narrowest sum that has 13 digits to spare for values of this type.
pub fn fold_for(value_type: &DataType) -> Fold<'static> {
    match precision_and_scale(value_type) {
        None | Some((..=25, _)) => Fold::Sum128,
        Some((..=63, _)) => Fold::Sum256,
        Some(_) => Fold::Sum384,
    }
}

/// The sums that `states` of [`fold_for`] hold, or with `counts` the means, as `result_type`.
pub fn finish(
    stream: &Stream,
    states: &Buffer<u8>,
    counts: Option<&Buffer<u64>>,
    value_type: &DataType,
    result_type: &DataType,
) -> Result<Buffer<u8>> {
    let factor = factor_of(value_type, result_type);
    let sums = Numbers { bytes: states, width: fold_for(value_type).width() };
    let width = width_of(result_type);
    let results = stream.alloc(states.len() / sums.width * width)?;
    let out = Numbers { bytes: &results, width };
    if !stream.finish_integer_sums(sums, counts, factor, range_of(result_type), out)? {
        return Err(overflow(counts.is_some(), result_type).into());
    }
    Ok(results)
}

/// The factor from the scale of the values to that of their sum or mean.
pub fn factor_of(value_type: &DataType, result_type: &DataType) -> u32 {
    let scale = |data_type| precision_and_scale(data_type).map_or(0, |(_, scale)| scale);
    10_u32.pow((scale(result_type) - scale(value_type)) as u32)
}

pub fn overflow(is_mean: bool, result_type: &DataType) -> ArrowError {
    let name = if is_mean { "avg" } else { "sum" };
    ArrowError::ArithmeticOverflow(format!("a result of {name} does not fit {result_type}"))
}

/// The range of a decimal's digits, or else of a type's width.
pub fn range_of(data_type: &DataType) -> RangeInclusive<i256> {
    let Some((precision, _)) = precision_and_scale(data_type) else {
        return width_range(data_type);
    };
    let most = i256::from(10).wrapping_pow(precision.into()) - i256::ONE;
    -most..=most
}

/// The integers that a type's bits can hold.
pub fn width_range(data_type: &DataType) -> RangeInclusive<i256> {
    let bits = 8 * data_type.primitive_width().expect("integers are primitive");
    let most = i256::MAX >> (256 - bits) as u8;
    match data_type.is_unsigned_integer() {
        true => i256::ZERO..=most + most + i256::ONE,
        false => -most - i256::ONE..=most,
    }
}
