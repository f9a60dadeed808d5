//! DataFusion tells -0 from +0 in an aggregate with DISTINCT, in a GROUP BY over sorted rows, and in
//! keys that are lists, structs or dictionaries. Here they are one value, as they are for `=`,
//! and so they are for `mode` too.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, LogicalPlan, Operator, WindowFunctionDefinition,
};
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, PhysicalGroupBy};

use super::edit_calls;
use super::one_zero::{ONE_ZERO, holds_floats};
use crate::corrections::rules::{LogicalRule, PhysicalRule, Plan, Position};
use crate::corrections::windows::Filtered;
use crate::functions;

pub fn install(builder: &mut SessionStateBuilder) {
    // A cluster's workers look the function up by its name.
    builder.scalar_functions().get_or_insert_default().push(Arc::clone(&ONE_ZERO));
    // By then DataFusion has turned what it can of DISTINCT into GROUP BY.
    LogicalRule("one_zero_in_distinct", correct_distinct).add_to_optimizer(builder, Position::Last);
    PhysicalRule("one_zero_in_groups", correct_groups).add(builder, Position::First);
}

fn correct_distinct(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let [input] = plan.inputs()[..] else { return Ok(Transformed::no(plan)) };
    let schema = Arc::clone(input.schema());
    let compares =
        |function: &AggregateUDF| functions::is_own(function) && function.name() == "mode";
    edit_calls(plan, |expr| {
        let (arguments, order_by) = match expr {
            Expr::AggregateFunction(call) if call.params.distinct || compares(&call.func) => {
                (&mut call.params.args, &mut call.params.order_by[..])
            }
            Expr::WindowFunction(call)
                if call.params.distinct
                    || matches!(&call.fun, WindowFunctionDefinition::AggregateUDF(it) if compares(it)) =>
            {
                (&mut call.params.args, &mut [][..])
            }
            _ => return Ok(false),
        };
        let Some(value) = arguments.first_mut() else { return Ok(false) };
        let Some(corrected) = argument_with_one_zero(value, &schema)? else { return Ok(false) };
        // With DISTINCT, DataFusion accepts no key but the value itself.
        for key in order_by.iter_mut().filter(|key| key.expr == *value) {
            key.expr = corrected.clone();
        }
        *value = corrected;
        Ok(true)
    })
}

/// `value` with +0 for each -0, unless it has no floats or an earlier pass has seen to that.
fn argument_with_one_zero(value: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let is_done = matches!(value, Expr::ScalarFunction(call) if call.func == *ONE_ZERO || call.func.inner().is::<Filtered>());
    let data_type = value.get_type(schema)?;
    if is_done || !holds_floats(&data_type) {
        return Ok(None);
    }
    if !matches!(data_type, DataType::Float32 | DataType::Float64) {
        return Ok(Some(ONE_ZERO.call(vec![value.clone()])));
    }
    // The GPU can add a zero, which has the same effect.
    let zero = Expr::Literal(ScalarValue::new_zero(&data_type)?, None);
    let adds_it =
        matches!(value, Expr::BinaryExpr(sum) if sum.op == Operator::Plus && *sum.right == zero);
    Ok((!adds_it).then(|| value.clone() + zero))
}

fn correct_groups(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let visit = |node: Plan| {
        let reads_rows = |it: &&AggregateExec| it.mode().input_mode() == AggregateInputMode::Raw;
        let Some(aggregate) = node.downcast_ref::<AggregateExec>().filter(reads_rows) else {
            return Ok(Transformed::no(node));
        };
        let (group_by, schema) = (aggregate.group_expr(), aggregate.input().schema());
        let keys = group_by.expr().iter();
        let keys = keys.map(|(key, name)| Ok((with_one_zero(key, &schema, config)?, name.clone())));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        if keys == group_by.expr() {
            return Ok(Transformed::no(node));
        }
        let (nulls, sets) = (group_by.null_expr().to_vec(), group_by.groups().to_vec());
        let corrected = AggregateExec::try_new(
            *aggregate.mode(),
            PhysicalGroupBy::new(keys, nulls, sets, group_by.has_grouping_set()),
            aggregate.aggr_expr().to_vec(),
            aggregate.filter_expr().to_vec(),
            Arc::clone(aggregate.input()),
            aggregate.input_schema(),
        )?;
        Ok(Transformed::yes(
            Arc::new(corrected.with_limit_options(aggregate.limit_options())) as Plan
        ))
    };
    plan.transform_up(visit).data()
}

fn with_one_zero(
    key: &PhysicalExprRef,
    schema: &Schema,
    config: &ConfigOptions,
) -> Result<PhysicalExprRef> {
    let (field, key) = (key.return_field(schema)?, Arc::clone(key));
    Ok(match field.data_type() {
        // The GPU can add a zero, which has the same effect but drops a field's metadata.
        float @ (DataType::Float32 | DataType::Float64) if field.metadata().is_empty() => {
            let zero = lit(ScalarValue::new_zero(float)?);
            let adds_it = |sum: &BinaryExpr| *sum.op() == Operator::Plus && sum.right().eq(&zero);
            match key.downcast_ref().is_some_and(adds_it) {
                true => key,
                false => Arc::new(BinaryExpr::new(key, Operator::Plus, zero)),
            }
        }
        other if holds_floats(other) => {
            let (function, config) = (Arc::clone(&ONE_ZERO), Arc::new(config.clone()));
            Arc::new(ScalarFunctionExpr::try_new(function, vec![key], schema, config)?)
        }
        _ => key,
    })
}
