//! Subqueries and set operations that lose nulls, counts or correlation.

mod decorrelation;
mod empty_scalar;
mod set_operation_counts;

use datafusion::execution::SessionStateBuilder;

pub fn install(builder: &mut SessionStateBuilder) {
    empty_scalar::install(builder);
    set_operation_counts::install(builder);
    decorrelation::install(builder);
}
