//! How many rows a query's batches have, unless the user has chosen that.

use std::sync::Arc;

use datafusion::common::config::ExecutionOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, SessionConfig};
use sortie::connection::has_found_a_gpu;

/// Each batch costs microseconds per column to pass to Python. With DataFusion's 8,192 rows, that
/// would take as long as the GPU's whole query.
pub const BATCH_ROWS: usize = 1 << 16;

/// Marks a session whose queries may have smaller batches than [`BATCH_ROWS`].
struct MayShrink;

/// `config` with our default. A session that has workers keeps it in all queries, for their GPUs.
pub fn with_default(config: SessionConfig, has_workers: bool) -> SessionConfig {
    if std::env::var_os("DATAFUSION_EXECUTION_BATCH_SIZE").is_some() {
        return config;
    }
    let config = config.with_batch_size(BATCH_ROWS);
    if has_workers { config } else { config.with_extension(Arc::new(MayShrink)) }
}

/// The plan of `frame`, and the context to run it in. The CPU joins and groups faster in DataFusion's
/// batches, which fit its caches and touch less new memory. So such a query has those until the process
/// has needed a GPU.
pub async fn plan(frame: &DataFrame) -> Result<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
    let context = Arc::new(frame.task_ctx());
    let config = context.session_config();
    let may_shrink =
        config.get_extension::<MayShrink>().is_some() && config.batch_size() == BATCH_ROWS;
    if !may_shrink || has_found_a_gpu() || !frame.logical_plan().exists(joins_or_groups)? {
        return Ok((frame.create_physical_plan().await?, context));
    }
    let (mut state, logical) = frame.clone().into_parts();
    state.config_mut().options_mut().execution.batch_size = ExecutionOptions::default().batch_size;
    let plan = state.create_physical_plan(&logical).await?;
    // The planner looks for a GPU only if it is sure to use one.
    Ok((plan, if has_found_a_gpu() { context } else { state.task_ctx() }))
}

fn joins_or_groups(plan: &LogicalPlan) -> Result<bool> {
    Ok(matches!(plan, LogicalPlan::Join(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_)))
}
