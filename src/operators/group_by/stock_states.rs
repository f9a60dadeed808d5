//! A partial aggregate whose states a stock aggregate merges, as on a cluster's worker. The device does a whole
//! GROUP BY of the rows that it has, and the host makes DataFusion's states of the results.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, FieldRef, Int64Type, i256};
use datafusion::error::Result;
use datafusion::functions_aggregate::{count::count_udaf, sum::sum_udaf};
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::cast;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::projection::ProjectionExec;

use super::on_cpu::call;
use super::states::{array_of, integers_of};
use crate::corrections::corrected_aggregate;
use crate::corrections::windows::is_builtin;
use crate::operators::{Callee, Expr, Plan, column_at};

/// How one column of a state comes from the results of the whole GROUP BY, which have these numbers.
enum State {
    Result(usize),
    /// An exact total, wrapped into the state's type.
    Wrapped(usize),
    /// How often that total has wrapped.
    Carries(usize),
    /// The count of a mean, which is null for no values.
    Count(usize),
}

struct Whole<'a> {
    partial: &'a AggregateExec,
    calls: Vec<Arc<AggregateFunctionExpr>>,
    filters: Vec<Option<Expr>>,
}

/// A projection over a whole GROUP BY that gives what `partial` does, if all its functions have such a form.
pub fn as_whole_groups(partial: &AggregateExec) -> Result<Option<Plan>> {
    let (mut whole, mut states) = (Whole { partial, calls: vec![], filters: vec![] }, Vec::new());
    for (call, filter) in partial.aggr_expr().iter().zip(partial.filter_expr()) {
        let Some(own) = whole.states_of(call, filter)? else { return Ok(None) };
        states.extend(own);
    }
    let (keys, input) = (partial.group_expr().clone(), Arc::clone(partial.input()));
    let (Whole { calls, filters, .. }, key_count) = (whole, keys.num_group_exprs());
    let (mode, schema) = (AggregateMode::Single, partial.input_schema());
    let whole: Plan = Arc::new(AggregateExec::try_new(mode, keys, calls, filters, input, schema)?);

    let (results, wanted) = (whole.schema(), partial.schema());
    let result = |number: usize| column_at(&results, key_count + number);
    let column = |(state, field): (State, &FieldRef)| {
        let state_type = field.data_type().clone();
        let of = |number, function: fn(&ArrayRef, &DataType) -> Result<ArrayRef>| {
            let convert = move |results: &[ArrayRef]| function(&results[0], &state_type);
            call(vec![result(number)], &results, field.data_type().clone(), convert)
        };
        match state {
            State::Result(number) => Ok(result(number)),
            State::Wrapped(number) => of(number, wrapped),
            State::Carries(number) => of(number, carries),
            State::Count(number) => of(number, count_of_mean),
        }
    };
    let keys = (0..key_count).map(|key| Ok(column_at(&results, key)));
    let columns = keys.chain(states.into_iter().zip(&wanted.fields()[key_count..]).map(column));
    let named = columns.zip(wanted.fields()).map(|(expr, it)| Ok((expr?, it.name().clone())));
    let named = named.collect::<Result<Vec<_>>>()?;
    let projection = ProjectionExec::try_new_with_schema_metadata(named, whole, &wanted)?;
    Ok((projection.schema() == wanted).then(|| Arc::new(projection) as Plan))
}

impl Whole<'_> {
    /// Adds the calls that the states of `call` need.
    fn states_of(
        &mut self,
        call: &Arc<AggregateFunctionExpr>,
        filter: &Option<Expr>,
    ) -> Result<Option<Vec<State>>> {
        let is_plain = !call.is_distinct() && call.order_bys().is_empty();
        if !is_plain || !is_builtin(&Callee::from(Arc::new(call.fun().clone()))) {
            return Ok(None);
        }
        let is_mean = match call.fun().name() {
            "avg" => true,
            "sum" => false,
            "count" | "min" | "max" | "bit_and" | "bit_or" | "bit_xor" | "bool_and" | "bool_or" => {
                return Ok(Some(vec![State::Result(self.push(Arc::clone(call), filter))]));
            }
            _ => return Ok(None),
        };
        let (value, input) = (call.expressions().swap_remove(0), self.partial.input_schema());
        let Some(addend_type) = addend_type(&value.data_type(&input)?) else { return Ok(None) };
        let addend = cast(Arc::clone(&value), &input, addend_type.clone())?;
        let total = self.add(sum_udaf(), addend, filter)?;
        let count = is_mean.then(|| self.add(count_udaf(), value, filter)).transpose()?;
        let sum =
            if addend_type.is_floating() { State::Result(total) } else { State::Wrapped(total) };
        let states = count.map(State::Count).into_iter().chain([sum, State::Carries(total)]);
        Ok(Some(states.take(call.state_fields()?.len()).collect()))
    }

    fn add(
        &mut self,
        function: Arc<AggregateUDF>,
        value: Expr,
        filter: &Option<Expr>,
    ) -> Result<usize> {
        let call = AggregateExprBuilder::new(corrected_aggregate(function), vec![value]);
        let name = format!("part {}", self.calls.len());
        Ok(self
            .push(Arc::new(call.schema(self.partial.input_schema()).alias(name).build()?), filter))
    }

    fn push(&mut self, call: Arc<AggregateFunctionExpr>, filter: &Option<Expr>) -> usize {
        self.calls.push(call);
        self.filters.push(filter.clone());
        self.calls.len() - 1
    }
}

/// A type whose `sum` holds any total of one task's values, since only the final total has to fit.
fn addend_type(value_type: &DataType) -> Option<DataType> {
    use DataType::*;
    match *value_type {
        Float64 => Some(Float64),
        Int64 | UInt64 => Some(Decimal128(25, 0)),
        Decimal32(_, scale @ 0..) | Decimal64(_, scale @ 0..) | Decimal128(..=22, scale @ 0..) => {
            Some(Decimal128(25, scale))
        }
        Decimal128(_, scale @ 0..) => Some(Decimal256(48, scale)),
        _ => None,
    }
}

fn wrapped(totals: &ArrayRef, state_type: &DataType) -> Result<ArrayRef> {
    array_of(&integers_of(totals), state_type)
}

fn carries(totals: &ArrayRef, state_type: &DataType) -> Result<ArrayRef> {
    let bits = 8 * state_type.primitive_width().expect("it is a number") as u8;
    let pairs = integers_of(totals).into_iter().zip(integers_of(&wrapped(totals, state_type)?));
    let lost = pairs.map(|(total, kept)| total.zip(kept).map_or(i256::ZERO, |(all, it)| all - it));
    array_of(&Vec::from_iter(lost.map(|lost| Some(lost >> bits))), state_type)
}

fn count_of_mean(counts: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
    let counts = counts.as_primitive::<Int64Type>().values().iter();
    Ok(Arc::new(UInt64Array::from_iter(counts.map(|count| (*count > 0).then_some(*count as u64)))))
}
