//! What a cast between two types does to their values.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;

/// The values of a timestamp that equal `value` once `cast` has made them finer. If there are none,
/// the range is empty and lies where `value` would. Statistics can prune by this range.
pub fn preimage(cast: &Expr, value: &Expr, info: &SimplifyContext) -> Option<PreimageResult> {
    let Expr::Cast(cast) = cast else { return None };
    let (from, to) = (info.get_data_type(&cast.expr).ok()?, cast.field.data_type());
    let ticks = ticks_in_one(&from, to).filter(|ticks| *ticks > 1)?;
    if changes_values(&from, to) || cast.expr.is_volatile() {
        return None;
    }
    let ScalarValue::Int64(Some(fine)) = value.as_literal()?.cast_to(&DataType::Int64).ok()? else {
        return None;
    };
    let (floor, is_rounded) = (fine.div_euclid(ticks), fine.rem_euclid(ticks) != 0);
    let bound = |coarse: i64| ScalarValue::from(coarse).cast_to(&from).ok();
    let range = Interval::try_new(bound(floor + i64::from(is_rounded))?, bound(floor + 1)?).ok()?;
    Some(PreimageResult::Range { expr: *cast.expr.clone(), interval: Box::new(range) })
}

pub fn changes_values(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Timestamp(_, None), DataType::Timestamp(_, Some(zone))) => {
            !matches!(zone.as_ref(), "UTC" | "+00:00")
        }
        (DataType::Int32, DataType::Date64) => true,
        _ => scale_of(from).zip(scale_of(to)).is_some_and(|(from, to)| from > to || from < 0),
    }
}

pub fn can_overflow(from: &DataType, to: &DataType) -> bool {
    let widens = from.is_integer()
        && (to.is_signed_integer() || (to.is_integer() && from.is_unsigned_integer()))
        && to.primitive_width() > from.primitive_width();
    from != to && !widens && scale_of(from).is_some() && scale_of(to).is_some()
}

/// The digits after the point, for the types of numbers whose casts DataFusion removes from
/// comparisons.
fn scale_of(data_type: &DataType) -> Option<i8> {
    use DataType::{Date32, Date64, Decimal32, Decimal64, Decimal128, Timestamp};
    match data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => Some(*scale),
        Date32 | Date64 | Timestamp(..) => Some(0),
        other => other.is_integer().then_some(0),
    }
}

/// How many ticks of the timestamp type `to` make one of `from`.
pub fn ticks_in_one(from: &DataType, to: &DataType) -> Option<i64> {
    let in_a_second = |data_type: &DataType| match data_type {
        DataType::Timestamp(TimeUnit::Second, _) => Some(1),
        DataType::Timestamp(TimeUnit::Millisecond, _) => Some(1_000),
        DataType::Timestamp(TimeUnit::Microsecond, _) => Some(1_000_000),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => Some(1_000_000_000),
        _ => None,
    };
    Some(in_a_second(to)? / in_a_second(from)?)
}
