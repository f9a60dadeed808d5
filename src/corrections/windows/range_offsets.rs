//! The bounds of frames, for the CPU and the GPU alike. A RANGE offset is added to the key first,
//! and the result, its *target*, is then looked for among the keys.
//!
//! | Target | DataFusion | Here |
//! |---|---|---|
//! | Below 0, of an unsigned key | 0 | Beyond all values |
//! | Overflows | The partition's edge, null keys included | Beyond all values |
//! | Of a dictionary key | The partition's edge | That of its value |
//! | Before that of an earlier row, as at a month's end | The earlier row's | Its own |
//! | In a skipped or a repeated local hour | The partition's edge | As in PostgreSQL |
//! | Between two values of the key's type | Rounded, at times out of the frame | Exact |
//!
//! DataFusion 56 still searches only forward, and still takes the edge for a target it cannot compute.

use std::sync::Arc;

use datafusion::arrow::array::downcast_integer_array;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type,
    Field, Schema, i256,
};
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    WindowFrame, WindowFrameBound, WindowFrameUnits,
};
use datafusion::physical_expr::{PhysicalSortExpr, ScalarFunctionExpr};

use super::Expr;
use super::calendar::Calendar;
use super::signed_zero::value_type;
use crate::algorithms::{Edge, Overflow, Term};
use crate::device::kernels::Arithmetic;

const NAME: &str = "range_target";

/// The start and the end of `frame`. `column` numbers the expressions that give their targets.
pub fn edges_of(
    frame: &WindowFrame,
    order_by: &[PhysicalSortExpr],
    input: &Schema,
    mut column: impl FnMut(&Expr) -> Result<usize>,
) -> Result<[Edge; 2]> {
    let mut edge = |bound: &WindowFrameBound, is_start: bool| {
        let (offset, preceding) = match bound {
            _ if bound.is_unbounded() => return Ok(Edge::Unbounded),
            WindowFrameBound::CurrentRow if frame.units == WindowFrameUnits::Rows => {
                return Ok(Edge::Rows(0));
            }
            WindowFrameBound::CurrentRow => return Ok(Edge::Groups(0)),
            WindowFrameBound::Preceding(offset) => (offset, true),
            WindowFrameBound::Following(offset) => (offset, false),
        };
        let signed =
            |count: u64| i64::try_from(count).unwrap_or(i64::MAX) * if preceding { -1 } else { 1 };
        match (frame.units, offset, order_by) {
            (WindowFrameUnits::Rows, ScalarValue::UInt64(Some(n)), _) => Ok(Edge::Rows(signed(*n))),
            (WindowFrameUnits::Groups, ScalarValue::UInt64(Some(n)), _) => {
                Ok(Edge::Groups(signed(*n)))
            }
            (WindowFrameUnits::Range, _, [PhysicalSortExpr { expr, options }]) => {
                let (adds, rounds_up) =
                    (preceding == options.descending, is_start != options.descending);
                let key = value_type(expr, input)?;
                let signature = Signature::any(1, Volatility::Immutable);
                let target =
                    RangeTarget { key, offset: offset.clone(), adds, rounds_up, signature };
                let setback = target.shift()?.setback();
                Ok(Edge::Values { target: column(&target.of(expr))?, preceding, setback })
            }
            _ => plan_err!("the frame {frame} does not fit its window's ORDER BY"),
        }
    };
    Ok([edge(&frame.start_bound, true)?, edge(&frame.end_bound, false)?])
}

/// Whether a later row's frame can begin or end before an earlier row's.
pub fn can_move_back(
    frame: &WindowFrame,
    order_by: &[PhysicalSortExpr],
    input: &Schema,
) -> Result<bool> {
    let edges = edges_of(frame, order_by, input, |_| Ok(0))?;
    Ok(edges.iter().any(|edge| matches!(edge, Edge::Values { setback: 1.., .. })))
}

/// The function that gives a key's target, which is null if it overflows.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct RangeTarget {
    /// The type of the key's values, and of the target.
    key: DataType,
    offset: ScalarValue,
    adds: bool,
    rounds_up: bool,
    signature: Signature,
}

impl RangeTarget {
    /// Returns `None` if the device cannot compute the targets of `key`.
    pub fn on_device(&self, key: &Term) -> Option<Term> {
        match self.shift().ok()? {
            Shift::Exact(by) => key.offset_by(by),
            Shift::Float(offset) => {
                let offset = Term::constant(&offset.to_array().ok()?)?;
                key.arithmetic(Arithmetic::Add, &offset, &self.key, Overflow::Fails)
            }
            Shift::Calendar(calendar) => calendar.on_device(key),
        }
    }

