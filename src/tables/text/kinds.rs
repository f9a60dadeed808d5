//! The kinds of value that a column of text holds, and the type that loses none of them.

use datafusion::arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use datafusion::arrow::datatypes::{DataType, Date32Type, TimeUnit};

/// A set of kinds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kinds(u16);

impl Kinds {
    pub const NONE: Kinds = Kinds(0);
    pub const TEXT: Kinds = Kinds(1);
    pub const BOOLEAN: Kinds = Kinds(1 << 1);
    const INTEGER: Kinds = Kinds(1 << 2);
    const NEGATIVE: Kinds = Kinds(1 << 3);
    /// An integer that a double would round.
    const LARGE: Kinds = Kinds(1 << 4);
    /// An integer beyond `i64`.
    const UNSIGNED: Kinds = Kinds(1 << 5);
    const FLOAT: Kinds = Kinds(1 << 6);
    pub const FRACTION: Kinds = Kinds(1 << 7);
    const DATE: Kinds = Kinds(1 << 8);
    /// A date beyond the range of nanoseconds.
    const DISTANT: Kinds = Kinds(1 << 9);
    const SECONDS: Kinds = Kinds(1 << 10);
    const MILLISECONDS: Kinds = Kinds(1 << 11);
    const MICROSECONDS: Kinds = Kinds(1 << 12);
    const NANOSECONDS: Kinds = Kinds(1 << 13);

    pub const NUMBERS: Kinds = Kinds(0b1111_1100);
    const TIMES: Kinds = Kinds(0b11_1111 << 8);

    pub const fn with(self, other: Kinds) -> Kinds {
        Kinds(self.0 | other.0)
    }

    pub fn has(self, any: Kinds) -> bool {
        self.0 & any.0 != 0
    }

    fn when(self, condition: bool) -> Kinds {
        if condition { self } else { Kinds::NONE }
    }

    pub fn of_integer(value: i128) -> Kinds {
        if value < i64::MIN.into() || value > u64::MAX.into() {
            return Kinds::TEXT;
        }
        (Kinds::INTEGER.with(Kinds::NEGATIVE.when(value < 0)))
            .with(Kinds::LARGE.when(value.abs() > 1 << 53))
            .with(Kinds::UNSIGNED.when(value > i64::MAX.into()))
    }

    pub fn of_float(value: f64) -> Kinds {
        Kinds::FLOAT.with(Kinds::FRACTION.when(value.fract() != 0.0))
    }

    /// The kind of a value in a CSV file. Numbers such as `007` and `+49` are codes, and so text.
    pub fn of(text: &str) -> Kinds {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        match unsigned.as_bytes() {
            [_, _, _, _, b'-', _, _, b'-', _, _, ..] if unsigned == text => {
                Kinds::of_time(text).unwrap_or(Kinds::TEXT)
            }
            [b'0', b'0'..=b'9', ..] => Kinds::TEXT,
            digits @ [_, ..] if digits.iter().all(u8::is_ascii_digit) => {
                text.parse().map_or(Kinds::TEXT, Kinds::of_integer)
            }
            [b'0'..=b'9' | b'.', ..] => text
                .parse()
                .ok()
                .filter(|it: &f64| it.is_finite())
                .map_or(Kinds::TEXT, Kinds::of_float),
            b"NaN" | b"nan" | b"inf" | b"Inf" | b"Infinity" => Kinds::of_float(f64::NAN),
            _ if ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text)) => Kinds::BOOLEAN,
            _ => Kinds::TEXT,
        }
    }

    fn of_time(text: &str) -> Option<Kinds> {
        let year: u16 = text.get(..4)?.parse().ok()?;
        let date = Kinds::DATE.with(Kinds::DISTANT.when(!(1678..2262).contains(&year)));
        if text.len() == 10 {
            return Date32Type::parse(text).map(|_| date);
        }
        let [_, _, _, b':', _, _, b':', _, _, rest @ ..] = &text.as_bytes()[10..] else {
            return None;
        };
        string_to_datetime(&chrono::Utc, text).ok()?;
        let fraction = rest.strip_prefix(b".").unwrap_or_default();
        Some(date.with(match fraction.iter().take_while(|it| it.is_ascii_digit()).count() {
            0 => Kinds::SECONDS,
            1..=3 => Kinds::MILLISECONDS,
            4..=6 => Kinds::MICROSECONDS,
            7..=9 => Kinds::NANOSECONDS,
            _ => return None,
        }))
    }

    /// `Null` for no values.
    pub fn data_type(self) -> DataType {
        let is_only = |family: Kinds| self.0 & !family.0 == 0;
        let timestamp = |unit| DataType::Timestamp(unit, None);
        match self {
            Kinds::NONE => DataType::Null,
            Kinds::BOOLEAN => DataType::Boolean,
            _ if is_only(Kinds::NUMBERS) => {
                match (self.has(Kinds::FLOAT), self.has(Kinds::UNSIGNED)) {
                    (true, _) if self.has(Kinds::LARGE) => DataType::Utf8,
                    (true, _) => DataType::Float64,
                    (_, true) if self.has(Kinds::NEGATIVE) => DataType::Decimal128(20, 0),
                    (_, true) => DataType::UInt64,
                    _ => DataType::Int64,
                }
            }
            _ if !is_only(Kinds::TIMES) => DataType::Utf8,
            _ if self.has(Kinds::NANOSECONDS) && self.has(Kinds::DISTANT) => DataType::Utf8,
            _ if self.has(Kinds::NANOSECONDS) => timestamp(TimeUnit::Nanosecond),
            _ if self.has(Kinds::MICROSECONDS) => timestamp(TimeUnit::Microsecond),
            _ if self.has(Kinds::MILLISECONDS) => timestamp(TimeUnit::Millisecond),
            _ if self.has(Kinds::SECONDS) => timestamp(TimeUnit::Second),
            _ => DataType::Date32,
        }
    }

    /// Whether an inferred column of this type holds these values too.
    pub fn fits(self, data_type: &DataType) -> bool {
        let least = match data_type {
            text if text.is_string() => return true,
            DataType::Float64 => Kinds::FLOAT,
            DataType::UInt64 => Kinds::UNSIGNED,
            DataType::Decimal128(..) => Kinds::UNSIGNED.with(Kinds::NEGATIVE),
            DataType::Timestamp(unit, _) => Kinds(Kinds::SECONDS.0 << *unit as u16),
            _ => Kinds::NONE,
        };
        self == Kinds::NONE || self.with(least).data_type() == *data_type
    }
}
