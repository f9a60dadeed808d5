//! DataFusion computes `count(DISTINCT k), sum(x)` by grouping by `k`, and adding up the groups'
//! sums. One of those can overflow when the whole does not, and a sum of sums of decimals has a
//! wider type than the query's. Here such sums are taken in a wider type, and then cast back.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, cast};
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{OptimizerContext, OptimizerRule};

use super::uncorrected;
use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("widen_sums_beside_distinct", widen_sums)
        .add_to_optimizer(builder, Position::Before("single_distinct_aggregation_to_group_by"));
}

/// Applies DataFusion's rewrite itself, so that no later pass widens the sums again.
fn widen_sums(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
    let is_distinct =
        |call: &Expr| matches!(call, Expr::AggregateFunction(it) if it.params.distinct);
    if !aggregate.aggr_expr.iter().any(is_distinct) {
        return Ok(Transformed::no(plan));
    }
    let mut calls = aggregate.aggr_expr.clone();
    for call in &mut calls {
        widen(call, aggregate.input.schema())?;
    }
    // DataFusion's rule reads the names of its results from the schema, which still has the old ones.
    let mut widened = aggregate.clone();
    widened.aggr_expr = calls;
    let grouped = SingleDistinctToGroupBy::new()
        .rewrite(LogicalPlan::Aggregate(widened), &OptimizerContext::new())?;
    let LogicalPlan::Projection(Projection { expr, input, .. }) = grouped.data else {
        return Ok(Transformed::no(plan));
    };
    let results = expr.into_iter().zip(plan.schema().iter()).map(|(result, (table, field))| {
        let found = result.get_type(input.schema())?;
        if found == *field.data_type() {
            return Ok(result);
        }
        let result = convert(result.unalias(), &found, field.data_type());
        Ok(result.alias_qualified(table.cloned(), field.name()))
    });
    let results = results.collect::<Result<_>>()?;
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(results, input)?)))
}

/// If `call` is a plain sum, gives it an argument whose type has ten digits to spare.
fn widen(call: &mut Expr, schema: &DFSchema) -> Result<()> {
    use DataType::*;
    let Expr::AggregateFunction(call) = call else { return Ok(()) };
    let is_plain_sum = !call.params.distinct && *uncorrected(&call.func) == sum_udaf();
    let ([value], true) = (&mut call.params.args[..], is_plain_sum) else { return Ok(()) };
    let value_type = value.get_type(schema)?;
    let wide = match value_type {
        Int64 | UInt64 | Duration(_) => Decimal128(20, 0),
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(precision, scale),
        Decimal128(precision @ 29.., scale) => Decimal256(precision, scale),
        _ => return Ok(()),
    };
    *value = convert(value.clone(), &value_type, &wide);
    Ok(())
}

/// A cast, which fails if a value does not fit. Arrow has none between durations and decimals.
fn convert(value: Expr, from: &DataType, to: &DataType) -> Expr {
    let has_duration = [from, to].iter().any(|side| matches!(side, DataType::Duration(_)));
    cast(if has_duration { cast(value, DataType::Int64) } else { value }, to.clone())
}
