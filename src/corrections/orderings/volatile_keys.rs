//! DataFusion evaluates a key several times for each row, and a volatile key differs each time. So
//! `ORDER BY random() LIMIT k` favours the first rows, and a window's partitions fall apart. Here a
//! projection draws such a key once.

use datafusion::execution::SessionStateBuilder;

use crate::corrections::computed_keys::compute_keys;
use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("draw_volatile_keys_once", |plan, _| {
        compute_keys(plan, |key, _| key.is_volatile())
    })
    .add_to_analyzer(builder, Position::Last);
}
