//! The row groups that each partition of a scan is to read.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, RowGroupAccessPlanFilter};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::parquet::basic::SortOrder;
use datafusion::parquet::file::metadata::RowGroupMetaData;
use datafusion::parquet::file::statistics::Statistics;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::file::{OpenFile, Origin, Reuse};
use super::plan::ScanPlan;
use super::selection::mask_of;
use super::stock::panicked;
use crate::files::{claimed_size, selects_rows};
use crate::operators::parquet::io::ColumnChunk;
use crate::tasks::join;

#[derive(Clone)]
pub struct RowGroup {
    pub(super) file: Arc<OpenFile>,
    pub(super) index: usize,
    /// How many of the row group's first rows are wanted: all, unless a limit ends among them.
    pub rows: usize,
    /// Which of all its rows the table selects, unless it selects each.
    pub(super) mask: Option<BooleanBuffer>,
}

impl RowGroup {
    pub(super) fn metadata(&self) -> &RowGroupMetaData {
        self.file.footer().row_group(self.index)
    }

    /// How many of the wanted rows the table selects.
    pub(super) fn selected_rows(&self) -> usize {
        self.mask.as_ref().map_or(self.rows, |mask| mask.slice(0, self.rows).count_set_bits())
    }

    pub(super) fn is_whole(&self) -> bool {
        self.rows == claimed_size(self.metadata().num_rows())
    }

    /// The extremes of a `column` of the scan, if the file has it as signed integers with statistics.
    pub(super) fn integer_range(&self, column: usize) -> Option<RangeInclusive<i64>> {
        let Origin::Gpu(leaf) = self.file.columns[column] else { return None };
        let chunk = self.metadata().column(leaf);
        let is_signed = chunk.column_descr().sort_order() == SortOrder::SIGNED;
        match chunk.statistics().filter(|_| is_signed)? {
            Statistics::Int32(it) => Some(i64::from(*it.min_opt()?)..=i64::from(*it.max_opt()?)),
            Statistics::Int64(it) => Some(*it.min_opt()?..=*it.max_opt()?),
            _ => None,
        }
    }

    /// Returns the column chunks of those of `columns` that the GPU decodes.
    pub(super) fn chunks(&self, columns: &[usize]) -> impl Iterator<Item = ColumnChunk> {
        columns.iter().filter_map(|column| match self.file.columns[*column] {
            Origin::Gpu(leaf) => Some(ColumnChunk { row_group: self.index, leaf }),
            Origin::Cpu(_) => None,
        })
    }
}

/// Reads the footers and prunes, on one task for each file. A file that several partitions share is
/// opened once, unless the table might mean something else by each mention of it.
pub async fn list_row_groups(
    plan: &ScanPlan,
    context: &Arc<TaskContext>,
) -> Result<Vec<Vec<RowGroup>>> {
    let has_own_reader = plan.stock.own_reader().is_some();
    let key = |file: &PartitionedFile| {
        let is_apart = selects_rows(file) || (has_own_reader && !file.extensions.is_empty());
        let mention = is_apart.then(|| std::ptr::from_ref(file).addr());
        (file.path().clone(), file.partition_values.clone(), mention)
    };
    let distinct: HashMap<_, _> =
        plan.stock.files().map(|file| (key(file), file.clone())).collect();
    let shared = Arc::new((plan.clone(), Arc::clone(context)));
    let opening = distinct.into_iter().map(move |(key, listed)| {
        let shared = Arc::clone(&shared);
        let task = SpawnedTask::spawn(async move {
            let opening = AssertUnwindSafe(open_and_prune(&shared.0, &listed, &shared.1));
            match opening.catch_unwind().await.unwrap_or_else(panicked) {
                Ok(opened) => Ok((key, opened)),
                Err(error) => Err(error.context(format!("cannot read {}", listed.path()))),
            }
        });
        async { join(task).await? }
    });
    let at_once = context.session_config().options().execution.meta_fetch_concurrency;
    let opened: HashMap<_, _> =
        stream::iter(opening).buffer_unordered(at_once.into()).try_collect().await?;

    let config = plan.stock.config();
    let partitions = config.file_groups.iter().map(|group| {
        let row_groups = group.iter().flat_map(|listed| {
            opened[&key(listed)].iter().flat_map(|(file, kept)| in_range(listed, file, kept))
        });
        up_to(config.limit.unwrap_or(usize::MAX), row_groups)
    });
    Ok(partitions.collect())
}

async fn open_and_prune(
    plan: &ScanPlan,
    listed: &PartitionedFile,
    context: &TaskContext,
) -> Result<Option<(Arc<OpenFile>, ParquetAccessPlan)>> {
    let pruner = plan.pruner();
    if pruner.rules_out(listed)? {
        return Ok(None);
    }
    let reuse = Reuse { shares: plan.policy.shares, caches: plan.settings.cache.is_some() };
    let file = OpenFile::open(pruner.stock, listed, reuse, &plan.metrics.set, context).await?;
    let kept = pruner.row_groups(&file).await?;
    Ok(Some((Arc::new(file), kept)))
}

/// Returns those of the `kept` row groups that lie in the byte range of `listed`, and have selected rows.
fn in_range(
    listed: &PartitionedFile,
    file: &Arc<OpenFile>,
    kept: &ParquetAccessPlan,
) -> Vec<RowGroup> {
    // The stock scan believes a footer that claims no rows, whatever its row groups say.
    if file.footer().file_metadata().num_rows() == 0 {
        return Vec::new();
    }
    let mut kept = RowGroupAccessPlanFilter::new(kept.clone());
    if let Some(range) = &listed.range {
        kept.prune_by_range(file.footer().row_groups(), range);
    }
    let row_group = |index| {
        let rows = claimed_size(file.footer().row_group(index).num_rows());
        RowGroup { file: Arc::clone(file), index, rows, mask: mask_of(&file.access.inner()[index]) }
    };
    let selected = kept.row_group_indexes().filter(|index| file.access.should_scan(*index));
    selected.map(row_group).filter(|row_group| row_group.selected_rows() > 0).collect()
}

fn up_to(mut limit: usize, row_groups: impl Iterator<Item = RowGroup>) -> Vec<RowGroup> {
    let cut = |row_group: RowGroup| {
        let selected = row_group.selected_rows().min(limit);
        limit -= selected;
        let end_of = |mask: &BooleanBuffer| mask.set_indices().nth(selected).unwrap_or(mask.len());
        let rows = row_group.mask.as_ref().map_or(selected, end_of);
        (selected > 0).then_some(RowGroup { rows, ..row_group })
    };
    row_groups.map_while(cut).collect()
}

pub fn by_file(row_groups: &[RowGroup]) -> impl Iterator<Item = &[RowGroup]> {
    row_groups.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file))
}
