//! Stand-ins for the window functions whose frames, reversal or result order DataFusion gets wrong.
//! The rankings, and most aggregates of a whole partition, stay DataFusion's.

use std::any::Any;
use std::sync::Arc;

use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{LimitEffect, PartitionEvaluator, WindowFrame, WindowFrameUnits};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr,
    StandardWindowFunctionExpr,
};
use datafusion::physical_plan::WindowExpr;

use super::call::{Kind, StandIn, is_builtin};
use super::corrected_window::CorrectedWindowExec;
use super::signed_zero::{self, Keys};
use super::stock_window::{self, Called, standard_of};
use super::{Expr, WindowCall, nth_values, range_offsets, result_orderings, reversal};
use crate::corrections::rules::Plan;

/// The name of the rule after which a plan's windows can no longer be serialized.
pub const STAND_INS: &str = "WindowStandIns";

pub fn put_stand_ins(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let visit = |plan: Plan| {
        let is_done = plan.is::<CorrectedWindowExec>();
        let Some(functions) = stock_window::functions_of(&plan).filter(|_| !is_done) else {
            return Ok(Transformed::no(plan));
        };
        let input = plan.children()[0];
        let keys = signed_zero::keys_of(functions, input)?;
        let mut replaced = Vec::new();
        for (function, keys) in functions.iter().zip(keys) {
            // Only a plan that was optimized before, or not at all, has such calls.
            let call = WindowCall::of(function.as_ref()).filter(|call| !call.is_reversed);
            let Some(call) = call else { return Ok(Transformed::no(plan)) };
            replaced.push(replace(function.as_ref(), call, &keys, input.schema())?);
        }
        stock_window::with_functions(&plan, replaced).map(Transformed::yes)
    };
    plan.transform_up(visit).data()
}

fn replace(
    function: &dyn WindowExpr,
    call: WindowCall,
    keys: &Keys,
    input: SchemaRef,
) -> Result<Arc<dyn WindowExpr>> {
    let (Keys { partition_by, order_by }, frame) = (keys, Arc::clone(function.get_window_frame()));
    let has_wrong_frames = has_wrong_frames(&frame, order_by, &input)?;
    let kind = match (Called::by(function), standard_of(function)) {
        (Some(Called::Aggregate(aggregate)), _) => {
            let aggregate = aggregate.with_new_expressions(call.arguments.clone(), Vec::new());
            let aggregate = Arc::new(aggregate.expect("it has as many arguments as before"));
            let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
            let is_right = match is_builtin(&call.callee) {
                true => is_whole && call.filter.is_none() && !reversal::shows_order(&aggregate),
                false => !has_wrong_frames,
            };
            if is_right && frame.is_ever_expanding() {
                let new = PlainAggregateWindowExpr::new;
                return Ok(Arc::new(new(aggregate, partition_by, order_by, frame, call.filter)));
            } else if is_right {
                let new = SlidingAggregateWindowExpr::new;
                return Ok(Arc::new(new(aggregate, partition_by, order_by, frame, call.filter)));
            }
            Some(Kind::Aggregate(aggregate))
        }
        (Some(_), _) if is_builtin(&call.callee) => {
            nth_values::kind_of(&call, function.field()?.as_ref())?
        }
        (Some(_), Some(custom)) if has_wrong_frames => {
            custom.create_evaluator()?.uses_window_frame().then(|| Kind::Custom(Arc::clone(custom)))
        }
        _ => None,
    };
    let called: Arc<dyn StandardWindowFunctionExpr> = match kind {
        Some(kind) => Arc::new(StandIn {
            streams: match &kind {
                Kind::Custom(custom) => custom.create_evaluator()?.supports_bounded_execution(),
                _ => true,
            },
            moves_back: range_offsets::can_move_back(&frame, order_by, &input)?,
            frame: Arc::clone(&frame),
            result: function.field()?,
            call,
            kind,
            input,
        }),
        None => Arc::clone(standard_of(function).ok_or_else(|| {
            internal_datafusion_err!("{} is an unknown kind of window function", function.name())
        })?),
    };
    Ok(Arc::new(StandardWindowExpr::new(called, partition_by, order_by, frame)))
}

/// Whether DataFusion may give the wrong rows to any function over `frame`.
fn has_wrong_frames(
    frame: &WindowFrame,
    order_by: &[PhysicalSortExpr],
    input: &Schema,
) -> Result<bool> {
    Ok(frame.units != WindowFrameUnits::Rows
        && (!frame.can_accept_multi_orderby() || signed_zero::splits_peers(order_by, input)?))
}

impl StandardWindowFunctionExpr for StandIn {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        self.result.name()
    }

    fn field(&self) -> Result<FieldRef> {
        Ok(Arc::clone(&self.result))
    }

    fn expressions(&self) -> Vec<Expr> {
        self.call.arguments.iter().chain(&self.call.filter).cloned().collect()
    }

    fn create_evaluator(&self) -> Result<Box<dyn PartitionEvaluator>> {
        let has_frame = !matches!(self.kind, Kind::Shift { .. });
        Ok(Box::new(Declaration { streams: self.streams, has_frame }))
    }

    fn reverse_expr(&self) -> Option<Arc<dyn StandardWindowFunctionExpr>> {
        Some(Arc::new(reversal::reversed(self)?))
    }

    fn get_result_ordering(&self, schema: &SchemaRef) -> Option<PhysicalSortExpr> {
        let index = schema.fields().iter().rposition(|field| field.name() == self.name())?;
        let column = Arc::new(Column::new(self.name(), index));
        Some(PhysicalSortExpr::new(column, result_orderings::order_of(self)?))
    }

    fn limit_effect(&self) -> LimitEffect {
        match &self.kind {
            Kind::Shift { ahead: 1.., .. } if self.call.ignore_nulls => LimitEffect::Unknown,
            Kind::Shift { ahead: ahead @ 1.., .. } => LimitEffect::Relative(*ahead as usize),
            Kind::Custom(custom) => custom.limit_effect(),
            _ => LimitEffect::None,
        }
    }
}

/// Tells DataFusion which of its two window operators a stand-in needs. It evaluates nothing.
#[derive(Debug)]
struct Declaration {
    streams: bool,
    has_frame: bool,
}

impl PartitionEvaluator for Declaration {
    fn supports_bounded_execution(&self) -> bool {
        self.streams
    }

    fn uses_window_frame(&self) -> bool {
        self.has_frame
    }
}
