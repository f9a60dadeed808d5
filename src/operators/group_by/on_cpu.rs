//! The CPU's plan for states that the GPU cannot finish: stock aggregates merge them, and a
//! projection makes the results.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, Schema, i256};
use datafusion::error::Result;
use datafusion::functions_aggregate::{bit_and_or_xor, min_max, sum};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_plan::aggregates::PhysicalGroupBy;
use datafusion::physical_plan::projection::ProjectionExec;

use super::compile::Hashed;
use super::states::{array_of, doubles_of, integers_of};
use crate::algorithms::aggregation::{Finish, Operation};
use crate::algorithms::integer_sums::{factor_of, overflow, range_of};
use crate::corrections::corrected_aggregate;
use crate::operators::stock_plans::two_stages;
use crate::operators::{Expr, Plan, column_at};

pub fn merge_and_finish(Hashed { last, .. }: &Hashed, states: Plan) -> Result<Plan> {
    let (schema, merge) = (states.schema(), &last.merge);
    let column = |index| column_at(&schema, index);
    let firsts: Vec<_> = merge.accumulators.iter().filter_map(|it| it.value).collect();
    let calls = merge.accumulators.iter().zip(&firsts).map(|(accumulator, &first)| {
        let mut state = column(first);
        let function = match accumulator.operation {
            Operation::Min(_) => min_max::min_udaf(),
            Operation::Max(_) => min_max::max_udaf(),
            Operation::BitAnd(_) => bit_and_or_xor::bit_and_udaf(),
            Operation::BitOr(_) => bit_and_or_xor::bit_or_udaf(),
            Operation::BitXor(_) => bit_and_or_xor::bit_xor_udaf(),
            Operation::SumBinned => {
                let parts = (first..first + 3).map(column).collect();
                state = call(parts, &schema, DataType::Float64, |parts| Ok(doubles_of(parts)))?;
                sum::sum_udaf()
            }
            _ => sum::sum_udaf(),
        };
        let call = AggregateExprBuilder::new(corrected_aggregate(function), vec![state]);
        call.schema(Arc::clone(&schema)).alias(schema.field(first).name()).build().map(Arc::new)
    });
    let calls = calls.collect::<Result<Vec<_>>>()?;
    let keys = (0..merge.keys).map(|key| (column(key), schema.field(key).name().clone()));
    let filters = vec![None; calls.len()];
    let merged = two_stages(PhysicalGroupBy::new_single(keys.collect()), calls, filters, states)?;

    let schema = merged.schema();
    let merged_state = |state: usize| {
        column_at(&schema, merge.keys + firsts.partition_point(|first| *first < merge.keys + state))
    };
    let results = last.results.iter().map(|result| match result.summed {
        None => Ok(merged_state(result.state)),
        Some(_) => {
            let (states, result) = ([result.state].into_iter().chain(result.count), result.clone());
            let result_type = result.result_type.clone();
            call(states.map(merged_state).collect(), &schema, result_type, move |it| {
                finish(&result, it)
            })
        }
    });
    let columns = (0..merge.keys).map(|key| Ok(column_at(&schema, key))).chain(results);
    let named = columns.enumerate().map(|(i, expr)| Ok((expr?, format!("result {i}"))));
    Ok(Arc::new(ProjectionExec::try_new(named.collect::<Result<Vec<_>>>()?, merged)?))
}

/// The results for a column of sums, and for a mean one of counts.
fn finish(Finish { summed, result_type, .. }: &Finish, states: &[ArrayRef]) -> Result<ArrayRef> {
    let counts = states.get(1).map(|counts| counts.as_primitive::<Int64Type>());
    let count = |group: usize| counts.map_or(1, |counts| counts.value(group));
    let Some(value_type) = summed.as_ref().filter(|summed| **summed != DataType::Float64) else {
        let sums = states[0].as_primitive::<Float64Type>().iter().enumerate();
        return Ok(Arc::new(
            sums.map(|(group, sum)| Some(sum? / count(group) as f64)).collect::<Float64Array>(),
        ));
    };
    let (factor, range) =
        (i256::from(i64::from(factor_of(value_type, result_type))), range_of(result_type));
    let results = integers_of(&states[0]).into_iter().enumerate().map(|(group, sum)| {
        let Some(sum) = sum else { return Ok(None) };
        let result = sum.checked_mul(factor).map(|scaled| scaled / i256::from(count(group)));
        let result = result.filter(|result| range.contains(result));
        result.map(Some).ok_or_else(|| overflow(counts.is_some(), result_type))
    });
    array_of(&results.collect::<Result<Vec<_>, _>>()?, result_type)
}

/// An expression that applies `function` to the arrays of `arguments`.
pub fn call(
    arguments: Vec<Expr>,
    schema: &Schema,
    result_type: DataType,
    function: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Expr> {
    let types = arguments.iter().map(|it| it.data_type(schema)).collect::<Result<_>>()?;
    let on_values = move |values: &[ColumnarValue]| {
        function(&ColumnarValue::values_to_arrays(values)?).map(ColumnarValue::Array)
    };
    let function =
        create_udf("of_states", types, result_type, Volatility::Immutable, Arc::new(on_values));
    Ok(Arc::new(ScalarFunctionExpr::try_new(
        Arc::new(function),
        arguments,
        schema,
        Arc::default(),
    )?))
}
