//! With `enable_unions_to_filter`, DataFusion merges branches of a `UNION` that only look alike,
//! and drops their projections. DataFusion 56 mends it.
//!
//! <https://github.com/apache/datafusion/issues/25071>

use datafusion::execution::SessionStateBuilder;

pub fn install(builder: &mut SessionStateBuilder) {
    let rules = &mut builder.optimizer().get_or_insert_default().rules;
    rules.retain(|rule| rule.name() != "unions_to_filter");
}
