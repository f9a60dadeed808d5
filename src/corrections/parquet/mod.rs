//! Parquet statistics and Bloom filters that are trusted for more than they say.

use datafusion::execution::SessionStateBuilder;

pub fn install(_builder: &mut SessionStateBuilder) {}
