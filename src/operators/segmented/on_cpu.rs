//! The CPU's plan for a query, for when the GPU cannot finish it.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use datafusion::physical_plan::aggregates::PhysicalGroupBy;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::create_window_expr;

use super::query::{Callee, Output, Query, Shape};
use crate::corrections::windows::{stock_window, with_filter};
use crate::operators::stock_plans::{optimized, two_stages};
use crate::operators::{Plan, column_at};

/// Plans `query`, which is over the columns of `input`, as DataFusion would, with the output in the
/// order that the GPU operator has declared.
pub fn on_cpu(query: &Query, input: Plan, config: &ConfigOptions) -> Result<Plan> {
    let mut plan = match query.shape {
        Shape::Window { .. } => window(query, input)?,
        Shape::Groups => groups(query, input)?,
    };
    let schema = plan.schema();
    let column = |index| column_at(&schema, index);
    let find = |output: &Output| match (output, &query.shape) {
        (_, Shape::Groups) => column(query.group_column(output)),
        (Output::Call(call), _) => column(schema.fields().len() - query.calls.len() + call),
        (Output::Input(expr), _) => Arc::clone(expr),
    };
    if let Some((output, range)) = query.keep() {
        let compare =
            |operator, bound: &u64| Arc::new(BinaryExpr::new(find(output), operator, lit(*bound)));
        let within = BinaryExpr::new(
            compare(Operator::GtEq, range.start()),
            Operator::And,
            compare(Operator::LtEq, range.end()),
        );
        plan = Arc::new(FilterExec::try_new(Arc::new(within), plan)?);
    }
    let mut ordering = query.promised_ordering();
    ordering.iter_mut().for_each(|key| key.expr = find(&Output::Input(Arc::clone(&key.expr))));
    if let Some(ordering) = LexOrdering::new(ordering) {
        plan = Arc::new(SortExec::new(ordering, plan));
    }
    let outputs = query.outputs.iter().map(|(output, field)| (find(output), field.name().clone()));
    optimized(Arc::new(ProjectionExec::try_new(outputs, plan)?), config)
}

fn window(query: &Query, input: Plan) -> Result<Plan> {
    let functions = query.calls.iter().map(|call| {
        create_window_expr(
            &call.callee,
            call.result.name().clone(),
            &with_filter(&call.arguments, call.filter.as_ref(), &input.schema())?,
            &query.keys,
            query.window_order(),
            call.frame.clone().expect("a window's calls have frames"),
            input.schema(),
            call.ignore_nulls,
            call.is_distinct,
            call.filter.clone(),
        )
    });
    let functions = functions.collect::<Result<Vec<_>>>()?;
    stock_window::over(input, functions)
}

fn groups(query: &Query, input: Plan) -> Result<Plan> {
    let schema = input.schema();
    let aggregates = query.calls.iter().map(|call| {
        let Callee::AggregateUDF(function) = &call.callee else {
            return internal_err!("a window function in a GROUP BY");
        };
        let aggregate = AggregateExprBuilder::new(Arc::clone(function), call.arguments.clone())
            .order_by(call.order_by.clone())
            .with_distinct(call.is_distinct)
            .with_ignore_nulls(call.ignore_nulls);
        aggregate.schema(Arc::clone(&schema)).alias(call.result.name()).build().map(Arc::new)
    });
    let filters: Vec<_> = query.calls.iter().map(|call| call.filter.clone()).collect();
    let keys = query.keys.iter().enumerate().map(|(i, key)| (Arc::clone(key), format!("key {i}")));
    let keys = PhysicalGroupBy::new_single(keys.collect());
    two_stages(keys, aggregates.collect::<Result<_>>()?, filters, input)
}
