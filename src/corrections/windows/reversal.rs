//! To save a sort, DataFusion turns a window around. It then gives `array_agg` and `string_agg`
//! their rows backwards, which they take as they come. DataFusion 56 does the same.

use std::sync::Arc;

use datafusion::logical_expr::ReversedUDAF;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::call::{Kind, StandIn, WindowCall};

/// Whether the result of `aggregate` depends on the order of its rows, and DataFusion would yet
/// reverse it.
pub fn shows_order(aggregate: &AggregateFunctionExpr) -> bool {
    matches!(aggregate.fun().reverse_udf(), ReversedUDAF::Reversed(_))
}

/// The function that gives the same results from rows in the opposite order, if there is one.
pub fn reversed(function: &StandIn) -> Option<StandIn> {
    let kind = match &function.kind {
        Kind::Aggregate(aggregate) => match aggregate.fun().reverse_udf() {
            ReversedUDAF::Identical => function.kind.clone(),
            _ => return None,
        },
        Kind::Nth(n) => Kind::Nth(n.checked_neg()?),
        Kind::Shift { ahead, default } => {
            Kind::Shift { ahead: ahead.checked_neg()?, default: Arc::clone(default) }
        }
        Kind::Custom(custom) => Kind::Custom(custom.reverse_expr()?),
    };
    let call = WindowCall { is_reversed: !function.call.is_reversed, ..function.call.clone() };
    Some(StandIn { call, kind, frame: Arc::new(function.frame.reverse()), ..function.clone() })
}
