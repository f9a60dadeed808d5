//! Wraps a session's query planner in another.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

pub type InnerPlanner = Arc<dyn QueryPlanner + Send + Sync>;

/// Installs the planner that `outer` makes of the builder's own, or else of DataFusion's default.
pub fn wrap_planner<P: QueryPlanner + Send + Sync + 'static>(
    builder: &mut SessionStateBuilder,
    outer: impl FnOnce(InnerPlanner) -> P,
) {
    let planner = builder.query_planner();
    let inner = planner.take().unwrap_or_else(|| Arc::new(StockPlanner));
    *planner = Some(Arc::new(outer(inner)));
}

/// This stands in for DataFusion's default query planner, which is private.
#[derive(Debug)]
struct StockPlanner;

#[async_trait]
impl QueryPlanner for StockPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        state: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        DefaultPhysicalPlanner::default().create_physical_plan(plan, state).await
    }
}
