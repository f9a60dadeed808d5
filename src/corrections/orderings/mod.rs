//! Orderings and limits that the optimizer wrongly assumes or pushes down.

use datafusion::execution::SessionStateBuilder;

pub fn install(_builder: &mut SessionStateBuilder) {}
