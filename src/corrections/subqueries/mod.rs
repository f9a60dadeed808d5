//! Subqueries and set operations that lose nulls, counts or correlation.

use datafusion::execution::SessionStateBuilder;

pub fn install(_builder: &mut SessionStateBuilder) {}
