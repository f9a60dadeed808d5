//! Aggregate functions whose arithmetic or ordering is wrong.

use datafusion::execution::SessionStateBuilder;

pub fn install(_builder: &mut SessionStateBuilder) {}
