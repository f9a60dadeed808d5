//! The device's states on the host, for the batches and the merges that fall to the CPU.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, RecordBatch,
    UInt32Array, make_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, UInt32Type, i256};
use datafusion::error::Result;

use crate::algorithms::aggregation::{Accumulator, Operation};
use crate::device::kernels::{BIN_BIAS, INFINITE_BIN};

/// The state that each of `rows` would have if it were alone in its group.
pub fn states_of_rows(accumulator: &Accumulator, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let value = accumulator.value.map(|column| rows.column(column));
    let mask = accumulator.mask.map(|column| rows.column(column).as_boolean());
    let conditions = [
        value.and_then(|value| value.logical_nulls()).map(NullBuffer::into_inner),
        mask.and_then(|mask| mask.nulls()).map(|nulls| nulls.inner().clone()),
        mask.map(|mask| mask.values().clone()),
    ];
    let counted = conditions
        .iter()
        .flatten()
        .fold(BooleanBuffer::new_set(rows.num_rows()), |all, it| &all & it);
    let Some(value) = value.filter(|_| accumulator.operation != Operation::Count) else {
        return Ok(vec![Arc::new(Int64Array::from_iter_values(counted.iter().map(i64::from)))]);
    };
    let value = nullif(value, &BooleanArray::new(!&counted, None))?;
    Ok(match &accumulator.operation {
        Operation::Sum(state) => vec![array_of(&integers_of(&value), state)?],
        Operation::SumFloats => {
            let binned: Vec<_> =
                value.as_primitive::<Float64Type>().iter().map(|it| it.map(binned)).collect();
            let part = |index: usize| {
                let parts = binned
                    .iter()
                    .map(|it| Some(i256::from_i128(it.map_or(0, |(_, parts)| parts[index]))));
                array_of(&parts.collect::<Vec<_>>(), &DataType::Decimal128(38, 0))
            };
            let tops: UInt32Array = binned.iter().map(|it| it.map(|(top, _)| top)).collect();
            vec![Arc::new(tops), part(0)?, part(1)?]
        }
        _ => vec![value],
    })
}

/// The top bin of `number`, and its parts in that bin and the next, as in `kernels/binned.cuh`.
fn binned(number: f64) -> (u32, [i128; 2]) {
    if !number.is_finite() {
        return (
            INFINITE_BIN,
            [number != f64::NEG_INFINITY, number != f64::INFINITY].map(i128::from),
        );
    }
    let (exponent, fraction) =
        ((number.to_bits() >> 52) as u32 % 2048, number.to_bits() % (1 << 52));
    let position = exponent.max(1) + BIN_BIAS - 1075;
    let aligned = i128::from(fraction | u64::from(exponent != 0) << 52) << (position % 64);
    let sign = if number.is_sign_negative() { -1 } else { 1 };
    match [aligned >> 64, aligned % (1 << 64)].map(|part| sign * part) {
        [0, lower] => (position / 64, [lower, 0]),
        parts => (position / 64 + 1, parts),
    }
}

/// The sums that three columns of binned states hold, as doubles.
pub fn doubles_of(states: &[ArrayRef]) -> ArrayRef {
    let [highs, lows] = [1, 2].map(|part| states[part].as_primitive::<Decimal128Type>().values());
    let parts = states[0].as_primitive::<UInt32Type>().iter().zip(highs.iter().zip(lows));
    let double = |top: u32, high: i128, low: i128| match (top, high != 0, low != 0) {
        (INFINITE_BIN, true, true) => f64::NAN,
        (INFINITE_BIN, true, false) => f64::INFINITY,
        (INFINITE_BIN, ..) => f64::NEG_INFINITY,
        _ => {
            // The bin's weight may lie beyond the doubles, though its square root does not.
            let root = 2_f64.powi(32 * top as i32 - BIN_BIAS as i32 / 2);
            // Both parts get one sign, so that they cannot cancel once they are rounded.
            let carry = (low >> 64) + i128::from(high + (low >> 64) < 0);
            ((high + carry) as f64 + (low - (carry << 64)) as f64 / 2_f64.powi(64)) * root * root
        }
    };
    Arc::new(
        parts.map(|(top, (high, low))| Some(double(top?, *high, *low))).collect::<Float64Array>(),
    )
}

/// The values of an array of integers, durations or decimals, without any scale.
pub fn integers_of(array: &ArrayRef) -> Vec<Option<i256>> {
    let (data, width) =
        (array.to_data(), array.data_type().primitive_width().expect("they are numbers"));
    let is_signed = !array.data_type().is_unsigned_integer();
    let values = data.buffers()[0][data.offset() * width..].chunks(width).take(array.len());
    let integers = values.enumerate().map(|(row, value)| {
        let mut bytes = [if is_signed && value[width - 1] >= 0x80 { u8::MAX } else { 0 }; 32];
        bytes[..width].copy_from_slice(value);
        array.is_valid(row).then_some(i256::from_le_bytes(bytes))
    });
    integers.collect()
}

/// The inverse of [`integers_of`], for `integers` that fit `data_type`.
pub fn array_of(integers: &[Option<i256>], data_type: &DataType) -> Result<ArrayRef> {
    let width = data_type.primitive_width().expect("they are numbers");
    let bytes =
        integers.iter().flat_map(|it| it.unwrap_or_default().to_le_bytes().into_iter().take(width));
    let nulls: NullBuffer = integers.iter().map(Option::is_some).collect();
    let data = ArrayData::builder(data_type.clone()).len(integers.len()).nulls(Some(nulls));
    Ok(make_array(
        data.add_buffer(Buffer::from_vec(bytes.collect::<Vec<_>>())).align_buffers(true).build()?,
    ))
}
