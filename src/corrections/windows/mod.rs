//! Window frames and window functions.

use datafusion::execution::SessionStateBuilder;

pub fn install(_builder: &mut SessionStateBuilder) {}
