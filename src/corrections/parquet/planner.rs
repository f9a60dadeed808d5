//! Corrects the files and statistics of each Parquet scan as its table makes it. That takes the files' footers,
//! which an optimizer rule could not wait for.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{ScanArgs, ScanResult, Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};

use super::file_versions::{self, Versions};
use super::{edit_scans, file_statistics, parquet_scan, partition_filters};
use crate::corrections::rules::Plan;
use crate::query_planner::{InnerPlanner, wrap_planner};

pub fn install(builder: &mut SessionStateBuilder) {
    wrap_planner(builder, Planner);
}

/// Wraps the embedder's planner, if there is one.
#[derive(Debug)]
struct Planner(InnerPlanner);

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn Session) -> Result<Plan> {
        let versions = Arc::default();
        let wrap = |mut node| {
            let LogicalPlan::TableScan(scan) = &mut node else { return Ok(Transformed::no(node)) };
            let Ok(table) = source_as_provider(&scan.source) else {
                return Ok(Transformed::no(node));
            };
            scan.source = provider_as_source(Arc::new(Table(table, Arc::clone(&versions))));
            Ok(Transformed::yes(node))
        };
        let plan = plan.clone().transform_up_with_subqueries(wrap)?.data;
        self.0.create_physical_plan(&plan, state).await
    }
}

#[derive(Debug)]
struct Table(Arc<dyn TableProvider>, Arc<Versions>);

#[async_trait]
impl TableProvider for Table {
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
    ) -> Result<Plan> {
        let filters = partition_filters::correct(filters, self.0.as_ref());
        correct(self.0.scan(state, projection, &filters, limit).await?, state, &self.1).await
    }

    async fn scan_with_args<'a>(
        &self,
        state: &dyn Session,
        args: ScanArgs<'a>,
    ) -> Result<ScanResult> {
        let filters = args.filters().map(|it| partition_filters::correct(it, self.0.as_ref()));
        let args = args.with_filters(filters.as_deref());
        let plan = self.0.scan_with_args(state, args).await?.into_inner();
        correct(plan, state, &self.1).await.map(ScanResult::new)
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
