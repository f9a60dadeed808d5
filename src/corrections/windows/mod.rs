//! Window frames and window functions.
//!
//! DataFusion lets no other crate implement a window expression, and so none change how frames are
//! found. The corrections therefore take two steps around its physical optimizer:
//!
//! 1. `function.rs` puts a stand-in in the place of each function that has a frame. DataFusion's
//!    rules sort, reverse and stream its own window operators by what the stand-ins declare.
//! 2. `operator/` takes over each window operator that holds a stand-in, and evaluates it.

mod calendar;
mod call;
mod corrected_window;
mod evaluator;
mod filters;
mod function;
mod limits;
mod nth_values;
mod offset_literals;
mod operator;
mod range_offsets;
mod result_orderings;
mod reversal;
mod rewrite;
mod signed_zero;
mod sliding_aggregates;
mod sliding_floats;
pub mod stock_window;
mod top_n;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::PhysicalExpr;

pub use self::call::{WindowCall, integer_argument, is_builtin};
pub use self::filters::{Filtered, with_filter};
pub use self::function::STAND_INS;
pub use self::nth_values::frame_of_shift;
pub use self::range_offsets::{RangeTarget, edges_of};
use super::rules::{LogicalRule, PhysicalRule, Position};

type Expr = Arc<dyn PhysicalExpr>;

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("keep_exact_range_offsets", offset_literals::keep_exact)
        .add_to_analyzer(builder, Position::Before("type_coercion"));
    LogicalRule("reveal_window_filters", filters::reveal).add_to_optimizer(builder, Position::Last);
    PhysicalRule(STAND_INS, function::put_stand_ins).add(builder, Position::First);
    PhysicalRule("WindowTopN", top_n::where_sound).replace(builder);
    PhysicalRule("LimitPushPastWindows", limits::push_past_windows).replace(builder);
    PhysicalRule("CorrectedWindows", operator::take_over).add(builder, Position::Last);
}
