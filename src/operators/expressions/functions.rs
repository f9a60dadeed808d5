//! The scalar functions that the device computes. `coalesce` and `nvl` arrive as `CASE`.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::compute::DatePart;
use datafusion::arrow::compute::kernels::cast_utils::IntervalUnit;
use datafusion::arrow::datatypes::DataType;
use datafusion::functions::all_default_functions;
use datafusion::logical_expr::ScalarUDF;

use crate::algorithms::{Period, Term};
use crate::corrections::DateTrunc;
use crate::corrections::windows::RangeTarget;
use crate::device::kernels::instructions::{Outcomes, TextFunction};

static STOCK: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(all_default_functions);

/// Returns `None` for a user's function, whatever its name. `result` is the flat type of the call.
pub fn call(function: &ScalarUDF, arguments: &[Term], result: &DataType) -> Option<Term> {
    if let Some(target) = function.inner().downcast_ref::<RangeTarget>() {
        return target.on_device(arguments.first()?);
    }
    if !function.inner().is::<DateTrunc>() && !STOCK.iter().any(|stock| **stock == *function) {
        return None;
    }
    let (name, arguments) = (function.name(), Vec::from_iter(arguments));
    let families = [of_any_type, of_numbers, of_times, of_strings];
    let term = families.iter().find_map(|family| family(name, &arguments, result))?;
    (term.data_type == *result).then_some(term)
}

fn of_any_type(name: &str, arguments: &[&Term], _: &DataType) -> Option<Term> {
    let extreme = |outcomes| {
        let (first, others) = arguments.split_first()?;
        others.iter().try_fold(Term::clone(first), |best, next| best.extreme(outcomes, next))
    };
    match (name, arguments) {
        ("nullif", [value, other]) => value.null_if(other),
        ("greatest", _) => extreme(Outcomes::AtLeast),
        ("least", _) => extreme(Outcomes::AtMost),
        _ => None,
    }
}

fn of_numbers(name: &str, arguments: &[&Term], result: &DataType) -> Option<Term> {
    let places_of = |places: &Term| {
        i8::try_from(places.as_integer()?).ok().filter(|it| (-30..=30).contains(it))
    };
    match (name, arguments) {
        ("abs", [number]) => number.abs(),
        ("signum", [number]) => number.signum(),
        ("sqrt", [number]) => number.square_root(),
        ("floor" | "ceil", [number]) => number.to_whole(name == "ceil"),
        ("round", [number]) => number.round(0, result),
        ("round", [number, places]) => number.round(places_of(places)?, result),
        ("trunc", [number]) => number.truncate(None),
        ("trunc", [number, places]) => number.truncate(Some(places_of(places)?)),
        ("iszero", [number]) => number.beside_zero(Outcomes::Equal),
        ("isnan", [number]) => number.test_for_nan(),
        ("nanvl", [number, other]) => number.test_for_nan()?.choose(other, number),
        _ => None,
    }
}

fn of_times(name: &str, arguments: &[&Term], result: &DataType) -> Option<Term> {
    match (name, arguments) {
        ("date_trunc", [period, time]) => time.date_trunc(period_named(period.as_str()?)?),
        ("date_part", [part, time]) => {
            match part.as_str()?.to_lowercase().trim_matches(['\'', '"']) {
                "epoch" => time.epoch(),
                part => time.date_part(part_named(part)?, result),
            }
        }
        ("date_bin", [stride, time]) => time.date_bin(stride, 0),
        ("date_bin", [stride, time, origin]) => {
            time.date_bin(stride, origin.as_integer()?.try_into().ok()?)
        }
        _ => None,
    }
}

fn of_strings(name: &str, arguments: &[&Term], result: &DataType) -> Option<Term> {
    use TextFunction::*;
    let function = match (name, arguments) {
        ("lower" | "upper", [text]) => return text.change_case(name == "lower", result),
        ("concat", _) => return Term::concat(arguments, true, result),
        ("replace", [text, from, to]) => return text.replace(from, to, result),
        ("split_part", [text, delimiter, part]) => return text.split_part(delimiter, part, result),
        ("substr", [text, start, count @ ..]) => {
            return text.substring(start, count.first().copied());
        }
        ("ltrim" | "rtrim" | "btrim", [text, letters @ ..]) => {
            let ends: &[_] = match name {
                "ltrim" => &[TrimStart],
                "rtrim" => &[TrimEnd],
                _ => &[TrimStart, TrimEnd],
            };
            return text.trim(ends, letters.first().copied());
        }
        ("octet_length", [_]) => Bytes,
        ("character_length", [_]) => Letters,
        ("starts_with", [_, _]) => StartsWith,
        ("ends_with", [_, _]) => EndsWith,
        ("contains", [_, _]) => Contains,
        ("strpos", [_, _]) => Position,
        ("left", [_, _]) => Left,
        ("right", [_, _]) => Right,
        _ => return None,
    };
    Term::text_function(function, arguments, result)
}

fn period_named(name: &str) -> Option<Period> {
    Some(match name.to_lowercase().as_str() {
        "microsecond" => Period::PerDay(86_400_000_000),
        "millisecond" => Period::PerDay(86_400_000),
        "second" => Period::PerDay(86_400),
        "minute" => Period::PerDay(1440),
        "hour" => Period::PerDay(24),
        "day" => Period::PerDay(1),
        "week" => Period::Week,
        "month" => Period::Month,
        "quarter" => Period::Quarter,
        "year" => Period::Year,
        _ => return None,
    })
}

fn part_named(name: &str) -> Option<DatePart> {
    Some(match (name.parse(), name) {
        (Ok(IntervalUnit::Year), _) => DatePart::Year,
        (Ok(IntervalUnit::Month), _) => DatePart::Month,
        (Ok(IntervalUnit::Week), _) => DatePart::Week,
        (Ok(IntervalUnit::Day), _) => DatePart::Day,
        (Ok(IntervalUnit::Hour), _) => DatePart::Hour,
        (Ok(IntervalUnit::Minute), _) => DatePart::Minute,
        (Ok(IntervalUnit::Second), _) => DatePart::Second,
        (Ok(IntervalUnit::Millisecond), _) => DatePart::Millisecond,
        (Ok(IntervalUnit::Microsecond), _) => DatePart::Microsecond,
        (Ok(IntervalUnit::Nanosecond), _) => DatePart::Nanosecond,
        (_, "isoyear") => DatePart::YearISO,
        (_, "qtr" | "quarter") => DatePart::Quarter,
        (_, "doy") => DatePart::DayOfYear,
        (_, "dow") => DatePart::DayOfWeekSunday0,
        (_, "isodow") => DatePart::DayOfWeekMonday1,
        _ => return None,
    })
}
