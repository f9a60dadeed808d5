//! Under a limit, DataFusion's scan reads only row groups whose statistics say that every row meets
//! the filter, if those have enough rows. It does so even when the rows must be the first of sorted
//! files, and it counts NaNs, which the statistics leave out, as rows that match.

use datafusion::datasource::physical_plan::{FileScanConfig, FileSource, ParquetSource};
use datafusion::physical_expr::utils::collect_columns;

use crate::columns::holds;

/// A scan that is told to preserve its order reads its row groups in turn.
pub fn correct(config: &FileScanConfig, source: &ParquetSource) -> Option<FileScanConfig> {
    if config.limit.is_none() || config.preserve_order {
        return None;
    }
    let schema = source.table_schema().table_schema();
    let filtered = source.filter().iter().flat_map(collect_columns).collect::<Vec<_>>();
    let mut fields =
        filtered.iter().filter_map(|column| schema.field_with_name(column.name()).ok());
    let filters_floats = fields.any(|field| holds(field.data_type(), |part| part.is_floating()));
    (filters_floats || !config.output_ordering.is_empty()).then(|| {
        let mut config = config.clone();
        config.preserve_order = true;
        config
    })
}
