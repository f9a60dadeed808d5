//! DataFusion reads sorted files one after another, and skips the sort, if each one's maximum is at
//! most the next one's minimum. But a file's nulls and NaNs lie beyond those bounds.
//!
//! Here the bounds of a sort key are widened to take them in.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::physical_expr::expressions::Column;

use crate::columns::holds;

/// Whether a partition of the scan has several sorted files.
pub fn is_in_question(config: &FileScanConfig) -> bool {
    !config.output_ordering.is_empty() && config.file_groups.iter().any(|group| group.len() > 1)
}

/// Corrects the `statistics` of one file of the scan.
pub fn correct(statistics: &mut Statistics, config: &FileScanConfig) {
    let keys = || config.output_ordering.iter().flatten().filter(|_| is_in_question(config));
    for key in keys() {
        let Some(index) = key.expr.downcast_ref().map(Column::index) else { continue };
        let field = config.file_schema().fields().get(index);
        let Some((field, column)) = field.zip(statistics.column_statistics.get_mut(index)) else {
            continue;
        };
        let bound = |value: ScalarValue| {
            value.cast_to(field.data_type()).map_or(Precision::Absent, Precision::Inexact)
        };
        if holds(field.data_type(), DataType::is_floating) {
            (column.min_value, column.max_value) =
                (bound((-f64::NAN).into()), bound(f64::NAN.into()));
        }
        if field.is_nullable() && column.null_count != Precision::Exact(0) {
            let nulls_are_least = key.options.nulls_first != key.options.descending;
            let side = if nulls_are_least { &mut column.min_value } else { &mut column.max_value };
            // No bound suits two orderings that may put the nulls at different ends.
            let is_disputed = keys().any(|it| it.expr.eq(&key.expr) && it.options != key.options);
            *side = if is_disputed { Precision::Absent } else { bound(ScalarValue::Null) };
        }
    }
}
