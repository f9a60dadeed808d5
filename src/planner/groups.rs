//! Reads a stock GROUP BY whose aggregates need their rows in order.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};

use super::{Candidate, Plan};
use crate::columns::holds;
use crate::error::Error;
use crate::operators::{Call, Callee, Query, Shape};

/// Whether `aggregate` reads rows, not partial results, and has a function that sorts them.
pub fn sorts(aggregate: &AggregateExec) -> bool {
    let mut functions = aggregate.aggr_expr().iter();
    matches!(
        aggregate.mode(),
        AggregateMode::Partial | AggregateMode::Single | AggregateMode::SinglePartitioned
    ) && functions.any(|function| {
        !function.order_bys().is_empty()
            || matches!(function.fun().name(), "median" | "percentile_cont")
    })
}

/// Whether it has a grouped minimum or maximum of floats, which on the CPU depends on where a NaN
/// arrives.
pub fn has_float_extremes(aggregate: &AggregateExec) -> bool {
    let mut functions = aggregate.aggr_expr().iter();
    !aggregate.group_expr().is_empty()
        && functions.any(|function| {
            matches!(function.fun().name(), "min" | "max")
                && function.field().data_type().is_floating()
        })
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
    Candidate { query: query(first), input: Arc::clone(first.input()) }
}

fn query(first: &AggregateExec) -> Result<Query, Error> {
    if first.group_expr().has_grouping_set() {
        return Err(Error::Unsupported("the GPU has no grouping sets".to_string()));
    }
    let schema = first.schema();
    let keys = first.group_expr().expr().iter().zip(schema.fields());
    let keys = keys
        .map(|((key, _), field)| Ok((with_one_zero(key, field.data_type())?, Arc::clone(field))));
    let keys = keys.collect::<Result<Vec<_>, Error>>()?;
    let calls = first
        .aggr_expr()
        .iter()
        .zip(first.filter_expr())
        .map(|(function, filter)| call(function, filter.clone()));
    let exprs = keys.iter().map(|(key, _)| Arc::clone(key)).collect();
    Ok(Query::new(Shape::Groups, exprs, calls.collect::<Result<_, _>>()?, keys))
}

/// GROUP BY takes -0 for +0, which a sort does not. Adding zero makes them one.
fn with_one_zero(
    key: &Arc<dyn PhysicalExpr>,
    data_type: &DataType,
) -> Result<Arc<dyn PhysicalExpr>, Error> {
    match ScalarValue::new_zero(data_type) {
        Ok(zero) if data_type.is_floating() => {
            Ok(Arc::new(BinaryExpr::new(Arc::clone(key), Operator::Plus, lit(zero))))
        }
        _ if holds(data_type, DataType::is_floating) => {
            Err(Error::Unsupported(format!("the GPU groups by no {data_type}")))
        }
        _ => Ok(Arc::clone(key)),
    }
}

fn call(
    function: &AggregateFunctionExpr,
    filter: Option<Arc<dyn PhysicalExpr>>,
) -> Result<Call, Error> {
    if function.is_distinct() {
        return Err(Error::Unsupported("the GPU has no aggregate with DISTINCT".to_string()));
    }
    // DataFusion turns some around to share a sort.
    let restored = function.is_reversed().then(|| function.reverse_expr()).flatten();
    let written = restored.as_ref().unwrap_or(function);
    Ok(Call {
        callee: Callee::AggregateUDF(Arc::new(written.fun().clone())),
        arguments: written.expressions(),
        filter,
        ignore_nulls: written.ignore_nulls(),
        order_by: written.order_bys().to_vec(),
        frame: None,
        result: function.field(),
    })
}
