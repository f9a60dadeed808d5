//! DataFusion puts -0 and +0 into two partitions, and does not take them as peers, though they are
//! equal. DataFusion 56 does the same.
//!
//! A float key `x` becomes `x + 0`, which is never -0. The last key of an ORDER BY may stay as it
//! is, unless it is nested: a sort puts its two zeros side by side, and only the search for peers
//! must join them. Such a window can still share its sort with a plain `ORDER BY x`.

use std::iter::successors;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal, cast, lit};
use datafusion::physical_expr::{PhysicalSortExpr, ScalarFunctionExpr};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::projection::ProjectionExec;

use super::{Expr, stock_window};
use crate::corrections::aggregates::one_zero::{ONE_ZERO, holds_floats};
use crate::corrections::rules::Plan;

pub struct Keys {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<PhysicalSortExpr>,
}

/// The keys that each of a window's `functions` must have.
pub fn keys_of(functions: &[Arc<dyn WindowExpr>], input: &Plan) -> Result<Vec<Keys>> {
    let schema = input.schema();
    let is_early = |key: &Expr| {
        functions.iter().any(|function| {
            let early = function.order_by().split_last().map_or(&[][..], |(_, early)| early);
            function.partition_by().contains(key) || early.iter().any(|early| early.expr.eq(key))
        })
    };
    let is_nested = |key: &Expr| value_type(key, &schema).is_ok_and(|it| it.is_nested());
    let replace =
        |key: &Expr| match is_early(key) || is_nested(key) || is_replaced_below(key, input) {
            true => without_negative_zero(key, &schema),
            false => Ok(Arc::clone(key)),
        };
    let keys = |function: &Arc<dyn WindowExpr>| {
        let partition_by = function.partition_by().iter().map(replace).collect::<Result<_>>()?;
        Ok(Keys { partition_by, order_by: map_keys(function.order_by(), replace)? })
    };
    functions.iter().map(keys).collect()
}

/// Whether a window below is sorted by `key + 0`, a sort that this one may then share. Columns are
/// matched by name, since a mistake costs only a sort.
fn is_replaced_below(key: &Expr, input: &Plan) -> bool {
    let name_of = |key: &Expr| key.downcast_ref().map(|column: &Column| column.name().to_string());
    let mut below = successors(Some(input), |plan| plan.children().first().copied());
    let window = below.find(|plan| !plan.is::<ProjectionExec>());
    let Some(functions) = window.and_then(stock_window::functions_of) else { return false };
    let keys = functions[0].all_expressions();
    let mut keys = keys.partition_by_exprs.iter().chain(&keys.order_by_exprs).filter_map(addend_of);
    name_of(key).is_some() && keys.any(|other| name_of(other) == name_of(key))
}

/// Whether rows that are peers under `order_by` may have different bits in their keys.
pub fn splits_peers(order_by: &[PhysicalSortExpr], input: &Schema) -> Result<bool> {
    Ok(peer_keys(order_by, input)? != order_by)
}

/// Keys whose bits are equal just where the rows are peers under `order_by`.
pub fn peer_keys(order_by: &[PhysicalSortExpr], input: &Schema) -> Result<Vec<PhysicalSortExpr>> {
    map_keys(order_by, |key| without_negative_zero(key, input))
}

fn map_keys(
    keys: &[PhysicalSortExpr],
    map: impl Fn(&Expr) -> Result<Expr>,
) -> Result<Vec<PhysicalSortExpr>> {
    keys.iter().map(|key| Ok(PhysicalSortExpr::new(map(&key.expr)?, key.options))).collect()
}

fn without_negative_zero(key: &Expr, input: &Schema) -> Result<Expr> {
    let value_type = value_type(key, input)?;
    let call = key.downcast_ref::<ScalarFunctionExpr>();
    let is_done = addend_of(key).is_some() || call.is_some_and(|call| call.fun() == &**ONE_ZERO);
    if !holds_floats(&value_type) || key.is::<Literal>() || is_done {
        return Ok(Arc::clone(key));
    }
    if !value_type.is_floating() {
        let (function, arguments) = (Arc::clone(&ONE_ZERO), vec![Arc::clone(key)]);
        return Ok(Arc::new(ScalarFunctionExpr::try_new(
            function,
            arguments,
            input,
            Arc::default(),
        )?));
    }
    let zero = lit(ScalarValue::new_zero(&value_type)?);
    Ok(Arc::new(BinaryExpr::new(cast(Arc::clone(key), input, value_type)?, Operator::Plus, zero)))
}

/// The type of the values of `key`, which may be a dictionary.
pub fn value_type(key: &Expr, input: &Schema) -> Result<DataType> {
    Ok(match key.data_type(input)? {
        DataType::Dictionary(_, values) => *values,
        plain => plain,
    })
}

/// The `x` of a `key` that is `x + 0`.
fn addend_of(key: &Expr) -> Option<&Expr> {
    let sum = key.downcast_ref::<BinaryExpr>().filter(|sum| *sum.op() == Operator::Plus)?;
    let added = sum.right().downcast_ref::<Literal>()?.value();
    (*added == ScalarValue::new_zero(&added.data_type()).ok()?).then(|| sum.left())
}
