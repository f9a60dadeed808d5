//! DataFusion's two window operators and three kinds of window expression, read and made as one.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr,
    StandardWindowFunctionExpr,
};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{InputOrderMode, WindowExpr};

use super::corrected_window::CorrectedWindowExec;
use crate::corrections::rules::Plan;

/// `None` unless `plan` is a stock window, or has taken over from one.
pub fn functions_of(plan: &Plan) -> Option<&[Arc<dyn WindowExpr>]> {
    let plan = plan.downcast_ref().map_or(plan, CorrectedWindowExec::stock);
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded.or(plan.downcast_ref().map(WindowAggExec::window_expr))
}

/// The operator that DataFusion's physical planner would choose for `functions`.
pub fn over(input: Plan, functions: Vec<Arc<dyn WindowExpr>>) -> Result<Plan> {
    build(input, functions, InputOrderMode::Sorted, true)
}

/// The stock window `plan` with other `functions`.
pub(super) fn with_functions(plan: &Plan, functions: Vec<Arc<dyn WindowExpr>>) -> Result<Plan> {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::partition_keys);
    let keys = bounded.or_else(|| plan.downcast_ref().map(WindowAggExec::partition_keys));
    let repartitions = keys.is_some_and(|keys| !keys.is_empty());
    build(Arc::clone(plan.children()[0]), functions, mode_of(plan), repartitions)
}

/// Which of the partition keys the input of the stock window `plan` is sorted by.
pub(super) fn mode_of(plan: &Plan) -> InputOrderMode {
    let bounded = plan.downcast_ref::<BoundedWindowAggExec>();
    bounded.map_or(InputOrderMode::Sorted, |bounded| bounded.input_order_mode.clone())
}

fn build(
    input: Plan,
    functions: Vec<Arc<dyn WindowExpr>>,
    mode: InputOrderMode,
    repartitions: bool,
) -> Result<Plan> {
    Ok(if functions.iter().all(|function| function.uses_bounded_memory()) {
        Arc::new(BoundedWindowAggExec::try_new(functions, input, mode, repartitions)?)
    } else {
        Arc::new(WindowAggExec::try_new(functions, input, repartitions)?)
    })
}

/// What a window expression calls.
pub enum Called<'a> {
    Function(&'a WindowUDFExpr),
    Aggregate(&'a AggregateFunctionExpr),
}

impl Called<'_> {
    /// `None` for a kind of expression that is not DataFusion's own.
    pub fn by(function: &dyn WindowExpr) -> Option<Called<'_>> {
        if let Some(standard) = standard_of(function) {
            return standard.as_any().downcast_ref().map(Called::Function);
        }
        let any = function.as_any();
        let plain = any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
        let sliding = any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr);
        plain.or(sliding).map(Called::Aggregate)
    }
}

/// What a window expression calls, unless that is an aggregate.
pub(super) fn standard_of(
    function: &dyn WindowExpr,
) -> Option<&Arc<dyn StandardWindowFunctionExpr>> {
    function.as_any().downcast_ref().map(StandardWindowExpr::get_standard_func_expr)
}
