//! The order of a Parquet file's rows, as its footer's `sorting_columns` give it.

use std::sync::Arc;

use datafusion::arrow::array::Array;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::compute::kernels::cmp::lt;
use datafusion::arrow::datatypes::Schema;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::parquet_column;
use parquet::file::metadata::{ParquetMetaData, SortingColumn};
use parquet::schema::types::SchemaDescriptor;

/// The `sorting_columns` of a file with this `schema` and these `leaves`, whose rows are in the order
/// of the named columns. They end before the first that is nested.
pub fn declare<'a>(
    keys: impl Iterator<Item = (&'a str, SortOptions)>,
    schema: &Schema,
    leaves: &SchemaDescriptor,
) -> Vec<SortingColumn> {
    let declare = |(name, SortOptions { descending, nulls_first })| {
        let column_idx = parquet_column(leaves, schema, name)?.0.try_into().ok()?;
        Some(SortingColumn { column_idx, descending, nulls_first })
    };
    keys.map_while(declare).collect()
}

/// The keys, over a table's `schema`, by which all rows of the file are sure to be sorted.
pub fn proven(footer: &ParquetMetaData, schema: &Schema) -> Vec<PhysicalSortExpr> {
    let (leaves, row_groups) = (footer.file_metadata().schema_descr(), footer.row_groups());
    let declared = row_groups.first().and_then(|first| first.sorting_columns());
    let declared =
        declared.filter(|_| row_groups.iter().all(|it| it.sorting_columns() == declared));
    let key = |&SortingColumn { column_idx, descending, nulls_first }: &SortingColumn| {
        let index = usize::try_from(column_idx).ok()?;
        let [name] = leaves.columns().get(index)?.path().parts() else { return None };
        // DataFusion writes the number of the field, where the format wants that of the leaf.
        let is_plain = leaves.get_column_root_idx(index) == index;
        let column = Column::new_with_schema(name, schema).ok().filter(|_| is_plain)?;
        Some(PhysicalSortExpr::new(Arc::new(column), SortOptions { descending, nulls_first }))
    };
    let keys: Vec<_> = declared.into_iter().flatten().map_while(key).collect();
    // The format speaks only of the order within a row group. DataFusion's writer and ours mean more.
    let creator = footer.file_metadata().created_by().unwrap_or_default();
    let spans_the_file = row_groups.len() == 1
        || creator.starts_with("datafusion")
        || keys.first().and_then(|first| are_apart(footer, schema, first)) == Some(true);
    if spans_the_file { keys } else { Vec::new() }
}

/// Whether each row group's values of `key` all come before the next one's.
fn are_apart(footer: &ParquetMetaData, schema: &Schema, key: &PhysicalSortExpr) -> Option<bool> {
    let (name, row_groups) = (key.expr.downcast_ref::<Column>()?.name(), footer.row_groups());
    let leaves = footer.file_metadata().schema_descr();
    let column = StatisticsConverter::try_new(name, schema, leaves).ok()?;
    let column = column.with_missing_null_counts_as_zero(false);
    let nulls = column.row_group_null_counts(row_groups).ok()?;
    let least = column.row_group_mins(row_groups).ok()?;
    let greatest = column.row_group_maxes(row_groups).ok()?;
    let (pairs, lower) = (row_groups.len() - 1, usize::from(key.options.descending));
    let apart = lt(&greatest.slice(lower, pairs), &least.slice(1 - lower, pairs)).ok()?;
    // Bounds leave out nulls and NaNs.
    let is_bounded = nulls.iter().all(|it| it == Some(0)) && !least.data_type().is_floating();
    Some(is_bounded && apart.true_count() == pairs)
}

/// Cuts `keys` down to what they share with `others`.
pub fn keep_common(keys: &mut Vec<PhysicalSortExpr>, others: &[PhysicalSortExpr]) {
    keys.truncate(keys.iter().zip(others).take_while(|(ours, theirs)| ours == theirs).count());
}
