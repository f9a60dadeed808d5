//! Takes over each stock window that holds a stand-in, and evaluates it.
//!
//! ```text
//! input -> DataFusion's operator, for any other functions -> batches that wait -> output
//!                                                         \-> a lane for each function -/
//! ```

mod frames;
mod interleaved;
mod lane;
mod recipe;
mod stream;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};

use super::call::StandIn;
use super::corrected_window::CorrectedWindowExec;
use super::signed_zero;
use super::stock_window::{self, standard_of};
use crate::corrections::rules::Plan;

pub fn take_over(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let visit = |plan: Plan| {
        let functions = stock_window::functions_of(&plan).unwrap_or_default();
        let mut is_needed = false;
        for function in functions.iter().filter(|_| !plan.is::<CorrectedWindowExec>()) {
            is_needed |= StandIn::of(function.as_ref()).is_some()
                || with_true_peers(function, plan.children()[0])?.is_some();
        }
        Ok(match is_needed {
            true => Transformed::yes(CorrectedWindowExec::over(plan, execute)),
            false => Transformed::no(plan),
        })
    };
    plan.transform_up(visit).data()
}

/// If `function` is a ranking that would tell -0 from +0: one that does not, for the same rows.
fn with_true_peers(
    function: &Arc<dyn WindowExpr>,
    input: &Plan,
) -> Result<Option<Arc<dyn WindowExpr>>> {
    let Some(called) = standard_of(function.as_ref()) else { return Ok(None) };
    let keys = signed_zero::peer_keys(function.order_by(), &input.schema())?;
    if keys == function.order_by() || !called.create_evaluator()?.include_rank() {
        return Ok(None);
    }
    let (called, frame) = (Arc::clone(called), Arc::clone(function.get_window_frame()));
    Ok(Some(Arc::new(StandardWindowExpr::new(called, function.partition_by(), &keys, frame))))
}

fn execute(
    stock: &Plan,
    partition: usize,
    context: Arc<TaskContext>,
    metrics: &ExecutionPlanMetricsSet,
) -> Result<SendableRecordBatchStream> {
    let functions = stock_window::functions_of(stock).expect("it is a stock window");
    let source = source(stock, functions)?.execute(partition, context)?;
    stream::evaluate(stock, functions, source, BaselineMetrics::new(metrics, partition))
}

/// The input, followed by the results of the functions that DataFusion evaluates.
fn source(stock: &Plan, functions: &[Arc<dyn WindowExpr>]) -> Result<Plan> {
    let (input, mut others) = (stock.children()[0], Vec::new());
    for function in functions.iter().filter(|function| StandIn::of(function.as_ref()).is_none()) {
        others.push(with_true_peers(function, input)?.unwrap_or_else(|| Arc::clone(function)));
    }
    if others.is_empty() {
        return Ok(Arc::clone(input));
    }
    stock_window::with_functions(stock, others)
}
