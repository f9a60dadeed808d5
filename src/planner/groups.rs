//! Reads a stock GROUP BY.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{CaseExpr, Column, Literal};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, AggregateMode};

use super::{Candidate, Expr, Plan};
use crate::error::Error;
use crate::functions;
use crate::operators::{Call, Callee, Query, Shape};

/// Whether `aggregate` reads rows, not partial results, and has a function that sorts them.
#[cfg_attr(not(feature = "cluster"), expect(dead_code))]
pub fn sorts(aggregate: &AggregateExec) -> bool {
    is_required(aggregate)
        || reads_rows_for(aggregate, |function| {
            function.is_distinct() || functions::is_own(function.fun())
        })
}

/// Whether `aggregate` reads rows for a median or an ordered aggregate, which `gpu.placement =
/// require` does not let run on the CPU.
pub fn is_required(aggregate: &AggregateExec) -> bool {
    reads_rows_for(aggregate, |function| {
        !function.order_bys().is_empty()
            || matches!(function.fun().name(), "median" | "percentile_cont")
    })
}

fn reads_rows_for(aggregate: &AggregateExec, test: fn(&AggregateFunctionExpr) -> bool) -> bool {
    reads_rows(aggregate) && aggregate.aggr_expr().iter().any(|function| test(function))
}

/// Whether the input of `aggregate` is rows, and not the states of an earlier stage.
pub fn reads_rows(aggregate: &AggregateExec) -> bool {
    aggregate.mode().input_mode() == AggregateInputMode::Raw
}

/// If `plan` ends a stock GROUP BY as the physical planner writes it: the stage that reads its rows.
pub fn first_stage(plan: &Plan) -> Option<&AggregateExec> {
    let last = plan.downcast_ref::<AggregateExec>()?;
    match last.mode() {
        AggregateMode::Single | AggregateMode::SinglePartitioned => Some(last),
        AggregateMode::Final | AggregateMode::FinalPartitioned => last
            .input()
            .downcast_ref()
            .filter(|first: &&AggregateExec| *first.mode() == AggregateMode::Partial),
        _ => None,
    }
}

pub fn candidate(first: &AggregateExec) -> Candidate {
    Candidate {
        query: query(first),
        input: Arc::clone(first.input()),
        first_stage: Some(first.clone()),
    }
}

fn query(first: &AggregateExec) -> Result<Query, Error> {
    let schema = first.schema();
    let keys = first.group_expr().expr().iter().zip(schema.fields());
    let keys: Vec<_> = keys.map(|((key, _), field)| (Arc::clone(key), Arc::clone(field))).collect();
    let calls = first.aggr_expr().iter().zip(first.filter_expr());
    let calls = calls.map(|(function, filter)| call(function, filter.clone()));
    let mut calls = calls.collect::<Result<Vec<_>, _>>()?;
    if first.group_expr().is_true_no_grouping() {
        let guarded = calls.iter_mut().try_for_each(guard);
        guarded.map_err(|error| Error::Unsupported(error.strip_backtrace()))?;
    }
    let exprs = keys.iter().map(|(key, _)| Arc::clone(key)).collect();
    Ok(Query::new(Shape::Groups, exprs, calls, keys))
}

/// With no GROUP BY, DataFusion evaluates an aggregate's arguments only for the rows that pass its
/// FILTER, so `median(1 / x) FILTER (WHERE x <> 0)` must not fail.
fn guard(call: &mut Call) -> Result<()> {
    let Some(filter) = &call.filter else { return Ok(()) };
    let keys = call.order_by.iter_mut().map(|key| &mut key.expr);
    for expr in call.arguments.iter_mut().chain(keys) {
        if !expr.is::<Column>() && !expr.is::<Literal>() {
            let only_case = vec![(Arc::clone(filter), Arc::clone(expr))];
            *expr = Arc::new(CaseExpr::try_new(None, only_case, None)?);
        }
    }
    Ok(())
}

fn call(function: &AggregateFunctionExpr, filter: Option<Expr>) -> Result<Call, Error> {
    // DataFusion turns some around to share a sort.
    let restored = function.is_reversed().then(|| function.reverse_expr()).flatten();
    let written = restored.as_ref().unwrap_or(function);
    Ok(Call {
        callee: Callee::AggregateUDF(Arc::new(written.fun().clone())),
        arguments: written.expressions(),
        filter,
        ignore_nulls: written.ignore_nulls(),
        is_distinct: written.is_distinct(),
        order_by: written.order_bys().to_vec(),
        frame: None,
        result: function.field(),
    })
}
