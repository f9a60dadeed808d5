//! Wraps a session's query planner in another, and lets a planner step in where tables make their scans.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{ScanArgs, ScanResult, Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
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

/// The physical planner calls this hook in place of a table's own `scan`. The hook can change the scan's
/// arguments, and inspect or change the plan that the table returns.
#[async_trait]
pub trait ScanHook: Debug + Send + Sync {
    async fn scan(
        &self,
        table: &dyn TableProvider,
        state: &dyn Session,
        args: ScanArgs<'_>,
    ) -> Result<Arc<dyn ExecutionPlan>>;
}

/// `plan`, with each of its tables scanned through `hook`.
pub fn with_scan_hook(plan: &LogicalPlan, hook: Arc<dyn ScanHook>) -> Result<LogicalPlan> {
    let wrap = move |mut node| {
        let LogicalPlan::TableScan(scan) = &mut node else { return Ok(Transformed::no(node)) };
        let Ok(table) = source_as_provider(&scan.source) else { return Ok(Transformed::no(node)) };
        scan.source = provider_as_source(Arc::new(HookedTable(table, Arc::clone(&hook))));
        Ok(Transformed::yes(node))
    };
    plan.clone().transform_up_with_subqueries(wrap).data()
}

#[derive(Debug)]
struct HookedTable(Arc<dyn TableProvider>, Arc<dyn ScanHook>);

#[async_trait]
impl TableProvider for HookedTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        self.0.table_type()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let args = ScanArgs::default().with_projection(projection.map(Vec::as_slice));
        self.1
            .scan(self.0.as_ref(), state, args.with_filters(Some(filters)).with_limit(limit))
            .await
    }

    async fn scan_with_args<'a>(
        &self,
        state: &dyn Session,
        args: ScanArgs<'a>,
    ) -> Result<ScanResult> {
        self.1.scan(self.0.as_ref(), state, args).await.map(ScanResult::new)
    }
}
