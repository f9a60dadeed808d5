//! Simplifications and scalar functions that change an expression's value.

use datafusion::execution::SessionStateBuilder;

pub fn install(_builder: &mut SessionStateBuilder) {}
