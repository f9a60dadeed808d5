//! Puts corrected accumulators behind DataFusion's own aggregate functions.
//!
//! A corrected function keeps its name, its types and all that it tells the optimizer. It replaces
//! DataFusion's in the session's registry, where SQL and a cluster's workers find it, and in each
//! plan, since the DataFrame API and some of the optimizer's rules do not use the registry.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_aggregate::{
    array_agg, average, bit_and_or_xor, correlation, covariance, median, min_max, percentile_cont,
    regr, stddev, string_agg, sum, variance,
};
use datafusion::logical_expr::function::{
    AccumulatorArgs, AggregateFunctionSimplification, StateFieldsArgs,
};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, Expr, GroupsAccumulator,
    LogicalPlan, ReversedUDAF, SetMonotonicity, Signature, StatisticsArgs,
    WindowFunctionDefinition,
};

use super::cancelled_correlation::StablePairs;
use super::correction::Correction;
use super::distinct_bit_xor::DistinctBitXor;
use super::distinct_pairs::DistinctPairs;
use super::edit_calls;
use super::float_extremes::FloatExtremes;
use super::huge_variance::Spread;
use super::mean_overflow::ExactMean;
use super::nested_extremes::NestedExtremes;
use super::quantiles::Quantiles;
use super::reversed_distinct::ReversedDistinct;
use super::sum_overflow::ExactSum;
use crate::corrections::rules::{LogicalRule, Position};

static CORRECTED: LazyLock<[Arc<AggregateUDF>; 25]> = LazyLock::new(|| {
    let correct = |stock, corrections: &'static [&'static dyn Correction]| {
        Arc::new(AggregateUDF::from(Corrected { stock, corrections }))
    };
    [
        correct(sum::sum_udaf(), &[&ExactSum]),
        correct(average::avg_udaf(), &[&ExactMean]),
        correct(min_max::min_udaf(), &[&FloatExtremes, &NestedExtremes]),
        correct(min_max::max_udaf(), &[&FloatExtremes, &NestedExtremes]),
        correct(median::median_udaf(), &[&Quantiles]),
        correct(percentile_cont::percentile_cont_udaf(), &[&Quantiles]),
        correct(variance::var_pop_udaf(), &[&Spread { is_sample: false, is_root: false }]),
        correct(variance::var_samp_udaf(), &[&Spread { is_sample: true, is_root: false }]),
        correct(stddev::stddev_pop_udaf(), &[&Spread { is_sample: false, is_root: true }]),
        correct(stddev::stddev_udaf(), &[&Spread { is_sample: true, is_root: true }]),
        correct(bit_and_or_xor::bit_xor_udaf(), &[&DistinctBitXor]),
        correct(array_agg::array_agg_udaf(), &[&ReversedDistinct]),
        correct(string_agg::string_agg_udaf(), &[&ReversedDistinct]),
        correct(correlation::corr_udaf(), &[&StablePairs]),
        correct(covariance::covar_pop_udaf(), &[&StablePairs]),
        correct(covariance::covar_samp_udaf(), &[&StablePairs]),
        correct(regr::regr_avgx_udaf(), &[&StablePairs]),
        correct(regr::regr_avgy_udaf(), &[&StablePairs]),
        correct(regr::regr_count_udaf(), &[&DistinctPairs]),
        correct(regr::regr_intercept_udaf(), &[&StablePairs]),
        correct(regr::regr_r2_udaf(), &[&StablePairs]),
        correct(regr::regr_slope_udaf(), &[&StablePairs]),
        correct(regr::regr_sxx_udaf(), &[&StablePairs]),
        correct(regr::regr_sxy_udaf(), &[&StablePairs]),
        correct(regr::regr_syy_udaf(), &[&StablePairs]),
    ]
});

pub fn install(builder: &mut SessionStateBuilder) {
    for function in builder.aggregate_functions().iter_mut().flatten() {
        correct(function);
    }
    LogicalRule("correct_aggregates", correct_plan).add_to_analyzer(builder, Position::First);
    LogicalRule("correct_aggregates", correct_plan).add_to_optimizer(builder, Position::Last);
}

