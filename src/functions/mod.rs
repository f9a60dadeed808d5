//! Aggregate functions that DataFusion lacks: `percentile_disc`, `mode`, `min_by` and `max_by`.
//!
//! Each picks one of its values, skips the rows in which an argument is null, and breaks ties by the
//! values themselves. So its result does not depend on the order of the rows or on their partitions.

mod accumulator;
mod pick;
mod tally;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::AggregateUDF;

use self::pick::{Kind, Pick};

/// The other names are functions of their own, since an alias would displace the embedder's function.
const FUNCTIONS: [(&str, Kind); 6] = [
    ("percentile_disc", Kind::Percentile),
    ("mode", Kind::Mode),
    ("min_by", Kind::MinBy),
    ("arg_min", Kind::MinBy),
    ("max_by", Kind::MaxBy),
    ("arg_max", Kind::MaxBy),
];

/// Adds each function whose name the session does not have yet.
pub fn install(builder: &mut SessionStateBuilder) {
    let known = builder.aggregate_functions().get_or_insert_default();
    for (name, kind) in FUNCTIONS {
        let has_name =
            |it: &Arc<AggregateUDF>| it.name() == name || it.aliases().iter().any(|it| it == name);
        if !known.iter().any(has_name) {
            known.push(Arc::new(Pick::new(name, kind).into()));
        }
    }
}

/// Whether `function` is one of these, and not a user's of the same name.
pub fn is_own(function: &AggregateUDF) -> bool {
    function.inner().is::<Pick>()
}
