//! What the scans of all formats share: pruning by partition, and dealing files out.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::listing::helpers::{expr_applicable_for_cols, filter_partitioned_file};
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, FileSource,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_expr::LexOrdering;

use super::schema::names;
use crate::files::with_statistics;

pub struct Scan<'a> {
    pub state: &'a dyn Session,
    pub store: &'a ObjectStoreUrl,
    pub schema: &'a TableSchema,
    pub projection: Option<Vec<usize>>,
    pub limit: Option<usize>,
    /// The orders in which the rows of each file are said to be.
    pub orderings: Vec<LexOrdering>,
}

impl Scan<'_> {
    pub fn configure(
        self,
        source: Arc<dyn FileSource>,
        files: Vec<PartitionedFile>,
    ) -> Result<FileScanConfigBuilder> {
        let options = &self.state.config_options().execution;
        let partitions = options.target_partitions;
        let mut groups = FileGroup::new(files).split_files(partitions);
        if let Some(order) =
            self.orderings.first().filter(|_| options.split_file_groups_by_statistics)
        {
            let split = FileScanConfig::split_groups_by_statistics_with_target_partitions;
            let sorted = split(self.schema.table_schema(), &groups, order, partitions);
            groups = sorted.ok().filter(|sorted| sorted.len() <= partitions).unwrap_or(groups);
        }
        let scan = FileScanConfigBuilder::new(self.store.clone(), source)
            .with_projection_indices(self.projection)?
            .with_limit(self.limit)
            .with_output_ordering(self.orderings);
        with_statistics(scan, groups, self.schema, true)
    }
}

fn prunes(filter: &Expr, keys: &Schema) -> bool {
    !keys.fields().is_empty() && expr_applicable_for_cols(&names(keys.fields()), filter)
}

/// A filter on the partition `keys` alone is carried out by [`prune`].
pub fn pushdown(filters: &[&Expr], keys: &Schema) -> Vec<TableProviderFilterPushDown> {
    let pushdown = |filter: &&Expr| match prunes(filter, keys) {
        true => TableProviderFilterPushDown::Exact,
        false => TableProviderFilterPushDown::Inexact,
    };
    filters.iter().map(pushdown).collect()
}

/// The `files` whose values of the partition `keys` pass the filters.
pub fn prune<T>(
    files: Vec<(PartitionedFile, T)>,
    filters: &[Expr],
    keys: &Schema,
) -> Result<Vec<(PartitionedFile, T)>> {
    let filters = Vec::from_iter(filters.iter().filter(|filter| prunes(filter, keys)).cloned());
    let keys = DFSchema::try_from(keys.clone())?;
    let kept =
        |(file, rest)| Ok(filter_partitioned_file(file, &filters, &keys)?.map(|file| (file, rest)));
    files.into_iter().map(kept).filter_map(Result::transpose).collect()
}
