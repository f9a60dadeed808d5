//! Builds the stock plans that finish a GPU operator's work on the CPU.

use std::sync::{Arc, LazyLock};

use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};

use super::{Expr, Plan};
use crate::corrections;

/// `plan` after DataFusion's physical optimizer, with the corrections but no GPU.
pub fn optimized(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    static OPTIMIZER: LazyLock<PhysicalOptimizer> = LazyLock::new(|| {
        let mut session = SessionStateBuilder::new();
        corrections::install(&mut session);
        session.physical_optimizers().take().unwrap_or_default()
    });
    OPTIMIZER.rules.iter().try_fold(plan, |plan, rule| rule.optimize(plan, config))
}

/// A GROUP BY as DataFusion's physical planner writes it.
pub fn two_stages(
    keys: PhysicalGroupBy,
    calls: Vec<Arc<AggregateFunctionExpr>>,
    filters: Vec<Option<Expr>>,
    input: Plan,
) -> Result<Plan> {
    let schema = input.schema();
    let mode = if keys.is_empty() { AggregateMode::Final } else { AggregateMode::FinalPartitioned };
    let partial = AggregateExec::try_new(
        AggregateMode::Partial,
        keys,
        calls,
        filters.clone(),
        input,
        Arc::clone(&schema),
    )?;
    let (keys, calls) = (partial.group_expr().as_final(), partial.aggr_expr().to_vec());
    Ok(Arc::new(AggregateExec::try_new(mode, keys, calls, filters, Arc::new(partial), schema)?))
}