    fn shift(&self) -> Result<Shift> {
        let RangeTarget { key, offset, adds, rounds_up, .. } = self;
        Shift::new(key, offset, *adds, *rounds_up)
            .ok_or_else(|| plan_datafusion_err!("a key of {key} has no RANGE of {offset}"))
    }

    fn of(self, key: &Expr) -> Expr {
        let result = Arc::new(Field::new("", self.key.clone(), true));
        let (function, arguments) = (Arc::new(ScalarUDF::from(self)), vec![Arc::clone(key)]);
        Arc::new(ScalarFunctionExpr::new(NAME, function, arguments, result, Arc::default()))
    }
}

impl ScalarUDFImpl for RangeTarget {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.key.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let targets = self.shift()?.apply(&cast(&call.args[0].to_array(1)?, &self.key)?)?;
        Ok(match call.args[0] {
            ColumnarValue::Array(_) => targets.into(),
            ColumnarValue::Scalar(_) => ScalarValue::try_from_array(&targets, 0)?.into(),
        })
    }
}

/// What turns a key into its target.
enum Shift {
    /// So many of the units in which an integer or a decimal is stored.
    Exact(i256),
    Float(ScalarValue),
    Calendar(Calendar),
}

impl Shift {
    /// A target between two values of the key's type becomes the higher if it `rounds_up`.
    fn new(key: &DataType, offset: &ScalarValue, adds: bool, rounds_up: bool) -> Option<Shift> {
        if key.is_floating() {
            let offset = offset.cast_to(key).ok()?;
            return Some(Shift::Float(if adds {
                offset
            } else {
                offset.arithmetic_negate().ok()?
            }));
        }
        if !key.is_numeric() {
            return Calendar::new(key, offset, adds, rounds_up).map(Shift::Calendar);
        }
        let (scale, finest) = (scale_of(key), scale_of(key).max(scale_of(&offset.data_type())));
        let ScalarValue::Decimal256(Some(by), ..) =
            offset.cast_to(&DataType::Decimal256(76, finest)).ok()?
        else {
            return None;
        };
        let unit = i256::from(10).checked_pow(finest.abs_diff(scale).into())?;
        Some(Shift::Exact(divide(if adds { by } else { -by }, unit, rounds_up)))
    }

    /// How far a later key's target can lie before an earlier key's, in the key's units.
    fn setback(&self) -> u64 {
        if let Shift::Calendar(calendar) = self { calendar.setback() } else { 0 }
    }

    fn apply(&self, keys: &ArrayRef) -> Result<ArrayRef> {
        let by = match self {
            Shift::Float(offset) => return Ok(numeric::add(keys, &offset.to_scalar()?)?),
            Shift::Calendar(calendar) => return calendar.apply(keys),
            Shift::Exact(by) => *by,
        };
        Ok(downcast_integer_array!(
            keys => plus(keys, by),
            DataType::Decimal32(..) => plus(keys.as_primitive::<Decimal32Type>(), by),
            DataType::Decimal64(..) => plus(keys.as_primitive::<Decimal64Type>(), by),
            DataType::Decimal128(..) => plus(keys.as_primitive::<Decimal128Type>(), by),
            data_type => {
                let keys = keys.as_primitive::<Decimal256Type>();
                let targets = keys.unary_opt::<_, Decimal256Type>(|key| key.checked_add(by));
                Arc::new(targets.with_data_type(data_type.clone()))
            }
        ))
    }
}

fn plus<T: ArrowPrimitiveType>(keys: &PrimitiveArray<T>, by: i256) -> ArrayRef
where
    T::Native: Into<i128> + TryFrom<i128>,
{
    let by = by.to_i128();
    let targets = keys.unary_opt::<_, T>(|key| by?.checked_add(key.into())?.try_into().ok());
    Arc::new(targets.with_data_type(keys.data_type().clone()))
}

fn scale_of(number: &DataType) -> i8 {
    use DataType::*;
    match *number {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            scale
        }
        _ => 0,
    }
}

/// Rounds up or else down, whatever the sign of `dividend`.
fn divide(dividend: i256, divisor: i256, rounds_up: bool) -> i256 {
    let (quotient, remainder) = (dividend / divisor, dividend % divisor);
    if remainder.is_positive() == rounds_up { quotient + remainder.signum() } else { quotient }
}
