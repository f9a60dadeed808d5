//! Exact totals of integers, decimals, durations and intervals.

use datafusion::arrow::array::ArrowNativeTypeOp;
use datafusion::arrow::datatypes::{DataType, IntervalDayTime, IntervalMonthDayNano, i256};

use crate::columns::precision_and_scale;

/// Evaluates `$body` with `$T` as the Arrow type of `$data_type`, whose values are [`Addend`]s.
macro_rules! with_addend_type {
    ($data_type:expr, $T:ident => $body:expr) => {
        with_addend_type!($data_type, $T => $body,
            Int64 => Int64Type,
            UInt64 => UInt64Type,
            Decimal32(..) => Decimal32Type,
            Decimal64(..) => Decimal64Type,
            Decimal128(..) => Decimal128Type,
            Decimal256(..) => Decimal256Type,
            Duration(Second) => DurationSecondType,
            Duration(Millisecond) => DurationMillisecondType,
            Duration(Microsecond) => DurationMicrosecondType,
            Duration(Nanosecond) => DurationNanosecondType,
            Interval(YearMonth) => IntervalYearMonthType,
            Interval(DayTime) => IntervalDayTimeType,
            Interval(MonthDayNano) => IntervalMonthDayNanoType
        )
    };
    ($data_type:expr, $T:ident => $body:expr, $($pattern:pat => $type:ident),+) => {{
        use datafusion::arrow::datatypes::{self, DataType::*, IntervalUnit::*, TimeUnit::*};
        match $data_type {
            $($pattern => {
                type $T = datatypes::$type;
                $body
            })+
            other => datafusion::common::internal_err!("{other} has no exact total"),
        }
    }};
}

pub(super) use with_addend_type;

pub trait Addend: ArrowNativeTypeOp {
    /// 1 if `self + other` wraps past the highest value, -1 if past the lowest, and otherwise 0.
    /// Each part of an interval has its own carry.
    fn carry(self, other: Self) -> Self;

    fn wraps_with(self, other: Self) -> bool {
        !self.carry(other).is_zero()
    }
}

macro_rules! integer_addends {
    ($($type:ty),+) => {$(
        impl Addend for $type {
            fn carry(self, other: Self) -> Self {
                match self.checked_add(other) {
                    Some(_) => Self::ZERO,
                    None if other.is_gt(Self::ZERO) => Self::ONE,
                    None => Self::ONE.neg_wrapping(),
                }
            }

            #[inline]
            fn wraps_with(self, other: Self) -> bool {
                self.checked_add(other).is_none()
            }
        }
    )+};
}

integer_addends!(i32, i64, u64, i128, i256);

impl Addend for IntervalDayTime {
    fn carry(self, other: Self) -> Self {
        Self::new(self.days.carry(other.days), self.milliseconds.carry(other.milliseconds))
    }
}

impl Addend for IntervalMonthDayNano {
    fn carry(self, other: Self) -> Self {
        let nanoseconds = self.nanoseconds.carry(other.nanoseconds);
        Self::new(self.months.carry(other.months), self.days.carry(other.days), nanoseconds)
    }
}

/// The values that a type allows. Only a decimal has fewer than its bits can hold.
#[derive(Debug)]
pub struct Range<N> {
    /// Ten to the power of a decimal's precision.
    limit: Option<N>,
}

impl<N: Addend> Range<N> {
    pub fn of(data_type: &DataType) -> Self {
        let limit = |(precision, _): (u8, i8)| N::usize_as(10).pow_wrapping(precision.into());
        Range { limit: precision_and_scale(data_type).map(limit) }
    }

    pub fn contains(&self, value: N) -> bool {
        self.limit.is_none_or(|limit| value.is_lt(limit) && value.is_gt(limit.neg_wrapping()))
    }
}

/// A sum that has wrapped, and the sum of its carries. It is right as it stands if they cancel.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total<N> {
    pub wrapped: N,
    pub carries: N,
}

impl<N: Addend> Total<N> {
    pub fn add(&mut self, value: N) {
        self.carries = self.carries.add_wrapping(self.wrapped.carry(value));
        self.wrapped = self.wrapped.add_wrapping(value);
    }

    pub fn subtract(&mut self, value: N) {
        self.wrapped = self.wrapped.sub_wrapping(value);
        self.carries = self.carries.sub_wrapping(self.wrapped.carry(value));
    }
}