fn correct_plan(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    edit_calls(plan, |expr| {
        Ok(match expr {
            Expr::AggregateFunction(call) => correct(&mut call.func),
            Expr::WindowFunction(call) => match &mut call.fun {
                WindowFunctionDefinition::AggregateUDF(function) => correct(function),
                WindowFunctionDefinition::WindowUDF(_) => false,
            },
            _ => false,
        })
    })
}

/// Replaces `function` if it is one of DataFusion's that has a correction, and says whether it did.
fn correct(function: &mut Arc<AggregateUDF>) -> bool {
    let corrected = CORRECTED.iter().find(|corrected| uncorrected(corrected) == function);
    corrected.map(|corrected| *function = Arc::clone(corrected)).is_some()
}

/// The correction of one of DataFusion's functions, or else `function` itself.
pub fn corrected_aggregate(mut function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    correct(&mut function);
    function
}

/// DataFusion's function that `function` corrects, or else `function` itself.
pub fn uncorrected(function: &Arc<AggregateUDF>) -> &Arc<AggregateUDF> {
    function.inner().downcast_ref::<Corrected>().map_or(function, |corrected| &corrected.stock)
}

#[derive(Debug)]
struct Corrected {
    stock: Arc<AggregateUDF>,
    corrections: &'static [&'static dyn Correction],
}

impl Corrected {
    fn correction_for(&self, arguments: &[FieldRef]) -> Option<&dyn Correction> {
        let value_type = arguments.first()?.data_type();
        self.corrections.iter().copied().find(|correction| correction.applies_to(value_type))
    }
}

impl PartialEq for Corrected {
    fn eq(&self, other: &Self) -> bool {
        self.stock == other.stock
    }
}

impl Eq for Corrected {}

impl Hash for Corrected {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.stock.hash(state);
    }
}

/// Declares methods that DataFusion's own function answers.
macro_rules! as_stock {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        fn $name(&self, $($argument: $type),*) -> $result {
            self.stock.inner().$name($($argument),*)
        }
    )+};
}

impl AggregateUDFImpl for Corrected {
    as_stock! {
        fn name() -> &str;
        fn aliases() -> &[String];
        fn signature() -> &Signature;
        fn coerce_types(types: &[DataType]) -> Result<Vec<DataType>>;
        fn return_type(types: &[DataType]) -> Result<DataType>;
        fn is_nullable() -> bool;
        fn default_value(data_type: &DataType) -> Result<ScalarValue>;
        fn order_sensitivity() -> AggregateOrderSensitivity;
        fn simplify() -> Option<AggregateFunctionSimplification>;
        fn is_descending() -> Option<bool>;
        fn value_from_stats(args: &StatisticsArgs) -> Option<ScalarValue>;
        fn set_monotonicity(data_type: &DataType) -> SetMonotonicity;
        fn supports_null_handling_clause() -> bool;
        fn supports_within_group_clause() -> bool;
        fn documentation() -> Option<&Documentation>;
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        match self.stock.reverse_udf() {
            ReversedUDAF::Reversed(function) => {
                ReversedUDAF::Reversed(corrected_aggregate(function))
            }
            other => other,
        }
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        is_ordered: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        let stock = AggregateUDF::clone(&self.stock).with_beneficial_ordering(is_ordered)?;
        Ok(stock.map(|stock| Arc::new(Corrected { stock: stock.into(), ..*self }) as _))
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.correction_for(args.expr_fields) {
            Some(correction) => correction.accumulator(&self.stock, args),
            None => self.stock.accumulator(args),
        }
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.correction_for(args.expr_fields) {
            Some(correction) => correction.sliding_accumulator(&self.stock, args),
            None => self.stock.create_sliding_accumulator(args),
        }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        let is_refused = args.is_distinct && self.correction_for(args.expr_fields).is_some();
        !is_refused && self.stock.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        match self.correction_for(args.expr_fields) {
            Some(correction) => correction.groups_accumulator(&self.stock, args),
            None => self.stock.create_groups_accumulator(args),
        }
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        match self.correction_for(args.input_fields) {
            Some(correction) => correction.state_fields(&self.stock, args),
            None => self.stock.state_fields(args),
        }
    }
}
