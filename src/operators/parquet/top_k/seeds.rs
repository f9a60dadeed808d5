//! The row groups whose statistics promise a top-k's rows. This is only a guess at where to look
//! first, so statistics that are missing or wrong cost time and nothing else.

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::arrow::row::{Row, RowConverter, Rows, SortField};
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;

use crate::columns::ColumnEncoding;
use crate::operators::parquet::file::Origin;
use crate::operators::parquet::listing::{RowGroup, by_file};
use crate::operators::top_k::TopK;
use crate::operators::top_k::can_bound;

/// Returns the row groups with the best first keys, if their k-th row should rule out most others.
/// If even their worst key would, as in sorted data, it takes the fewest that hold k rows.
/// Otherwise it takes k row groups, since each holds a row with its best key.
pub fn seeds(top_k: &TopK, partitions: &[Vec<RowGroup>], schema: &Schema) -> Option<Vec<RowGroup>> {
    let all = partitions.concat();
    let [best, worst] = extremes(&top_k.keys[0], &all, schema)?;
    let mut ranking: Vec<_> = (0..all.len()).collect();
    ranking.sort_by_key(|index| best.row(*index));
    let rivals = |bound: Row| best.iter().filter(|key| *key <= bound).count();

    let mut rows = 0;
    let enough = 1 + ranking.iter().position(|index| {
        rows += all[*index].rows;
        rows >= top_k.k
    })?;
    let count = if 2 * rivals(ranking[..enough].iter().map(|index| worst.row(*index)).max()?)
        <= all.len()
    {
        enough
    } else {
        // Rivals are read again, so fewer are allowed. A filter might drop the seeds' best rows.
        let kth = best.row(*ranking.get(top_k.k - 1)?);
        (top_k.conditions.is_empty() && 4 * rivals(kth) <= all.len()).then_some(top_k.k)?
    };
    ranking[..count].sort_unstable();
    Some(ranking[..count].iter().map(|index| all[*index].clone()).collect())
}

/// Returns each row group's best and worst `key`, if that is a column that the GPU decodes.
fn extremes(key: &PhysicalSortExpr, row_groups: &[RowGroup], schema: &Schema) -> Option<[Rows; 2]> {
    let column = key.expr.downcast_ref::<Column>()?.index();
    let data_type = ColumnEncoding::payload(schema.field(column).data_type()).ok()?.flat_type();
    let field = can_bound(&data_type).then(|| Field::new("", data_type.clone(), true))?;
    // A row group with no statistics comes last.
    let order = SortField::new_with_options(data_type, key.options.nulls_last());
    let converter = RowConverter::new(vec![order]).ok()?;
    let mut extremes = [(); 2].map(|()| converter.empty_rows(row_groups.len(), 0));
    for row_groups in by_file(row_groups) {
        let file = &row_groups[0].file;
        let Origin::Gpu(leaf) = file.columns[column] else { return None };
        let leaves = file.footer().file_metadata().schema_descr();
        let statistics = StatisticsConverter::from_column_index(leaf, &field, leaves).ok()?;
        let metadata = || row_groups.iter().map(RowGroup::metadata);
        let ends = [statistics.row_group_mins(metadata()), statistics.row_group_maxes(metadata())];
        for (rows, values) in extremes.iter_mut().zip(ends) {
            converter.append(rows, &[values.ok()?]).ok()?;
        }
    }
    if key.options.descending {
        extremes.reverse();
    }
    Some(extremes)
}
