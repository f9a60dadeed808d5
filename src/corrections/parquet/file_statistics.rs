//! DataFusion sums up a file's row groups as exact statistics, even if some have no bounds or no
//! count of nulls, and although bounds leave out NaN. By those it prunes files, answers `min`, `max`
//! and `count`, and replaces a column by a constant.
//!
//! Here each footer is consulted, and what it does not prove becomes an estimate or is dropped.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{StreamExt, stream};

use super::file_order;
use super::row_group_statistics::{has_false_bounds, omits_null_count};
use crate::columns::holds;
use crate::files::StoredFile;

/// A claim about the column at some index that a file does not bear out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    NullCount(usize),
    Bounds(usize),
    Nans(usize),
}

type Doubts = BTreeSet<Doubt>;

/// `None` if the statistics can stay as they are. If they came from the files' footers, it reads up to
/// `concurrency` of those at a time.
pub async fn correct(
    config: &FileScanConfig,
    from_footers: bool,
    concurrency: usize,
) -> Option<FileScanConfig> {
    let source = config.file_source.downcast_ref::<ParquetSource>()?;
    let columns = used_columns(config, source);
    let floats = columns.iter().filter(|(_, it)| holds(it.data_type(), DataType::is_floating));
    let nans: Doubts = floats.map(|(index, _)| Doubt::Nans(*index)).collect();
    let files = config.file_groups.iter().flat_map(FileGroup::iter);
    let checks: Vec<_> = files
        .map(|file| Box::pin(doubts_about(file, source, from_footers, &columns, &nans)))
        .collect();
    let doubts: Vec<_> = stream::iter(checks).buffered(concurrency).collect().await;
    if doubts.iter().all(Doubts::is_empty) && !file_order::is_in_question(config) {
        return None;
    }

    let (mut doubts, mut of_table) = (doubts.into_iter(), Doubts::new());
    let groups = config.file_groups.iter().map(|group| {
        let (mut files, mut of_group) = (group.files().to_vec(), Doubts::new());
        for (file, mut of_file) in files.iter_mut().zip(&mut doubts) {
            if let Some(statistics) = file.statistics.as_mut().map(Arc::make_mut) {
                weaken(statistics, &of_file);
                file_order::correct(statistics, config);
            }
            of_group.append(&mut of_file);
        }
        let mut corrected = FileGroup::new(files);
        if let Some(mut statistics) = group.file_statistics(None).cloned() {
            weaken(&mut statistics, &of_group);
            corrected = corrected.with_statistics(Arc::new(statistics));
        }
        of_table.append(&mut of_group);
        corrected
    });
    let builder = FileScanConfigBuilder::from(config.clone()).with_file_groups(groups.collect());
    let mut statistics = config.statistics();
    weaken(&mut statistics, &of_table);
    Some(builder.with_statistics(statistics).build())
}

fn weaken(statistics: &mut Statistics, doubts: &Doubts) {
    for doubt in doubts {
        let (Doubt::NullCount(index) | Doubt::Bounds(index) | Doubt::Nans(index)) = *doubt;
        let Some(column) = statistics.column_statistics.get_mut(index) else { continue };
        for bound in [&mut column.min_value, &mut column.max_value] {
            match doubt {
                Doubt::Bounds(_) => *bound = Precision::Absent,
                // The planner still estimates by these how many rows a filter leaves.
                Doubt::Nans(_) => *bound = bound.clone().to_inexact(),
                Doubt::NullCount(_) => column.null_count = column.null_count.to_inexact(),
            }
        }
    }
}

/// The columns of the files, with their indices, whose statistics the query can come to use.
fn used_columns<'a>(config: &FileScanConfig, source: &'a ParquetSource) -> Vec<(usize, &'a Field)> {
    let projected = source.projection().into_iter().flat_map(|it| it.expr_iter());
    let keys = config.output_ordering.iter().flatten().map(|key| Arc::clone(&key.expr));
    let exprs = projected.chain(keys).chain(source.filter());
    let used: BTreeSet<_> =
        exprs.flat_map(|it| collect_columns(&it)).map(|it| it.index()).collect();
    let fields = source.table_schema().file_schema().fields();
    used.into_iter().filter_map(|index| Some((index, fields.get(index)?.as_ref()))).collect()
}

async fn doubts_about(
    file: &PartitionedFile,
    source: &ParquetSource,
    from_footers: bool,
    columns: &[(usize, &Field)],
    about_every_file: &Doubts,
) -> Doubts {
    if columns.is_empty() || !file.has_statistics() {
        return Doubts::new();
    }
    let mut doubts = about_every_file.clone();
    let Some(factory) = source.parquet_file_reader_factory().filter(|_| from_footers) else {
        return doubts;
    };
    let hint = source.table_parquet_options().global.metadata_size_hint;
    let footer = match file.extensions.get::<StoredFile>() {
        Some(stored) => stored.footer(hint, PageIndexPolicy::Skip).await.ok(),
        None => match factory.create_reader(0, file.clone(), hint, &ExecutionPlanMetricsSet::new())
        {
            Ok(mut reader) => reader.get_metadata(Some(&ArrowReaderOptions::new())).await.ok(),
            Err(_) => None,
        },
    };
    for (index, field) in columns {
        // A footer that cannot be read proves nothing. The scan reports the cause.
        let any_chunk = |test| footer.as_ref().is_none_or(|it| chunks_of(it, field).any(test));
        if any_chunk(omits_null_count as fn(&ColumnChunkMetaData) -> bool) {
            doubts.insert(Doubt::NullCount(*index));
        }
        if any_chunk(|chunk| lacks_bounds(chunk) || has_false_bounds(chunk)) {
            doubts.insert(Doubt::Bounds(*index));
        }
    }
    doubts
}

/// There are none for a nested column or one that the file lacks, for which DataFusion has no bounds.
fn chunks_of<'a>(
    footer: &'a ParquetMetaData,
    field: &Field,
) -> impl Iterator<Item = &'a ColumnChunkMetaData> + use<'a> {
    let mut leaves = footer.file_metadata().schema_descr().columns().iter();
    let leaf = leaves.position(|leaf| leaf.path().parts() == std::slice::from_ref(field.name()));
    footer.row_groups().iter().filter_map(move |row_group| Some(row_group.column(leaf?)))
}

fn lacks_bounds(chunk: &ColumnChunkMetaData) -> bool {
    let statistics = chunk.statistics();
    let nulls = statistics.and_then(|it| it.null_count_opt()).unwrap_or(0);
    let has_bounds =
        statistics.is_some_and(|it| it.min_bytes_opt().and(it.max_bytes_opt()).is_some());
    !has_bounds && i64::try_from(nulls) != Ok(chunk.num_values())
}
