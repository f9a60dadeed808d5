//! Reads the calls of a physical window, from DataFusion's functions or from their stand-ins.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::{WindowFrame, WindowFunctionDefinition};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::StandardWindowFunctionExpr;
use datafusion::physical_plan::WindowExpr;

use super::stock_window::{Called, standard_of};
use super::{Expr, filters};
use crate::corrections::aggregates::uncorrected;
use crate::{functions, printed};

#[derive(Clone, Debug)]
pub struct WindowCall {
    pub callee: WindowFunctionDefinition,
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
    pub ignore_nulls: bool,
    pub is_distinct: bool,
    /// Whether the optimizer has turned the window around, so that `lead` looks back.
    pub is_reversed: bool,
}

impl WindowCall {
    /// `None` if the expression hides a part.
    pub fn of(function: &dyn WindowExpr) -> Option<WindowCall> {
        if let Some(stand_in) = StandIn::of(function) {
            return Some(stand_in.call.clone());
        }
        match Called::by(function)? {
            Called::Function(call) => {
                let (is_reversed, ignore_nulls) = printed::flags_of(call)?;
                // `lead` and `lag` give an untyped NULL the type of their default.
                let mut arguments = function.expressions();
                arguments.extend(call.args().iter().skip(arguments.len()).cloned());
                Some(WindowCall {
                    callee: Arc::clone(call.fun()).into(),
                    arguments,
                    filter: None,
                    ignore_nulls,
                    is_distinct: false,
                    is_reversed,
                })
            }
            Called::Aggregate(call) => {
                let (arguments, filter) = filters::split(call.expressions());
                let shows_all = filter.is_some() || printed::has_no_filter(function);
                shows_all.then(|| WindowCall {
                    callee: Arc::new(call.fun().clone()).into(),
                    arguments,
                    filter,
                    ignore_nulls: call.ignore_nulls(),
                    is_distinct: call.is_distinct(),
                    is_reversed: call.is_reversed(),
                })
            }
        }
    }
}

/// A call that the corrections evaluate in DataFusion's place.
#[derive(Clone, Debug)]
pub struct StandIn {
    pub call: WindowCall,
    pub kind: Kind,
    pub frame: Arc<WindowFrame>,
    pub result: FieldRef,
    /// Whether a row's result can be known before its partition ends.
    pub streams: bool,
    /// Whether a later row's frame can begin or end before an earlier row's.
    pub moves_back: bool,
    pub input: SchemaRef,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Aggregate(Arc<AggregateFunctionExpr>),
    /// The nth value of the frame, counted from its end if n is negative.
    Nth(i64),
    /// `lead` or `lag`, with a default of one row.
    Shift {
        ahead: i64,
        default: ArrayRef,
    },
    /// The embedder's window function, which gets corrected frames.
    Custom(Arc<dyn StandardWindowFunctionExpr>),
}

impl StandIn {
    pub fn of(function: &dyn WindowExpr) -> Option<&StandIn> {
        standard_of(function)?.as_any().downcast_ref()
    }
}

/// Whether this is DataFusion's own function or this crate's, and not a user's of the same name.
pub fn is_builtin(callee: &WindowFunctionDefinition) -> bool {
    match callee {
        WindowFunctionDefinition::AggregateUDF(function) => {
            functions::is_own(function)
                || all_default_aggregate_functions().contains(uncorrected(function))
        }
        WindowFunctionDefinition::WindowUDF(function) => {
            all_default_window_functions().contains(function)
        }
    }
}

/// The literal at `position` as an integer. DataFusion takes a null for 0.
pub fn integer_argument(arguments: &[Expr], position: usize) -> Option<i64> {
    match arguments.get(position)?.downcast_ref().map(Literal::value)? {
        null if null.is_null() => Some(0),
        number => i64::try_from(number.cast_to(&DataType::Int64).ok()?).ok(),
    }
}
