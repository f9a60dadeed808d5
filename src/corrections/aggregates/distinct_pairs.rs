//! DataFusion's correlation, covariances and regressions take no notice of DISTINCT. And its optimizer
//! fails on any call with DISTINCT whose arguments are all the same, which it takes for one argument.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{HashSet, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Expr, LogicalPlan};

use super::correction::Correction;
use super::edit_calls;
use crate::corrections::Opaque;
use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("tell_distinct_arguments_apart", tell_arguments_apart)
        .add_to_optimizer(builder, Position::Before("single_distinct_aggregation_to_group_by"));
}

fn tell_arguments_apart(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    edit_calls(plan, |expr| {
        let Expr::AggregateFunction(call) = expr else { return Ok(false) };
        let [first, second, ..] = &mut call.params.args[..] else { return Ok(false) };
        let is_repeated =
            call.params.distinct && call.params.order_by.is_empty() && first == second;
        if is_repeated {
            *first = Opaque::wrap(second.clone());
        }
        Ok(is_repeated)
    })
}

/// Corrects a function of two doubles.
#[derive(Debug)]
pub struct DistinctPairs;

impl Correction for DistinctPairs {
    fn applies_to(&self, value_type: &DataType) -> bool {
        *value_type == DataType::Float64
    }

    fn accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        Ok(if_asked(args.is_distinct, stock.accumulator(args)?))
    }

    fn state_fields(&self, stock: &AggregateUDF, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if !args.is_distinct {
            return stock.state_fields(args);
        }
        let list = DataType::new_list(DataType::Float64, true);
        let field = |part| Field::new(format_state_name(args.name, part), list.clone(), true);
        Ok(["first", "second"].map(field).map(Arc::new).into())
    }
}

/// `inner` itself, or for a call with DISTINCT an accumulator that gives it each pair once.
pub fn if_asked(is_distinct: bool, inner: Box<dyn Accumulator>) -> Box<dyn Accumulator> {
    if is_distinct { Box::new(Pairs { seen: HashSet::new(), inner }) } else { inner }
}

/// Gives `inner` each pair once.
#[derive(Debug)]
struct Pairs {
    seen: HashSet<[u64; 2]>,
    inner: Box<dyn Accumulator>,
}

fn columns_of(pairs: &[[u64; 2]]) -> [ArrayRef; 2] {
    let values = |side: usize| pairs.iter().map(move |pair| f64::from_bits(pair[side]));
    [0, 1].map(|side| Arc::new(Float64Array::from_iter_values(values(side))) as ArrayRef)
}

impl Accumulator for Pairs {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let [firsts, seconds] = [0, 1].map(|side| values[side].as_primitive::<Float64Type>());
        // Adding +0 turns -0 into it.
        let bits = |(first, second): (Option<f64>, Option<f64>)| {
            Some([first?, second?].map(|value| (value + 0.0).to_bits()))
        };
        let pairs = firsts.iter().zip(seconds).filter_map(bits);
        let new: Vec<_> = pairs.filter(|pair| self.seen.insert(*pair)).collect();
        self.inner.update_batch(&columns_of(&new))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let columns = columns_of(&Vec::from_iter(self.seen.iter().copied()));
        Ok(columns.map(|it| SingleRowListArrayBuilder::new(it).build_list_scalar()).into())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let [firsts, seconds] = [0, 1].map(|side| states[side].as_list::<i32>().iter().flatten());
        firsts.zip(seconds).try_for_each(|(first, second)| self.update_batch(&[first, second]))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.seen.allocation_size() + self.inner.size()
    }
}
