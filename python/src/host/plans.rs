//! The host's logical plans.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::not_impl_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::listing::{ListingTable, ListingTableUrl};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion_proto::logical_plan::AsLogicalPlan;
use datafusion_proto::protobuf::LogicalPlanNode;

use super::tables::NumberedTables;

/// The plan in `bytes`, whose numbered tables are `tables`. Its files must be this machine's.
pub fn decode(
    bytes: &[u8],
    tables: Vec<Arc<dyn TableProvider>>,
    context: &TaskContext,
) -> Result<LogicalPlan> {
    let message = LogicalPlanNode::try_decode(bytes)?;
    let plan = message.try_into_logical_plan(context, &NumberedTables(tables.into()))?;
    // Only the host knows the address and the credentials of its stores.
    let is_local = |url: &ListingTableUrl| url.get_url().to_file_path().is_ok_and(|it| it.exists());
    match locations(&plan)?.iter().find(|url| url.scheme() != "file" || !is_local(url)) {
        Some(url) => not_impl_err!("{url} is no file or folder on this machine"),
        None => Ok(plan),
    }
}

pub fn scans_a_folder(plan: &LogicalPlan) -> Result<bool> {
    Ok(locations(plan)?.iter().any(ListingTableUrl::is_collection))
}

fn locations(plan: &LogicalPlan) -> Result<Vec<ListingTableUrl>> {
    let mut found = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            let table = source_as_provider(&scan.source)?;
            if let Some(view) = table.get_logical_plan() {
                found.extend(locations(&view)?);
            } else if let Some(files) = table.downcast_ref::<ListingTable>() {
                found.extend_from_slice(files.table_paths());
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}
