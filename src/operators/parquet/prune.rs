//! Rules out files and row groups by the scan's predicate, as the stock scan does. Pages are not
//! pruned, which the filter above the scan makes up for.

use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{
    BloomFilterStatistics, ParquetAccessPlan, RowGroupAccessPlanFilter,
};
use datafusion::datasource::physical_plan::{FileSource, ParquetFileMetrics};
use datafusion::error::Result;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;
use datafusion::parquet::arrow::{ParquetRecordBatchStreamBuilder, parquet_column};
use datafusion::physical_expr::DynamicFilterTracking;
use datafusion::physical_expr_adapter::replace_columns_with_literals;
use datafusion::physical_optimizer::pruning::{
    FilePruner, PruningPredicate, PruningPredicateBuilder,
};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};

use super::file::{OpenFile, partition_values};
use super::listing::RowGroup;
use super::stock::StockScan;

pub struct Pruner<'a> {
    pub stock: &'a StockScan,
    pub metrics: &'a ParquetFileMetrics,
}

impl Pruner<'_> {
    /// Whether the statistics in the plan, or the partition's values, rule out all of `listed`.
    pub fn rules_out(&self, listed: &PartitionedFile) -> Result<bool> {
        let Some(predicate) = self.stock.source().filter() else { return Ok(false) };
        let predicate =
            replace_columns_with_literals(predicate, &partition_values(self.stock, listed))?;
        let schema = self.stock.source().table_schema().file_schema();
        let pruner = FilePruner::try_new(predicate, schema, listed, Count::new());
        let is_pruned = pruner.map_or(Ok(false), |mut pruner| pruner.should_prune())?;
        let counts = &self.metrics.files_ranges_pruned_statistics;
        if is_pruned {
            counts.add_pruned(1)
        } else {
            counts.add_matched(1)
        }
        Ok(is_pruned)
    }

    /// Returns the row groups that neither statistics nor Bloom filters rule out.
    pub async fn row_groups(&self, file: &OpenFile) -> Result<ParquetAccessPlan> {
        let all = ParquetAccessPlan::new_all(file.footer().num_row_groups());
        let Some(predicate) = self.predicate(file).filter(|_| !all.is_empty()) else {
            return Ok(all);
        };
        let mut kept = by_statistics(self.stock, file, 0..=all.len() - 1, &predicate, self.metrics);
        if self.stock.source().table_parquet_options().global.bloom_filter_on_read {
            let filters = read_bloom_filters(file, &kept, &predicate).await?;
            // The predicate takes tens of microseconds for each row group, even without a filter.
            match filters {
                Some(filters) => kept.prune_by_bloom_filters(&predicate, self.metrics, &filters),
                None => self
                    .metrics
                    .row_groups_pruned_bloom_filter
                    .add_matched(kept.row_group_indexes().count()),
            }
        }
        Ok(kept.build())
    }

    /// Returns those of `row_groups`, all from one file, that a dynamic filter still lets through.
    pub fn recheck(&self, row_groups: &[RowGroup]) -> Vec<RowGroup> {
        let file = &row_groups[0].file;
        let tracking = file.predicate.as_ref().map(DynamicFilterTracking::classify);
        let is_dynamic = tracking.is_some_and(|tracking| tracking.contains_dynamic_filter());
        let Some(predicate) = is_dynamic.then(|| self.predicate(file)).flatten() else {
            return row_groups.to_vec();
        };
        let widen = |(first, last): (usize, usize), it: &RowGroup| {
            (first.min(it.index), last.max(it.index))
        };
        let (first, last) = row_groups.iter().fold((usize::MAX, 0), widen);
        let uncounted = ParquetFileMetrics::new(0, "", &ExecutionPlanMetricsSet::new());
        let plan = by_statistics(self.stock, file, first..=last, &predicate, &uncounted).build();
        let kept = row_groups.iter().filter(|row_group| plan.should_scan(row_group.index - first));
        let kept: Vec<_> = kept.cloned().collect();
        self.metrics.row_groups_pruned_dynamic_filter.add(row_groups.len() - kept.len());
        kept
    }

    /// Builds a pruning predicate from the filter's current value, unless it can rule out nothing.
    fn predicate(&self, file: &OpenFile) -> Option<Arc<PruningPredicate>> {
        PruningPredicateBuilder::new()
            .with_file_schema(Arc::clone(&file.schema))
            .with_max_in_list_size(self.stock.source().max_in_list_size())
            .build(file.predicate.clone()?)
    }
}

/// Prunes the row groups in `range` by statistics. The result's indices count from its start.
fn by_statistics(
    stock: &StockScan,
    file: &OpenFile,
    range: RangeInclusive<usize>,
    predicate: &PruningPredicate,
    metrics: &ParquetFileMetrics,
) -> RowGroupAccessPlanFilter {
    let (row_groups, leaves) =
        (&file.footer().row_groups()[range], file.footer().file_metadata().schema_descr());
    let mut kept = RowGroupAccessPlanFilter::new(ParquetAccessPlan::new_all(row_groups.len()));
    if stock.source().table_parquet_options().global.pruning {
        kept.prune_by_statistics(&file.schema, leaves, row_groups, predicate, metrics);
    }
    kept
}

/// Reads the Bloom filters of the `kept` row groups, if they have any. An unreadable filter rules out nothing.
async fn read_bloom_filters(
    file: &OpenFile,
    kept: &RowGroupAccessPlanFilter,
    predicate: &PruningPredicate,
) -> Result<Option<Vec<BloomFilterStatistics>>> {
    let footer = ArrowReaderMetadata::try_new(Arc::clone(&file.reader.footer), Default::default())?;
    let mut reader =
        ParquetRecordBatchStreamBuilder::new_with_metadata(file.reader.clone(), footer);
    let leaves = file.footer().file_metadata().schema_descr();
    let (mut filters, row_groups) = (None, file.footer().num_row_groups());
    for name in predicate.literal_columns() {
        let Some((leaf, _)) = parquet_column(leaves, &file.schema, &name) else { continue };
        let column = leaves.column(leaf);
        for index in kept.row_group_indexes().collect::<Vec<_>>() {
            if let Ok(Some(filter)) = reader.get_row_group_column_bloom_filter(index, leaf).await {
                let filters =
                    filters.get_or_insert_with(|| vec![BloomFilterStatistics::new(); row_groups]);
                filters[index].insert(&name, filter, column.physical_type(), column.type_length());
            }
        }
    }
    Ok(filters)
}
