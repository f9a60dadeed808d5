//! DataFusion turns `CAST(x AS t) > 10` into `x > 10` whenever the literal fits the type of `x`.
//! That is wrong if the cast rounds, moves a time into a zone or gives null, or if the literal is
//! rounded on its way to a coarser timestamp. DataFusion 56 has a new form of this shortcut.
//!
//! Parquet scans take the same shortcut with the filters that joins and top-k make at run time, so
//! a cast that changes values is hidden wherever it stands.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::functions::core::arrow_cast::ArrowCastFunc;
use datafusion::functions::core::arrow_try_cast::ArrowTryCastFunc;
use datafusion::functions::core::cast_to_type::CastToTypeFunc;
use datafusion::functions::core::try_cast_to_type::TryCastToTypeFunc;
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Between, Expr, binary_expr};

use super::mend::{Scope, is_constant};
use super::verbatim::verbatim;

pub fn mend(expr: &Expr, scope: &Scope) -> Option<Expr> {
    let hidden_if_finer = |cast: &Expr| {
        let (from, to) = (scope.type_of(operand_of(cast)?.0)?, scope.type_of(cast)?);
        (ticks_in_one(&from, &to)? > 1 && !is_constant(cast)).then(|| verbatim(cast))
    };
    match expr {
        Expr::BinaryExpr(it) if it.op.supports_propagation() => {
            let against = |cast, other| hidden_if_finer(cast).filter(|_| is_constant(other));
            match against(&it.left, &it.right) {
                Some(left) => Some(binary_expr(left, it.op, *it.right.clone())),
                None => Some(binary_expr(*it.left.clone(), it.op, against(&it.right, &it.left)?)),
            }
        }
        Expr::Between(it) => {
            Some(Expr::Between(Between { expr: hidden_if_finer(&it.expr)?.into(), ..it.clone() }))
        }
        Expr::InList(it) => Some(hidden_if_finer(&it.expr)?.in_list(it.list.clone(), it.negated)),
        _ => {
            let (operand, gives_null) = operand_of(expr).filter(|_| !is_constant(expr))?;
            let (from, to) = (scope.type_of(operand)?, scope.type_of(expr)?);
            let is_lossy = changes_values(&from, &to) || (gives_null && can_overflow(&from, &to));
            is_lossy.then(|| verbatim(expr))
        }
    }
}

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

/// What `expr` casts, and whether a value that does not fit gives null.
fn operand_of(expr: &Expr) -> Option<(&Expr, bool)> {
    match expr {
        Expr::Cast(cast) => Some((&cast.expr, false)),
        Expr::TryCast(cast) => Some((&cast.expr, true)),
        Expr::ScalarFunction(call) => {
            let function = call.func.inner();
            let gives_null =
                function.is::<ArrowTryCastFunc>() || function.is::<TryCastToTypeFunc>();
            let fails = function.is::<ArrowCastFunc>() || function.is::<CastToTypeFunc>();
            call.args.first().filter(|_| gives_null || fails).map(|operand| (operand, gives_null))
        }
        _ => None,
    }
}

fn changes_values(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Timestamp(_, None), DataType::Timestamp(_, Some(zone))) => {
            !matches!(zone.as_ref(), "UTC" | "+00:00")
        }
        (DataType::Int32, DataType::Date64) => true,
        _ => scale_of(from).zip(scale_of(to)).is_some_and(|(from, to)| from > to || from < 0),
    }
}

fn can_overflow(from: &DataType, to: &DataType) -> bool {
    let widens = from.is_integer()
        && (to.is_signed_integer() || (to.is_integer() && from.is_unsigned_integer()))
        && to.primitive_width() > from.primitive_width();
    from != to && !widens && scale_of(from).is_some() && scale_of(to).is_some()
}

/// The digits after the point, for the types of numbers that the shortcut knows.
fn scale_of(data_type: &DataType) -> Option<i8> {
    use DataType::{Date32, Date64, Decimal32, Decimal64, Decimal128, Timestamp};
    match data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => Some(*scale),
        Date32 | Date64 | Timestamp(..) => Some(0),
        other => other.is_integer().then_some(0),
    }
}

/// How many ticks of the timestamp type `to` make one of `from`.
fn ticks_in_one(from: &DataType, to: &DataType) -> Option<i64> {
    let in_a_second = |data_type: &DataType| match data_type {
        DataType::Timestamp(TimeUnit::Second, _) => Some(1),
        DataType::Timestamp(TimeUnit::Millisecond, _) => Some(1_000),
        DataType::Timestamp(TimeUnit::Microsecond, _) => Some(1_000_000),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => Some(1_000_000_000),
        _ => None,
    };
    Some(in_a_second(to)? / in_a_second(from)?)
}
