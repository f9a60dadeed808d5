//! Which of DataFusion's functions the device has, and what their literal arguments mean.

use datafusion::arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::ScalarValue;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Literal;

use super::query::Call;
use crate::algorithms::Function;
use crate::corrections::bivariate_named;
use crate::corrections::windows::integer_argument;
use crate::device::kernels::{Quantile, Ranking};

pub enum Meaning {
    Ranking(Ranking),
    /// `lead` or `lag`: the value this many rows ahead, else the default.
    Shift {
        ahead: i64,
        default: Option<ScalarValue>,
    },
    /// An aggregate of the call's first argument.
    Aggregate {
        function: Function,
        skips_nulls: bool,
        /// Whether the call has a DISTINCT that can change its result.
        is_distinct: bool,
    },
}

/// Returns what `call` computes from a first argument of `value_type`, if the device supports it.
pub fn meaning(call: &Call, value_type: &DataType) -> Option<Meaning> {
    let literal =
        |position: usize| call.arguments.get(position)?.downcast_ref().map(Literal::value);
    let integer = |position| integer_argument(&call.arguments, position);
    let ranking = |ranking| Some(Meaning::Ranking(ranking));
    let keeping_nulls = |function| aggregate(call, function, call.ignore_nulls);
    let descending = call.order_by.first().is_some_and(|key| key.options.descending);
    let fraction = || {
        let fraction = f64::try_from(literal(1)?.cast_to(&DataType::Float64).ok()?).ok()?;
        (0.0..=1.0).contains(&fraction).then_some(fraction)
    };
    let is_float = matches!(value_type, DataType::Float32 | DataType::Float64);
    let in_group = call.frame.is_none();

    let function = match call.callee.name() {
        "row_number" => return ranking(Ranking::RowNumber),
        "rank" => return ranking(Ranking::Rank),
        "dense_rank" => return ranking(Ranking::DenseRank),
        "percent_rank" => return ranking(Ranking::PercentRank),
        "cume_dist" => return ranking(Ranking::CumeDist),
        "ntile" => {
            let buckets = u64::try_from(literal(0)?.cast_to(&DataType::UInt64).ok()?).ok()?;
            return ranking(Ranking::Ntile(buckets));
        }
        name @ ("lead" | "lag") => {
            let offset = if call.arguments.len() > 1 { integer(1)? } else { 1 };
            let default = if call.arguments.len() > 2 { Some(literal(2)?.clone()) } else { None };
            let ahead = if name == "lead" { offset } else { offset.saturating_neg() };
            return Some(Meaning::Shift { ahead, default });
        }
        "first_value" => return keeping_nulls(Function::Nth(1)),
        "last_value" => return keeping_nulls(Function::Nth(-1)),
        // DataFusion's `nth_value` aggregate disregards IGNORE NULLS, and refuses 0.
        "nth_value" if in_group => {
            let function = Function::Nth(integer(1).filter(|n| *n != 0)?);
            return aggregate(call, function, false);
        }
        "nth_value" => return keeping_nulls(Function::Nth(integer(1)?)),
        "array_agg" if matches!(call.result.data_type(), DataType::List(_)) => {
            return keeping_nulls(Function::List);
        }

        "count" if call.arguments.len() == 1 => Function::Count,
        "regr_count" if !call.is_distinct => Function::Count,
        "sum" if is_summable(value_type) => Function::Sum,
        "avg"
            if is_summable(value_type)
                && !value_type.is_integer()
                && !matches!(value_type, DataType::Interval(_)) =>
        {
            Function::Mean
        }
        "min" | "bool_and" => Function::Min,
        "max" | "bool_or" => Function::Max,
        "bit_and" if value_type.is_integer() => Function::BitAnd,
        "bit_or" if value_type.is_integer() => Function::BitOr,
        "bit_xor" if value_type.is_integer() => Function::BitXor,
        name @ ("var" | "var_pop" | "stddev" | "stddev_pop")
            if *value_type == DataType::Float64 =>
        {
            Function::Variance { sample: !name.ends_with("_pop"), root: name.starts_with("stddev") }
        }
        "median" if is_float || value_type.is_decimal() => Function::Quantile(Quantile::Median),
        "percentile_cont" if is_float => {
            let fraction = if descending { 1.0 - fraction()? } else { fraction()? };
            Function::Quantile(Quantile::Interpolated(fraction))
        }
        "percentile_disc" => {
            Function::Quantile(Quantile::Discrete { fraction: fraction()?, descending })
        }
        "mode" => Function::Mode { descending },
        "min_by" | "arg_min" => Function::MinBy,
        "max_by" | "arg_max" => Function::MaxBy,
        "string_agg" if value_type.is_string() && call.result.data_type().is_string() => {
            let separator = literal(1)?;
            let text = if separator.is_null() { "" } else { separator.try_as_str()?? };
            Function::Concat { separator: text.to_string() }
        }
        name => Function::Bivariate(bivariate_named(name)?),
    };
    aggregate(call, function, true)
}

fn aggregate(call: &Call, function: Function, skips_nulls: bool) -> Option<Meaning> {
    use Function::*;
    let is_by_value = |key: &PhysicalSortExpr| key.expr.eq(&call.arguments[0]);
    let is_distinct = match function {
        _ if !call.is_distinct => false,
        Min | Max | MinBy | MaxBy | BitAnd | BitOr => false,
        Nth(_) | Mode { .. } | Bivariate(_) => return None,
        // DataFusion refuses any order of distinct values but their own.
        List | Concat { .. }
            if call.order_by.len() > 1 || !call.order_by.iter().all(is_by_value) =>
        {
            return None;
        }
        _ => true,
    };
    Some(Meaning::Aggregate { function, skips_nulls, is_distinct })
}

/// Whether DataFusion coerces a sum's argument to this type. Multi-part intervals are left out.
fn is_summable(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Int64 | UInt64 | Float64 | Duration(_) | Interval(IntervalUnit::YearMonth))
        || data_type.is_decimal()
}
