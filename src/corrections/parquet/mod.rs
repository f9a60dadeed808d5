//! Parquet statistics and Bloom filters that are trusted for more than they say, and filters that
//! mean something else once they are in a scan.

mod bloom_zeros;
mod file_order;
mod file_statistics;
mod file_versions;
mod hidden_nans;
mod int96;
mod limit_pruning;
mod operands;
mod partition_filters;
mod planner;
mod row_group_statistics;
mod unordered_casts;
mod volatile_filters;

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::physical_plan::{FileScanConfig, FileSource, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::PhysicalExprRef;

pub use self::row_group_statistics::trustworthy;
use super::rules::{PhysicalRule, Plan, Position};
use super::unguarded;

pub fn install(builder: &mut SessionStateBuilder) {
    int96::install(builder);
    planner::install(builder);
    // A scan gets the query's conditions from the first of these, and dynamic filters from the second.
    for pushdown in ["FilterPushdown", "FilterPushdown(Post)"] {
        PhysicalRule("correct_scan_predicates", correct_predicates)
            .add(builder, Position::After(pushdown));
        volatile_filters::install(builder, pushdown);
    }
    PhysicalRule("correct_scans", |plan, _| correct_pruning(plan))
        .add(builder, Position::Before("SanityCheckPlan"));
}

fn correct_predicates(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    edit_scans(plan, |config, source| {
        let Some(written) = source.filter() else { return Ok(None) };
        let schema: &Schema = source.table_schema().table_schema();
        // Nothing is pruned by a guarded operand, and only a scan that filters rows needs the guards.
        let mut predicate = match source.table_parquet_options().global.pushdown_filters {
            true => PhysicalExprRef::clone(&written),
            false => unguarded(&written),
        };
        for correct in [hidden_nans::correct, unordered_casts::correct, bloom_zeros::correct] {
            predicate = correct(predicate, schema)?;
        }
        let is_changed = !Arc::ptr_eq(&predicate, &written);
        Ok(is_changed.then(|| with_source(config, source.with_predicate(predicate))))
    })
}

/// Makes the corrections that a plan loses on its way to a cluster's worker.
#[cfg(feature = "cluster")]
pub fn correct_scans(
    plan: Plan,
    runtime: &datafusion::execution::runtime_env::RuntimeEnv,
) -> Result<Plan> {
    correct_pruning(edit_scans(plan, |config, source| {
        file_versions::with_checked_reader(config, source, runtime)
    })?)
}

fn correct_pruning(plan: Plan) -> Result<Plan> {
    let plan =
        edit_scans(plan, |config, source| Ok(row_group_statistics::correct(config, source)))?;
    edit_scans(plan, |config, source| Ok(limit_pruning::correct(config, source)))
}

fn parquet_scan(plan: &Plan) -> Option<(&FileScanConfig, &ParquetSource)> {
    plan.downcast_ref::<DataSourceExec>()?.downcast_to_file_source()
}

/// Replaces each Parquet scan for which `edit` returns a new configuration.
fn edit_scans(
    plan: Plan,
    mut edit: impl FnMut(&FileScanConfig, &ParquetSource) -> Result<Option<FileScanConfig>>,
) -> Result<Plan> {
    let visit = |node: Plan| {
        let edited = parquet_scan(&node).map(|(config, source)| edit(config, source));
        Ok(match edited.transpose()?.flatten() {
            Some(config) => Transformed::yes(DataSourceExec::from_data_source(config) as Plan),
            None => Transformed::no(node),
        })
    };
    plan.transform_up(visit).data()
}

fn with_source(config: &FileScanConfig, source: ParquetSource) -> FileScanConfig {
    let mut config = config.clone();
    config.file_source = Arc::new(source);
    config
}
