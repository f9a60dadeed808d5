//! Reads a stock window operator, and finds the filters that a GPU window can apply itself.

use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal, lit};
use datafusion::physical_expr::{conjunction, split_conjunction};
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, WindowExpr, replace_children_if_necessary,
};

use super::{Candidate, Expr, Plan, columns_of, pick};
use crate::corrections::windows::stock_window::functions_of;
use crate::corrections::windows::{WindowCall, is_builtin};
use crate::error::Error;
use crate::operators::{Call, Callee, GpuExec, Query, Segments, Shape};

pub fn is_stock(plan: &Plan) -> bool {
    functions_of(plan).is_some()
}

/// `None` unless `plan` is a stock window.
pub fn candidate(plan: &Plan) -> Option<Candidate> {
    let (functions, input) = (functions_of(plan)?, Arc::clone(plan.children()[0]));
    Some(Candidate { query: query(functions, plan, &input), input, first_stage: None })
}

fn query(functions: &[Arc<dyn WindowExpr>], plan: &Plan, input: &Plan) -> Result<Query, Error> {
    let (keys, order_by) = (functions[0].partition_by(), functions[0].order_by());
    if functions
        .iter()
        .any(|function| function.partition_by() != keys || function.order_by() != order_by)
    {
        return Err(Error::Unsupported(
            "its functions write their shared keys differently".to_string(),
        ));
    }
    let schema = plan.schema();
    let results = &schema.fields()[input.schema().fields().len()..];
    let calls = functions.iter().zip(results).map(|(function, result)| {
        let WindowCall { callee, arguments, filter, ignore_nulls, is_distinct, .. } =
            call_of(function.as_ref())?;
        let frame = Some(Arc::clone(function.get_window_frame()));
        Ok(Call {
            callee,
            arguments,
            filter,
            ignore_nulls,
            is_distinct,
            order_by: Vec::new(),
            frame,
            result: Arc::clone(result),
        })
    });
    let shape = Shape::Window { order_by: order_by.to_vec(), keep: None };
    let query =
        Query::new(shape, keys.to_vec(), calls.collect::<Result<_, Error>>()?, columns_of(input));

    // Where the input is sorted the opposite way, turning the window around saves its sort.
    let is_sorted_for = |query: &Query| {
        input.equivalence_properties().ordering_satisfy(query.ordering()).unwrap_or(false)
    };
    Ok(reversed(&query)
        .filter(|reversed| is_sorted_for(reversed) && !is_sorted_for(&query))
        .unwrap_or(query))
}

/// The same results from rows in the opposite order, if all its functions can give them.
fn reversed(query: &Query) -> Option<Query> {
    let mut query = query.clone();
    if let Shape::Window { order_by, .. } = &mut query.shape {
        order_by.iter_mut().for_each(|key| *key = key.reverse());
    }
    for call in query.calls.iter_mut() {
        call.frame = call.frame.as_ref().map(|frame| Arc::new(frame.reverse()));
        match call.callee.name() {
            _ if !is_builtin(&call.callee) => return None,
            "lead" => call.callee = lag_udwf().into(),
            "lag" => call.callee = lead_udwf().into(),
            "first_value" => call.callee = last_value_udwf().into(),
            "last_value" => call.callee = first_value_udwf().into(),
            "nth_value" => {
                let n = call.arguments.get(1)?.downcast_ref::<Literal>()?.value();
                call.arguments[1] = lit(n.arithmetic_negate().ok()?);
            }
            "array_agg" | "string_agg" => return None,
            _ if matches!(call.callee, Callee::WindowUDF(_)) => return None,
            _ => {}
        }
    }
    Some(query)
}

fn call_of(function: &dyn WindowExpr) -> Result<WindowCall, Error> {
    let what = match WindowCall::of(function) {
        None => "of this kind",
        Some(call) if call.is_reversed => "that DataFusion has reversed",
        Some(call) => return Ok(call),
    };
    Err(Error::Unsupported(format!("the GPU has no window function {what}")))
}

/// Moves comparisons of a rank with a constant into the GPU window below, so that only the rows
/// that pass come down.
pub fn absorb_filter(filter: &FilterExec) -> Result<Option<Plan>> {
    let (mut input, mut rest) = (Arc::clone(filter.input()), Vec::new());
    for condition in split_conjunction(filter.predicate()) {
        match allowed_range(condition)
            .map(|(column, range)| keeping(&input, column, &range))
            .transpose()?
            .flatten()
        {
            Some(narrower) => input = narrower,
            None => rest.push(Arc::clone(condition)),
        }
    }
    if Arc::ptr_eq(&input, filter.input()) {
        return Ok(None);
    }
    if !rest.is_empty() || filter.fetch().is_some() {
        let filter =
            FilterExecBuilder::from(filter).with_input(input).with_predicate(conjunction(rest));
        return Ok(Some(Arc::new(filter.build()?)));
    }
    pick(input, filter.projection().as_deref()).map(Some)
}

fn allowed_range(condition: &Expr) -> Option<(usize, RangeInclusive<u64>)> {
    let comparison = condition.downcast_ref::<BinaryExpr>()?;
    let (column, operator, literal) = match comparison.left().is::<Column>() {
        true => (comparison.left(), *comparison.op(), comparison.right()),
        false => (comparison.right(), comparison.op().swap()?, comparison.left()),
    };
    let ScalarValue::UInt64(Some(bound)) = *literal.downcast_ref::<Literal>()?.value() else {
        return None;
    };
    let range = match operator {
        Operator::Eq => bound..=bound,
        Operator::Lt => 0..=bound.checked_sub(1)?,
        Operator::LtEq => 0..=bound,
        Operator::Gt => bound.checked_add(1)?..=u64::MAX,
        Operator::GtEq => bound..=u64::MAX,
        _ => return None,
    };
    Some((column.downcast_ref::<Column>()?.index(), range))
}

fn keeping(plan: &Plan, column: usize, range: &RangeInclusive<u64>) -> Result<Option<Plan>> {
    if let Some((window, settings)) = GpuExec::parts::<Segments>(plan) {
        return Ok(window
            .keeping(column, range)
            .map(|window| GpuExec::plan(window, settings.clone())));
    }
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else { return Ok(None) };
    let Some(column) = projection.expr()[column].expr.downcast_ref::<Column>() else {
        return Ok(None);
    };
    let input = keeping(projection.input(), column.index(), range)?;
    input.map(|input| replace_children_if_necessary(Arc::clone(plan), vec![input])).transpose()
}
