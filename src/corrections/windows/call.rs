//! Reads the calls of a physical window, and rewrites those of a logical one.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{self, LogicalPlan, WindowFunctionDefinition};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_plan::WindowExpr;

use super::function::StandIn;
use super::stock_window::Called;
use super::{Expr, filters};
use crate::corrections::aggregates::uncorrected;
use crate::printed;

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

/// Whether this is DataFusion's own function, and not a user's of the same name.
pub fn is_builtin(callee: &WindowFunctionDefinition) -> bool {
    match callee {
        WindowFunctionDefinition::AggregateUDF(function) => {
            all_default_aggregate_functions().contains(uncorrected(function))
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

/// If `plan` is a window, lets `change` alter each call and say whether it did. Results keep their
/// names.
pub fn rewrite_calls(
    plan: LogicalPlan,
    mut change: impl FnMut(&mut WindowFunction) -> bool,
) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Window(_)) {
        return Ok(Transformed::no(plan));
    }
    let mut visit = |mut expr| {
        let is_changed = match &mut expr {
            logical_expr::Expr::WindowFunction(call) => change(call),
            _ => false,
        };
        Ok(Transformed::new_transformed(expr, is_changed))
    };
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(&mut visit)?.update_data(|expr| name.restore(expr)))
    })
}
