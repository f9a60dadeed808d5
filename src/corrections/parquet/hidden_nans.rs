//! Parquet's minimum and maximum leave out NaN, which DataFusion puts beyond all other floats. So it
//! prunes row groups and pages whose NaNs meet `x > 5`, or belong in a top-k
//! (<https://github.com/apache/datafusion/issues/15812>). Version 56 does the same.
//!
//! Here a float column prunes only if no NaN in it can meet the predicate, as in `x BETWEEN 1 AND 5`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{DynamicFilterTracking, PhysicalExprRef};
use datafusion::physical_expr_adapter::replace_columns_with_literals;

use super::operands::hide;
use crate::columns::holds;

pub fn correct(predicate: PhysicalExprRef, schema: &Schema) -> Result<PhysicalExprRef> {
    let mut verdicts = HashMap::new();
    hide(Arc::clone(&predicate), schema, |operand| {
        let data_type = schema.field_with_name(operand.column.name())?.data_type();
        let admits_a_nan = || {
            [f64::NAN, -f64::NAN].into_iter().any(|nan| {
                let nan = ScalarValue::from(nan).cast_to(data_type);
                nan.map_or(true, |nan| may_hold(&predicate, operand.column, &nan))
            })
        };
        // A join's dynamic filter may also probe a Bloom filter with only one of the zeros.
        Ok(holds(data_type, |part| part.is_floating())
            && (operand.is_dynamic
                || *verdicts.entry(operand.column.clone()).or_insert_with(admits_a_nan)))
    })
}

/// Whether `condition` can be true for a row that has `value` in `column`.
fn may_hold(condition: &PhysicalExprRef, column: &Column, value: &ScalarValue) -> bool {
    let of = |part| may_hold(part, column, value);
    match condition.downcast_ref::<BinaryExpr>() {
        Some(both) if *both.op() == Operator::And => of(both.left()) && of(both.right()),
        Some(either) if *either.op() == Operator::Or => of(either.left()) || of(either.right()),
        _ if DynamicFilterTracking::classify(condition).contains_dynamic_filter() => true,
        _ if collect_columns(condition).iter().any(|other| other != column) => true,
        _ => is_true(condition, column, value).unwrap_or(true),
    }
}

fn is_true(condition: &PhysicalExprRef, column: &Column, value: &ScalarValue) -> Result<bool> {
    let values = HashMap::from([(column.name(), value.clone())]);
    let condition = replace_columns_with_literals(Arc::clone(condition), &values)?;
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)?;
    Ok(ScalarValue::try_from_array(&condition.evaluate(&row)?.into_array(1)?, 0)? == true.into())
}
