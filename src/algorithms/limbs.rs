//! Cuts a key column into limbs: unsigned numbers that, compared in turn, give its order.
//!
//! | Type | Limbs, after one bit for null if the column has any |
//! |---|---|
//! | boolean | the bit |
//! | integer, date, time, timestamp, duration, decimal to 64 bits | the value, sign bit inverted |
//! | float | its bits in total order |
//! | wider decimal | the value if every one fits 64 bits, else its words from the top |
//! | interval | each part, as an integer |
//! | fixed-size binary | 8 bytes at a time |
//! | string, binary | 8 bytes at a time, padded with zeros to the longest; then the length |
//!
//! A descending key inverts every limb but the null bit.

use std::ops::RangeInclusive;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, IntervalUnit};

use crate::columns::{Column, Layout, VIEW_BYTES};
use crate::device::Stream;
use crate::device::kernels::{Limb, LimbKind, LimbRange};
use crate::error::Result;

/// The limbs of a sort key, of which wide decimals are measured to see if one is enough.
pub fn limbs(
    stream: &Stream,
    column: &Column,
    rows: usize,
    options: SortOptions,
) -> Result<Vec<Limb>> {
    let mut limbs = value_limbs(column, options.descending);
    if let Some(leading) = leading_limb(column, options.descending)
        && leading.kind == LimbKind::Saturated
        && stream.measure_limb(&leading, rows)?.as_ref().is_none_or(fits_64_bits)
    {
        limbs = vec![leading];
    }
    if let Some(validity) = &column.validity {
        let (values, flip) = (validity.cast(), u64::from(!options.nulls_first));
        let kind = LimbKind::Bit;
        limbs.insert(
            0,
            Limb { kind, values, validity: None, heap: None, stride: 0, offset: 0, width: 0, flip },
        );
    }
    Ok(limbs)
}

/// One limb that never contradicts the order of a column's values, and mostly tells them apart. It depends on
/// the column's type alone, and there is none if all values of that type are equal.
pub fn leading_limb(column: &Column, descending: bool) -> Option<Limb> {
    let top = value_limbs(column, descending).into_iter().next()?;
    let is_wide = matches!(column.data_type, DataType::Decimal128(..) | DataType::Decimal256(..));
    Some(if is_wide { Limb { kind: LimbKind::Saturated, ..top } } else { top })
}

/// The extremes of the `rows` of a `column` of signed integers or of days. There are none for any other
/// type, or if all are null. Waits for the device.
pub fn integer_range(
    stream: &Stream,
    column: &Column,
    rows: usize,
) -> Result<Option<RangeInclusive<i64>>> {
    if !column.data_type.is_signed_integer() && column.data_type != DataType::Date32 {
        return Ok(None);
    }
    let limb = value_limbs(column, false).remove(0);
    let value = |unsigned: u64| unsigned.wrapping_sub(limb.flip).cast_signed();
    Ok(stream.measure_limb(&limb, rows)?.map(|range| value(range.lowest)..=value(range.highest)))
}

/// Whether a saturated limb with this range has clamped no value.
pub fn fits_64_bits(range: &LimbRange) -> bool {
    range.lowest > 0 && range.highest < u64::MAX
}

/// Whether `limb` is all that there is to `column`, as one integer.
pub fn is_all_of(limb: &Limb, column: &Column) -> bool {
    let is_whole = match limb.kind {
        LimbKind::Integer => limb.width == limb.stride,
        kind => kind == LimbKind::Saturated,
    };
    is_whole
        && limb.values.is(&column.values)
        && column.layout() == Layout::Fixed { width: limb.stride }
        && limb.validity.is_none()
        && column.validity.is_none()
}

/// The limbs of a column's values, which depend on its type alone. One of kind `Text` stands for
/// all of a string's, its length included.
pub fn value_limbs(column: &Column, descending: bool) -> Vec<Limb> {
    let stride = match column.layout() {
        Layout::Bits => 0,
        Layout::Fixed { width } => width,
        Layout::Strings { .. } => VIEW_BYTES,
    };
    let whole = |kind| Limb {
        kind,
        values: column.values.clone(),
        validity: column.validity.clone(),
        heap: column.heap.clone(),
        stride,
        offset: 0,
        width: stride,
        flip: 0,
    };
    let unsigned = |offset, width| Limb { offset, width, ..whole(LimbKind::Integer) };
    let signed =
        |offset, width: usize| Limb { flip: 1 << (8 * width - 1), ..unsigned(offset, width) };

    let mut limbs = match &column.data_type {
        DataType::Null => Vec::new(),
        DataType::Boolean => vec![whole(LimbKind::Bit)],
        DataType::Interval(IntervalUnit::DayTime) => vec![signed(0, 4), signed(4, 4)],
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            vec![signed(0, 4), signed(4, 4), signed(8, 8)]
        }
        DataType::FixedSizeBinary(_) => {
            (0..stride).step_by(8).map(|offset| Limb { offset, ..whole(LimbKind::Bytes) }).collect()
        }
        DataType::Decimal128(..) | DataType::Decimal256(..) => {
            let lower = (0..stride - 8).step_by(8).rev().map(|offset| unsigned(offset, 8));
            [signed(stride - 8, 8)].into_iter().chain(lower).collect()
        }
        _ if column.heap.is_some() => vec![whole(LimbKind::Text)],
        float if float.is_floating() => vec![whole(LimbKind::Float)],
        integer if integer.is_unsigned_integer() => vec![unsigned(0, stride)],
        _ => vec![signed(0, stride)],
    };
    if descending {
        limbs.iter_mut().for_each(|limb| limb.flip = !limb.flip);
    }
    limbs
}

/// Makes `limbs` read -0 as +0, to find the rows that are equal among sorted ones.
pub fn with_one_zero(mut limbs: Vec<Limb>) -> Vec<Limb> {
    for limb in limbs.iter_mut().filter(|limb| limb.kind == LimbKind::Float) {
        limb.kind = LimbKind::Number;
    }
    limbs
}
