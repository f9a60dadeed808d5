//! Corrects the files and statistics of each Parquet scan as its table makes it. That takes the files' footers,
//! which an optimizer rule could not wait for.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{ScanArgs, Session, TableProvider};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;

use super::file_versions::{self, Versions};
use super::{edit_scans, file_statistics, parquet_scan, partition_filters};
use crate::corrections::rules::Plan;
use crate::query_planner::{InnerPlanner, ScanHook, with_scan_hook, wrap_planner};

pub fn install(builder: &mut SessionStateBuilder) {
    wrap_planner(builder, Planner);
}

/// Wraps the embedder's planner, if there is one.
#[derive(Debug)]
struct Planner(InnerPlanner);

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn Session) -> Result<Plan> {
        let plan = with_scan_hook(plan, Arc::new(Hook::default()))?;
        self.0.create_physical_plan(&plan, state).await
    }
}

#[derive(Debug, Default)]
struct Hook(Versions);

#[async_trait]
impl ScanHook for Hook {
    async fn scan(
        &self,
        table: &dyn TableProvider,
        state: &dyn Session,
        args: ScanArgs<'_>,
    ) -> Result<Plan> {
        let filters = args.filters().map(|it| partition_filters::correct(it, table));
        let args = args.with_filters(filters.as_deref());
        correct(table.scan_with_args(state, args).await?.into_inner(), state, &self.0).await
    }
}

async fn correct(plan: Plan, state: &dyn Session, versions: &Versions) -> Result<Plan> {
    let mut scans = Vec::new();
    plan.apply(|node| {
        scans.extend(parquet_scan(node));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let concurrency = state.config_options().execution.meta_fetch_concurrency.into();
    let mut corrected = Vec::new();
    for (config, source) in scans {
        let settled = file_versions::correct(config, source, state, versions).await?;
        // A `ListingTable` always has a factory. Without one, the statistics are the embedder's own.
        let has_footers = source.parquet_file_reader_factory().is_some();
        let weakened = file_statistics::correct(&settled, has_footers, concurrency).await;
        corrected.push(weakened.unwrap_or(settled));
    }
    // Both walks meet the leaves in the same order.
    let mut corrected = corrected.into_iter();
    edit_scans(plan, |_, _| Ok(corrected.next()))
}
